// The place where a debugger looks at a kernel. Only the variant that is compiled for a watch has any.
#include "ir/builder.h"
#include "machine/exec.h"

namespace tilepipe {
namespace {

using namespace param;

const Instruction* pass(Frame& /*frame*/, const Instruction* instruction) { return instruction + 1; }

const Family family(kAnyScope, [](Registry& registry) {
  registry.add({.name = "ir.probe",
                .params = {{"values", Kind::List}, integer("number").constant(), integer("last_line").constant()},
                .traits = {Trait::Probes, Trait::Quiet},
                .decode = always<pass>});
});

}  // namespace
}  // namespace tilepipe
