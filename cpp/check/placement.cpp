#include "check/placement.h"

#include <algorithm>
#include <set>

#include "ir/sync_sites.h"

namespace tilepipe {
namespace {

// The values that may differ from one core to the next. The second walk sees what later iterations assign.
std::set<Value> divergent_values(const Function& function) {
  std::set<Value> values;
  for (int pass = 0; pass < 2; ++pass) {
    walk(*function.body, [&](const Op& op) {
      bool differs = op.has(Trait::DiffersByCore);
      for_each_mention(op, [&](const Operand& leaf) { differs = differs || values.contains(leaf.value()); });
      if (!differs) return;
      values.insert(op.results.begin(), op.results.end());
      for_each_assigned(op, [&](Value variable) { values.insert(variable); });
    });
  }
  return values;
}

}  // namespace

bool is_same_place(const Location* a, const Location* b) {
  if (a == nullptr || b == nullptr) return a == b;
  return a->line == b->line && a->column == b->column && a->file == b->file &&
         is_same_place(a->caller.get(), b->caller.get());
}

LocationRef common_call(const LocationRef& a, const LocationRef& b) {
  for (LocationRef call = a->caller; call; call = call->caller) {
    for (const Location* other = b->caller.get(); other != nullptr; other = other->caller.get()) {
      if (is_same_place(call.get(), other)) return call;
    }
  }
  return nullptr;
}

Placement::Placement(const Program& program, CoreKind kind, const Site& site)
    : program_(program),
      function_(*program.module->functions[static_cast<int>(kind)]),
      position_(position_of(program, kind, site)) {
  const std::vector<Instruction>& code = program.entries[static_cast<int>(kind)]->code;
  site_ = position_ < std::ssize(code) ? code[position_].site : &site;
  const Op& op = *site_->op;
  find(*function_.body, op);
  std::ranges::reverse(levels_);
  levels_.push_back(&op);
}

bool Placement::find(const Region& region, const Op& wanted) {
  for (const Op& op : region.ops) {
    if (&op == &wanted) return true;
    for (const RegionRef& inner : op.regions) {
      if (!find(*inner, wanted)) continue;
      if (op.is_loop() || op.is(Construct::If)) levels_.push_back(&op);
      return true;
    }
  }
  return false;
}

bool Placement::has(Construct construct, size_t begin, size_t end) const {
  while (begin < end && !levels_[begin]->is(construct)) ++begin;
  return begin < end;
}

bool Placement::is_in_work_queue(size_t count) const {
  const size_t outermost = level_of_loop(0);
  if (outermost >= count) return false;
  bool draws = false, leaves = false;
  const Op& loop = *levels_[outermost];
  walk(*loop.regions[0], [&](const Op& op) {
    draws = draws || (op.has(Trait::Atomic) && op.has(Trait::TakesTurn));
    leaves = leaves || (op.is(Construct::Exit) && op.label() == loop.label());
  });
  return draws && leaves;
}

size_t Placement::common_depth(const Placement& other) const {
  size_t level = 0;
  while (level < std::min(depth(), other.depth()) && levels_[level] == other.levels_[level]) ++level;
  return level;
}

size_t Placement::loops_within(size_t count) const {
  return std::count_if(levels_.begin(), levels_.begin() + static_cast<ptrdiff_t>(count),
                       [](const Op* each) { return each->is_loop(); });
}

size_t Placement::level_of_loop(size_t number) const {
  size_t level = 0;
  while (level < depth() && (!is_loop(level) || loops_within(level) < number)) ++level;
  return level;
}

size_t Placement::first_divergent() const {
  const std::set<Value> divergent = divergent_values(function_);
  size_t level = 0;
  while (level < depth() && (is_loop(level) || !divergent.contains(levels_[level]->args[0].value()))) ++level;
  return level;
}

bool Placement::has_other_callers(const Location& location) const {
  return std::ranges::any_of(program_.sites, [&](const Site& site) {
    for (const Location* at = site.op->location.get(); at != nullptr; at = at->caller.get()) {
      if (at->line == location.line && at->file == location.file &&
          !is_same_place(at->caller.get(), location.caller.get()))
        return true;
    }
    return false;
  });
}

LocationRef Placement::statement(size_t level, const LocationRef& within) const {
  LocationRef location = own_line(level);
  while (location->caller && !is_same_place(location->caller.get(), within.get()) && has_other_callers(*location))
    location = location->caller;
  return location;
}

Edit Placement::after(size_t level, std::vector<std::string> lines) const {
  const LocationRef location = statement(level);
  return {
      .after = location, .lines = std::move(lines), .follows_block = level < depth() && location == own_line(level)};
}

}  // namespace tilepipe
