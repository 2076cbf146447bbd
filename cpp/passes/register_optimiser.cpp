// Makes the body of a vector function cheaper to interpret, where the cost is per instruction.
#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "numerics/lanewise.h"
#include "passes/registers.h"
#include "support/integers.h"

namespace tilepipe::vf {
namespace {

// The pointers that post-update moves. Unlike other values, they change after they are made.
std::set<Value> stepped_pointers(Region& body) {
  std::set<Value> stepped;
  walk(body, [&](const Op& op) {
    if (op.has(Trait::MovesPointer)) stepped.insert(op.args[0].value());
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
      const int inner_depth = depth + (op.is_loop() ? 1 : 0);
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
    if (op.has(Trait::AdvancesPointer)) sum = address_in(op);
    if ((result->type.kind == Kind::Offset && args[0].is_scalar() && op.has(Trait::Pure)) ||
        (op.is(Construct::Copy) && args[0].is(Kind::Address) && !args[0].value()->variable))
      sum = sum_of(args[0]);
    if (op.is(Construct::Operator) && result->type.dtype == DType::Int64) {
      if (args[2].as<Lanewise>() == Lanewise::Add) sum = plus(sum_of(args[0]), args[1], 1);
      if (args[2].as<Lanewise>() == Lanewise::Sub) sum = plus(sum_of(args[0]), args[1], -1);
      for (int side = 0; side < 2 && args[2].as<Lanewise>() == Lanewise::Mul; ++side) {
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
    if (op.is_loop()) {
      Region& body = *op.regions[0];
      std::set<Value> changing(op.results.begin(), op.results.end());
      walk(body, [&](const Op& inner) {
        changing.insert(inner.results.begin(), inner.results.end());
        if (inner.is(Construct::Assign) || inner.has(Trait::MovesPointer)) changing.insert(inner.args[0].value());
      });
      for (Op& inner : std::exchange(body.ops, {})) {
        bool stays = !inner.has(Trait::Pure) || inner.has(Trait::MayWarn) || stepped.contains(inner.results[0]);
        for_each_mention(inner, [&](const Operand& leaf) { stays = stays || changing.contains(leaf.value()); });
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
    if (op->has(Trait::Pure) && std::ranges::none_of(op->results, [&](Value result) { return used.contains(result); }))
      continue;
    for (const RegionRef& inner : op->regions) drop_unused(*inner, used);
    for_each_mention(*op, [&](const Operand& leaf) { used.insert(leaf.value()); });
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
      if (ops_[at]->is(Construct::Copy)) read_in_place(at);
    }
    for (int at = 0; at < std::ssize(ops_); ++at) {
      if (ops_[at]->is(Construct::Assign)) write_in_place(at);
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
      for_each_mention(op, [&](const Operand& leaf) { mentions_[leaf.value()].insert(at); });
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
      const bool assigns = ops_[mention]->is(Construct::Assign) && ops_[mention]->args[0].value() == variable;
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
    if (std::any_of(&ops_[made], &ops_[at], [](const Op* op) { return op->is(Construct::Exit); })) return;
    rename(value, variable);
  }

  void rename(Value value, Value variable) {
    // Handlers are chosen by dtype, and a variable's may be that of another mask.
    if (value->type.dtype != variable->type.dtype) return;
    const int made = makers_.at(value);
    std::ranges::replace(ops_[made]->results, value, variable);
    if (!ops_[made]->is(Construct::Copy) || ops_[made]->args[0].value() != variable) mentions_[variable].insert(made);
    for (const int at : mentions_[value]) {
      for_each_mention(*ops_[at], [&](Operand& leaf) {
        if (leaf.value() == value) leaf = variable;
      });
      mentions_[variable].insert(at);
    }
  }

  static void erase_self_copies(Region& region) {
    std::erase_if(region.ops, [](const Op& op) {
      return (op.is(Construct::Copy) && op.results[0] == op.args[0].value()) ||
             (op.is(Construct::Assign) && op.args[0].value() == op.args[1].value());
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

}  // namespace

void optimise(Builder& builder, const RegionRef& body) {
  const std::set<Value> stepped = stepped_pointers(*body);
  AddressFolding(builder, stepped).fold(body, 0);
  std::set<Value> used;
  drop_unused(*body, used);
  hoist_invariants(*body, stepped);
  const Coalescing coalescing(*body);
}

}  // namespace tilepipe::vf
