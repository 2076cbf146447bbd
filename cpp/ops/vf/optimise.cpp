#include "ops/vf/optimise.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "ops/vf/access.h"
#include "support/integers.h"

namespace tilepipe::vf {
namespace {

bool is_loop(const Op& op) { return op.is("ir.for") || op.is("ir.loop"); }

bool is_operator(const Op& op, std::string_view name) {
  return op.is("ir.binary") && op.args[2].integer() == Registry::global().get(name).variant;
}

// Whether it may run earlier, more often or not at all.
bool is_pure(const Op& op) {
  if (op.results.empty() || is_access(op) || op.is("vf.squeeze")) return false;
  const std::string_view own = op.def->name;
  if (own.starts_with("vf.") || own.starts_with("ir.vf_") || op.is("ir.copy") || op.is("ir.convert")) return true;
  return std::ranges::any_of(std::array{"scalar.add", "scalar.sub", "scalar.mul", "min", "max"},
                             [&](const char* name) { return is_operator(op, name); });
}

template <class Instruction, class Visit>
void for_each_use(Instruction& op, Visit visit) {
  for (auto& arg : op.args) {
    for_each_leaf(arg, [&](auto& leaf) {
      if (leaf.is_value()) visit(leaf);
    });
  }
}

// The pointers that post-update moves. Unlike other values, they change after they are made.
std::set<Value> stepped_pointers(Region& body) {
  std::set<Value> stepped;
  walk(body, [&](const Op& op) {
    if (op.is("ir.vf_step")) stepped.insert(op.args[0].value());
  });
  return stepped;
}

// Rewrites each address as a chain of terms, outermost loop first, so that all but the last can be hoisted. The
// access itself multiplies and adds the last.
class AddressFolding {
 public:
  AddressFolding(Builder& builder, const std::set<Value>& stepped) : builder_(builder), stepped_(stepped) {}

  void fold(const RegionRef& region, int depth) {
    std::vector<Op> ops = std::exchange(region->ops, {});
    for (Op& op : ops) {
      const int inner_depth = depth + (is_loop(op) ? 1 : 0);
      for (Value result : op.results) depths_[result] = inner_depth;
      for (const RegionRef& inner : op.regions) fold(inner, inner_depth);
      builder_.region = region;
      if (is_access(op)) {
        rewrite(op, depth);
      } else if (!op.results.empty() && !stepped_.contains(op.results[0])) {
        learn(op);
      }
      region->ops.push_back(std::move(op));
    }
  }

 private:
  // base + constant + the sum of the terms. The numbers saturate, so that a wild offset stays wild.
  struct Sum {
    Value base = nullptr;
    int64_t constant = 0;
    std::vector<std::pair<Value, int64_t>> terms;
  };
  // Keeps sums of sums from doubling in size.
  static constexpr size_t kMaxTerms = 8;

  Sum sum_of(const Operand& operand) const {
    if (const auto known = operand.is_scalar() ? operand.known_integer() : std::nullopt) return {.constant = *known};
    if (const auto found = sums_.find(operand.value()); found != sums_.end()) return found->second;
    if (operand.is(Kind::Address)) return {.base = operand.value()};
    return {.terms = {{operand.value(), 1}}};
  }

  Sum plus(Sum sum, const Operand& addend, int64_t factor) const {
    const Sum other = sum_of(addend);
    sum.constant = saturating_add(sum.constant, saturating_mul(other.constant, factor));
    for (const auto& [value, weight] : other.terms) {
      const auto found = std::ranges::find(sum.terms, value, &std::pair<Value, int64_t>::first);
      int64_t& total = (found != sum.terms.end() ? *found : sum.terms.emplace_back(value, 0)).second;
      total = saturating_add(total, saturating_mul(weight, factor));
    }
    return sum;
  }

  Sum address_in(const Op& op) const {
    return plus(sum_of(op.args[kPointer]), op.args[kIndex], op.args[kScale].integer());
  }

  void learn(const Op& op) {
    Value result = op.results[0];
    const std::vector<Operand>& args = op.args;
    std::optional<Sum> sum;
    if (op.is("ir.vf_advance")) sum = address_in(op);
    if (op.is("ir.vf_offset") || (op.is("ir.copy") && args[0].is(Kind::Address) && !args[0].value()->variable))
      sum = sum_of(args[0]);
    if (op.is("ir.binary") && result->type.dtype == DType::Int64) {
      if (is_operator(op, "scalar.add")) sum = plus(sum_of(args[0]), args[1], 1);
      if (is_operator(op, "scalar.sub")) sum = plus(sum_of(args[0]), args[1], -1);
      for (int side = 0; side < 2 && is_operator(op, "scalar.mul"); ++side) {
        if (const auto factor = args[side].known_integer()) sum = plus({}, args[1 - side], *factor);
      }
    }
    if (sum && sum->terms.size() <= kMaxTerms && !stepped_.contains(sum->base)) sums_[result] = *sum;
  }

  void rewrite(Op& access, int depth) {
    Sum sum = address_in(access);
    auto depth_of = [&](const auto& term) { return term.first->variable ? depth : depths_[term.first]; };
    std::ranges::stable_sort(sum.terms, {}, depth_of);
    if (sum.terms.empty() || sum.constant != 0)
      sum.terms.insert(sum.terms.begin(), {builder_.constant(DType::Int64, static_cast<uint64_t>(sum.constant)), 1});
    builder_.location = access.location;
    Operand pointer = sum.base;
    for (size_t i = 0; i + 1 < sum.terms.size(); ++i)
      pointer = builder_.call("ir.vf_advance", {pointer, sum.terms[i].first, sum.terms[i].second});
    access.args[kPointer] = pointer;
    access.args[kIndex] = sum.terms.back().first;
    access.args[kScale] = sum.terms.back().second;
  }

  Builder& builder_;
  const std::set<Value>& stepped_;
  std::map<Value, Sum> sums_;
  std::map<Value, int> depths_;
};

void hoist_invariants(Region& region, const std::set<Value>& stepped) {
  std::vector<Op> ops = std::exchange(region.ops, {});
  for (Op& op : ops) {
    for (const RegionRef& inner : op.regions) hoist_invariants(*inner, stepped);
    if (is_loop(op)) {
      Region& body = *op.regions[0];
      std::set<Value> changing(op.results.begin(), op.results.end());
      walk(body, [&](const Op& inner) {
        changing.insert(inner.results.begin(), inner.results.end());
        if (inner.is("ir.assign") || inner.is("ir.vf_step")) changing.insert(inner.args[0].value());
      });
      for (Op& inner : std::exchange(body.ops, {})) {
        // A conversion may warn, which it must not do for a loop that never runs.
        bool stays = !is_pure(inner) || inner.is("vf.astype") || stepped.contains(inner.results[0]);
        for_each_use(inner, [&](const Operand& leaf) { stays = stays || changing.contains(leaf.value()); });
        for (size_t i = 0; !stays && i < inner.results.size(); ++i) changing.erase(inner.results[i]);
        (stays ? body : region).ops.push_back(std::move(inner));
      }
    }
    region.ops.push_back(std::move(op));
  }
}

// Backwards, so that `used` is complete for each result. Variables are never results yet.
void drop_unused(Region& region, std::set<Value>& used) {
  std::vector<Op> kept;
  for (auto op = region.ops.rbegin(); op != region.ops.rend(); ++op) {
    if (is_pure(*op) && std::ranges::none_of(op->results, [&](Value result) { return used.contains(result); }))
      continue;
    for (const RegionRef& inner : op->regions) drop_unused(*inner, used);
    for_each_use(*op, [&](const Operand& leaf) { used.insert(leaf.value()); });
    kept.push_back(std::move(*op));
  }
  region.ops.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
}

// Gives a register or a mask the storage of the variable that it is copied from or to, wherever the two are never
// needed at once. Positions count the operations in the order of walk().
class Coalescing {
 public:
  explicit Coalescing(Region& body) {
    index(body);
    for (int at = 0; at < std::ssize(ops_); ++at) {
      if (ops_[at]->is("ir.copy")) read_in_place(at);
    }
    for (int at = 0; at < std::ssize(ops_); ++at) {
      if (ops_[at]->is("ir.assign")) write_in_place(at);
    }
    erase_self_copies(body);
  }

 private:
  void index(Region& region) {
    for (Op& op : region.ops) {
      const int at = static_cast<int>(ops_.size());
      ops_.push_back(&op);
      regions_.push_back(&region);
      for (Value result : op.results) makers_[result] = at;
      for_each_use(op, [&](const Operand& leaf) { mentions_[leaf.value()].insert(at); });
      for (const RegionRef& inner : op.regions) index(*inner);
    }
  }

  static bool is_wide(const Operand& operand) { return operand.is(Kind::Register) || operand.is(Kind::Mask); }

  // The copy at the head of a loop. The variable is assigned only on the ways out of an iteration.
  void read_in_place(int at) {
    const Op& copy = *ops_[at];
    if (!is_wide(copy.args[0]) || !copy.args[0].value()->variable) return;
    Value variable = copy.args[0].value();
    const std::set<int>& uses = mentions_[copy.results[0]];
    for (const int mention : mentions_[variable]) {
      const bool assigns = ops_[mention]->is("ir.assign") && ops_[mention]->args[0].value() == variable;
      if (assigns && mention > at && uses.upper_bound(mention) != uses.end()) return;
    }
    rename(copy.results[0], variable);
  }

  void write_in_place(int at) {
    const Op& assign = *ops_[at];
    if (!is_wide(assign.args[0]) || assign.args[1].value()->variable) return;
    Value variable = assign.args[0].value();
    Value value = assign.args[1].value();
    const int made = makers_.at(value);
    if (regions_[made] != regions_[at] || *mentions_[value].rbegin() > at) return;
    if (*mentions_[variable].upper_bound(made) < at) return;
    const std::vector<Value>& results = ops_[made]->results;
    if (std::ranges::find(results, variable) != results.end()) return;
    if (std::any_of(&ops_[made], &ops_[at], [](const Op* op) { return op->is("ir.exit"); })) return;
    rename(value, variable);
  }

  void rename(Value value, Value variable) {
    // Handlers are chosen by dtype, and a variable's may be that of another mask.
    if (value->type.dtype != variable->type.dtype) return;
    const int made = makers_.at(value);
    std::ranges::replace(ops_[made]->results, value, variable);
    if (!ops_[made]->is("ir.copy") || ops_[made]->args[0].value() != variable) mentions_[variable].insert(made);
    for (const int at : mentions_[value]) {
      for_each_use(*ops_[at], [&](Operand& leaf) {
        if (leaf.value() == value) leaf = variable;
      });
      mentions_[variable].insert(at);
    }
  }

  static void erase_self_copies(Region& region) {
    std::erase_if(region.ops, [](const Op& op) {
      return (op.is("ir.copy") && op.results[0] == op.args[0].value()) ||
             (op.is("ir.assign") && op.args[0].value() == op.args[1].value());
    });
    for (const Op& op : region.ops) {
      for (const RegionRef& inner : op.regions) erase_self_copies(*inner);
    }
  }

  std::vector<Op*> ops_;
  std::vector<const Region*> regions_;
  std::map<Value, int> makers_;
  std::map<Value, std::set<int>> mentions_;
};

// The general copies move one slot.
void widen_copies(Op& op) {
  const Registry& registry = Registry::global();
  if (op.is("ir.assign") && slot_count(op.args[0].type().kind) > 1) {
    op.results = {op.args[0].value()};
    op.args = {Operand(op.args[1])};
    op.def = &registry.get("ir.vf_copy");
  } else if (!op.results.empty() && slot_count(op.results[0]->type.kind) > 1) {
    if (op.is("ir.copy")) op.def = &registry.get("ir.vf_copy");
    if (op.is("ir.select")) op.def = &registry.get("ir.vf_pick");
  }
}

bool leaves(Op& op, std::optional<int64_t> label = std::nullopt) {
  bool found = op.is("ir.exit") && label.value_or(op.args[0].integer()) == op.args[0].integer();
  for (const RegionRef& inner : op.regions) {
    for (Op& nested : inner->ops) found = found || leaves(nested, label);
  }
  return found;
}

// Which of BodyCounts an instruction adds to, if any. A scalar operand is no instruction on the device.
std::optional<int> port_of(const Op& op) {
  if (is_access(op)) return is_store(op) ? 3 : 2;
  if (op.def->cost == Cost::Scalar) return std::nullopt;
  return op.def->cost == Cost::SlowVector ? 1 : 0;
}

// `range` is that of the loop around `from`, if the counter goes before it and stands for all its iterations.
void add_counter(Builder& builder, std::span<const Op> from, std::vector<Operand> range) {
  std::array<int64_t, 4> counts{};
  for (const Op& op : from) {
    if (const auto port = port_of(op)) ++counts.at(*port);
  }
  if (counts == std::array<int64_t, 4>{}) return;
  range.insert(range.end(), counts.begin(), counts.end());
  builder.call("ir.vf_count", {std::move(range)});
}

void count_region(Builder& builder, const RegionRef& region, bool is_counted) {
  std::vector<Op> ops = std::exchange(region->ops, {});
  auto may_leave = [](Op& op) { return leaves(op); };
  for (auto op = ops.begin(), stretch_end = op; op != ops.end(); ++op) {
    builder.region = region;
    if (op == stretch_end && !is_counted) {
      stretch_end = std::find_if(op, ops.end(), may_leave);
      if (stretch_end != ops.end()) ++stretch_end;
      add_counter(builder, {op, stretch_end}, {0, 1, 1});
    }
    const bool is_regular = op->is("ir.for") && !leaves(*op);
    // A counter reports bounds that the device cannot count.
    if (is_regular) builder.location = op->location;
    if (is_regular) add_counter(builder, op->regions[0]->ops, {op->args[1], op->args[2], op->args[3]});
    for (const RegionRef& inner : op->regions) count_region(builder, inner, is_regular);
    region->ops.push_back(std::move(*op));
  }
}

}  // namespace

void flatten_scopes(Region& region) {
  for (Op& op : std::exchange(region.ops, {})) {
    for (const RegionRef& inner : op.regions) flatten_scopes(*inner);
    if (op.is("ir.scope")) {
      std::vector<Op>& inner = op.regions[0]->ops;
      const int64_t label = op.args[0].integer();
      if (!inner.empty() && inner.back().is("ir.exit") && inner.back().args[0].integer() == label) inner.pop_back();
      if (!leaves(op, label)) {
        std::ranges::move(inner, std::back_inserter(region.ops));
        continue;
      }
    }
    region.ops.push_back(std::move(op));
  }
}

void add_counters(Builder& builder, const RegionRef& body) { count_region(builder, body, false); }

void optimise(Builder& builder, const RegionRef& body) {
  const std::set<Value> stepped = stepped_pointers(*body);
  AddressFolding(builder, stepped).fold(body, 0);
  std::set<Value> used;
  drop_unused(*body, used);
  hoist_invariants(*body, stepped);
  const Coalescing coalescing(*body);
  walk(*body, widen_copies);
}

}  // namespace tilepipe::vf
