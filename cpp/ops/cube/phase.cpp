#include "ops/cube/phase.h"

namespace tilepipe {
namespace {

EnumDef phases(std::string_view name) { return {name, {"Unspecified", "Partial", "Final"}}; }

bool is_matmul(const Exec& exec) { return exec.event.pipe == Pipe::M; }

}  // namespace

Param matmul_phase_param() {
  static const EnumDef def = phases("AccPhase");
  return param::choice("phase", def).keyword().optional();
}

Param read_phase_param() {
  static const EnumDef def = phases("STPhase");
  return param::choice("phase", def).keyword().optional();
}

bool verify_phase(Call& call, int phase, int accumulator) {
  if (call[phase].as<Phase>() == Phase::Unspecified) return false;
  call.op.unlocked_args |= 1U << accumulator;
  return true;
}

bool is_phased(const Exec& exec, int phase) { return exec[phase].as<Phase>() != Phase::Unspecified; }

bool phase_allows(Exec& exec, const Matrix& accumulator, std::string* why_not) {
  if (why_not != nullptr) {
    const std::string name = name_text(exec.module().declarations[accumulator.declaration]);
    *why_not = is_matmul(exec) ? cat("the last result in ", name, " to be read with STPhase.Final")
                               : cat("a matmul with AccPhase.Final to close ", name);
  }
  return exec.unit_flags_are(accumulator, !is_matmul(exec));
}

void take_phase(Exec& exec, int phase, const Matrix& accumulator) {
  if (is_phased(exec, phase)) exec.pass_unit_flags(accumulator, exec[phase].as<Phase>() == Phase::Final);
}

}  // namespace tilepipe
