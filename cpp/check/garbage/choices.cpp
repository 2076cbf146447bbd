#include "check/garbage/choices.h"

#include <algorithm>
#include <set>

namespace tilepipe {
namespace {

bool only_gives_scalars(const Op& op) {
  if (op.is(Construct::If)) return true;
  if (op.is(Construct::Assign)) return op.args[0].is_scalar();
  return op.regions.empty() && op.results.size() == 1 && op.results[0]->type.kind == Kind::Scalar &&
         !op.has(Trait::Atomic) && !op.has(Trait::WarpCollective) &&
         std::ranges::none_of(op.def->params, &Param::may_write);
}

}  // namespace

void Choices::clear() {
  if (variables_.empty()) return;
  variables_.clear();
  conditions_.clear();
}

std::optional<std::vector<int32_t>> Choices::study(const Instruction& branch) {
  std::set<const Op*> inside;
  for (const RegionRef& arm : branch.site->op->regions) walk(*arm, [&](const Op& op) { inside.insert(&op); });
  if (!std::ranges::all_of(inside, [](const Op* op) { return only_gives_scalars(*op); })) return std::nullopt;
  std::vector<int32_t> variables;
  // The instructions of the arms follow that of the branch.
  for (const Instruction* next = &branch + 1; !inside.empty(); ++next) {
    if (inside.erase(next->site->op) == 0 || !next->site->op->is(Construct::Assign)) continue;
    variables.push_back(next->site->slots[0]);
    conditions_[next->site].push_back(branch.site->slots[0]);
  }
  return variables;
}

bool Choices::pass_condition(const Instruction& branch, std::vector<Mark>& slots) {
  const auto [entry, is_new] = variables_.try_emplace(branch.site);
  std::optional<std::vector<int32_t>>& variables = entry->second;
  if (is_new) variables = study(branch);
  if (!variables) return false;
  for (const int32_t slot : *variables) slots[slot] = std::max(slots[slot], computed(slots[branch.site->slots[0]]));
  return true;
}

Mark Choices::mark_around(const Site& assignment, const std::vector<Mark>& slots) const {
  Mark mark = 0;
  if (const auto found = conditions_.find(&assignment); found != conditions_.end()) {
    for (const int32_t slot : found->second) mark = std::max(mark, slots[slot]);
  }
  return computed(mark);
}

}  // namespace tilepipe
