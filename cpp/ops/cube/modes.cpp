// Switches that hold for the matmuls that follow them.
#include "ir/builder.h"
#include "machine/exec.h"

namespace tilepipe {
namespace {

using namespace param;

const EnumDef kHf32RoundMode{"HF32RoundMode", {"NEAREST_AWAY", "NEAREST_EVEN"}};

const Family family([](Registry& registry) {
  // Unit flags pass a whole operation at a time here, so the order within one cannot be observed.
  registry.add({.name = "system.set_mm_layout_transform",
                .doc = "Chooses the direction in which results leave L0C, which changes no value.",
                .params = {flag("enabled").keyword()},
                .expand = [](Call&) { return Operand(); }});
  registry.add({.name = "system.enable_hf32",
                .doc = "Makes matmuls round their FP32 inputs to 10 fraction bits.",
                .run = [](Exec& exec) { exec.core.control.hf32 = true; }});
  registry.add({.name = "system.disable_hf32",
                .doc = "Makes matmuls use all bits of their FP32 inputs.",
                .run = [](Exec& exec) { exec.core.control.hf32 = false; }});
  registry.add({.name = "system.set_hf32_round_mode",
                .doc = "Chooses which way HF32 rounds a tie.",
                .params = {choice("mode", kHf32RoundMode)},
                .run = [](Exec& exec) {
                  exec.core.control.hf32_rounding =
                      exec[0].integer() == 0 ? Rounding::NearestAway : Rounding::NearestEven;
                }});
});

}  // namespace
}  // namespace tilepipe
