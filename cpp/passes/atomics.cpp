// Decides which operations must run in a fixed order among the blocks, for their results to be repeatable.
#include <algorithm>

#include "passes/passes.h"

namespace tilepipe {
namespace {

bool is_global_atomic(const Op& op) { return op.has(Trait::Atomic) && op.args[0].is(Kind::Tensor); }

template <class Test>
bool holds_any(const RegionRef& region, Test test) {
  bool found = false;
  walk(*region, [&](const Op& op) { found = found || test(op); });
  return found;
}

// Whether a thread may wait in a loop for what another block writes.
bool may_poll(const Op& launch, const Provenance& provenance, const Program& program) {
  auto reads_what_changes = [&](const Op& op) {
    if (op.results.empty() || op.args.empty() || !op.args[0].is(Kind::Tensor)) return false;
    return op.def->params[0].role != Role::None &&
           std::ranges::any_of(provenance.declarations(op.args[0].value()),
                               [&](int argument) -> bool { return program.may_write[argument]; });
  };
  return holds_any(launch.regions[0], [&](const Op& op) {
    return op.is(Construct::Loop) && holds_any(op.regions[0], reads_what_changes);
  });
}

}  // namespace

void order_atomics(const Module& module, Program& program) {
  auto anywhere = [&](auto test) {
    return std::ranges::any_of(module.functions, [&](const auto& each) { return each && holds_any(each->body, test); });
  };
  const bool order_matters =
      anywhere([](const Op& op) { return is_global_atomic(op) && (!op.has(Trait::Commutes) || !op.results.empty()); });
  // An atomic whose result is not used learns nothing.
  const bool has_acquires = anywhere([](const Op& op) { return is_global_atomic(op) && !op.results.empty(); });
  for (const std::shared_ptr<Function>& function : module.functions) {
    if (!function) continue;
    const Provenance provenance(module, *function);
    walk(*function->body, [&](Op& op) {
      bool takes_turn = order_matters && is_global_atomic(op);
      if (op.def->body == Scope::SimtFunction) {
        const bool has_atomics = holds_any(op.regions[0], is_global_atomic);
        const bool polls = may_poll(op, provenance, program);
        program.polls = program.polls || polls;
        takes_turn = polls || (order_matters && has_atomics) || op.has(Trait::MeetsGrid);
        if ((has_atomics && has_acquires) || op.has(Trait::MeetsGrid)) op.traits = op.traits | Trait::OrdersCores;
      }
      if (takes_turn) op.traits = op.traits | Trait::TakesTurn;
    });
  }
}

}  // namespace tilepipe
