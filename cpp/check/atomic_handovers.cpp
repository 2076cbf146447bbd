#include "check/atomic_handovers.h"

#include <algorithm>

namespace tilepipe {

Handover handover_between(const Program& program, CoreKind kind, const Placement& first, const Placement& second) {
  using enum Handover::Kind;
  const std::vector<Instruction>& code = program.entries[static_cast<int>(kind)]->code;
  std::vector<Placement> atomics;
  for (const Instruction& each : code) {
    const Op* op = each.site != nullptr ? each.site->op : nullptr;
    if (op != nullptr && (op->has(Trait::OrdersCores) || (op->has(Trait::Atomic) && op->pipe == Pipe::S)))
      atomics.emplace_back(program, kind, *each.site);
  }
  auto next_after = [&](const Placement& access) -> const Site* {
    const auto found = std::ranges::find_if(atomics, [&](const Placement& each) { return access.stands_before(each); });
    return found != atomics.end() ? &found->site() : nullptr;
  };
  auto acquires = [](const Placement& atomic) {
    return !atomic.site().results.empty() || atomic.site().op->has(Trait::OrdersCores);
  };
  // Whether the atomic is polled in a loop that ends before the access.
  auto spins_before = [&](const Placement& atomic, const Placement& access) {
    return acquires(atomic) && atomic.stands_before(access) &&
           atomic.has_while(atomic.common_depth(access), atomic.depth());
  };
  const size_t common = first.common_depth(second);
  for (const Placement& atomic : atomics) {
    if (!acquires(atomic) || !first.stands_before(atomic) || second.stands_before(atomic)) continue;
    const bool decides = second.has_branch(atomic.common_depth(second), second.depth());
    if (decides || spins_before(atomic, second) || atomic.site().body != nullptr) return {Signal, next_after(first)};
  }
  for (const Placement& atomic : atomics) {
    if (spins_before(atomic, first) && next_after(second) != nullptr) return {Lock, next_after(second)};
  }
  for (const Placement& atomic : atomics) {
    if (acquires(atomic) && first.has_while(0, std::min(common, atomic.common_depth(first)))) return {Queue};
  }
  return {};
}

}  // namespace tilepipe
