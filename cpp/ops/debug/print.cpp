// Printing, assertions and traps.
#include "machine/exec.h"
#include "ops/debug/format.h"

namespace tilepipe {
namespace {

using namespace param;

enum : uint8_t { kFormat, kValues, kLoc, kCondition, kSource };

void run_printf(Exec& exec) {
  Printout& printout = printout_of(exec);
  if (printout.wants(exec.event.block))
    printout.add(exec.event.block, location_prefix(exec, kLoc) + formatted(exec, kFormat, kValues));
}

void run_assert(Exec& exec) {
  if (exec.bits(kCondition) != 0) return;
  std::string message = formatted(exec, kFormat, kValues);
  if (message.ends_with('\n')) message.pop_back();
  const std::string& source = exec[kSource].string();
  printout_of(exec).add(exec.event.block, cat(location_prefix(exec, kLoc), "Assertion failed: ", source, "\n", message,
                                              message.empty() ? "" : "\n"));
  exec.report(Severity::Warning, Code::Assertion, cat("`", source, "` is false", message.empty() ? "" : ": ", message),
              "the kernel goes on, as on the device; pl.trap() stops it");
}

void run_return_status(Exec& exec) {
  const int64_t status = exec.integer(0);
  if (status == 0) return;
  exec.halt(Code::Trap, cat("the AI CPU kernel fails with status ", status, status == 1 ? ", a bad parameter" : ""));
}

const Family family(kOutsideVectorFunctions, [](Registry& registry) {
  const Param values = scalar("args").or_else(Kind::Pointer).variadic();
  const Param loc = flag("loc").keyword().defaults_to(false);
  auto verify = [](Call& call) { verify_format(call, kFormat, kValues); };
  registry.add({.name = "printf",
                .doc = "Prints scalars and pointers by a format with %d, %i, %u, %x, %f and %p.",
                .params = {string("format_str"), values, loc},
                .traits = Trait::Prints,
                .verify = verify,
                .run = run_printf,
                .rules = {&kUnsignedConversion}});
  // The front end adds the text of the condition.
  registry.add({.name = "ir.pto_assert",
                .params = {string("format_str"), values, loc, Param{"condition", Kind::Bool}.keyword(),
                           string("source").keyword()},
                .traits = Trait::Prints,
                .verify = verify,
                .run = run_assert});
  registry.add({.name = "ir.return_status", .params = {integer("status")}, .run = run_return_status});
  registry.add({.name = "trap", .doc = "Stops the kernel, and makes its launch raise.", .run = [](Exec& exec) {
                  exec.halt(Code::Trap, "the kernel reached pl.trap()");
                }});
});

}  // namespace
}  // namespace tilepipe
