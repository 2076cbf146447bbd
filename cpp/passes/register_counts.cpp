// Lists a vector function's straight stretches for the cycle model, and has the function note each that it runs.
#include <algorithm>
#include <map>
#include <span>
#include <utility>

#include "passes/registers.h"

namespace tilepipe::vf {
namespace {

// Whether the operation is or holds an Exit, to `label` if that is given.
bool leaves(Op& op, std::optional<int64_t> label = std::nullopt) {
  bool found = op.is(Construct::Exit) && label.value_or(op.label()) == op.label();
  for (const RegionRef& inner : op.regions) {
    for (Op& nested : inner->ops) found = found || leaves(nested, label);
  }
  return found;
}

bool is_wide(Value value) { return value->type.kind == Kind::Register || value->type.kind == Kind::Mask; }
bool is_control(const Op& op) { return !op.regions.empty() || op.is(Construct::Exit); }

class Counters {
 public:
  explicit Counters(Builder& builder) : builder_(builder) {}

  void add_to(const RegionRef& region) {
    std::vector<Op> ops = std::exchange(region->ops, {});
    for (auto op = ops.begin(), stretch_end = op; op != ops.end(); ++op) {
      builder_.region = region;
      if (op >= stretch_end) {
        stretch_end = std::find_if(op, ops.end(), is_control);
        if (Stretch stretch = stretch_of({op, stretch_end}); !stretch.empty())
          builder_.call("ir.vf_count", {Operand(listed(std::move(stretch)))});
      }
      const bool is_regular = op->is(Construct::For) && !leaves(*op);
      const bool is_straight = is_regular && std::ranges::none_of(op->regions[0]->ops, is_control);
      if (is_regular) count_loop(*op, is_straight ? stretch_of(op->regions[0]->ops) : Stretch{});
      for (size_t i = 0; !is_straight && i < op->regions.size(); ++i) add_to(op->regions[i]);
      region->ops.push_back(std::move(*op));
    }
  }

 private:
  // It also reports bounds that the device cannot count.
  void count_loop(const Op& loop, Stretch body) {
    builder_.location = loop.location;
    std::vector<Operand> numbers = listed(std::move(body));
    numbers.insert(numbers.end(), loop.args.begin() + 1, loop.args.begin() + 4);
    builder_.call("ir.vf_count_loop", {Operand(std::move(numbers))});
  }

  // A call takes it as {Operand(list)}, since some compilers read {list} as a copy of the list.
  std::vector<Operand> listed(Stretch stretch) {
    std::vector<Stretch>& all = builder_.module().stretches;
    all.push_back(std::move(stretch));
    return {std::ssize(all) - 1, std::ssize(all.back())};
  }

  int32_t number_of(Value value) {
    return numbers_.try_emplace(value, static_cast<int32_t>(numbers_.size())).first->second;
  }

  Stretch stretch_of(std::span<const Op> ops) {
    using Unit = RegisterInstruction::Unit;
    Stretch stretch;
    for (const Op& op : ops) {
      RegisterInstruction next{.cost = op.def->cost, .location = op.location};
      auto add = [&](std::vector<int32_t>& registers, Value value) {
        // The lane that `vf.full` spreads passes through a scalar.
        if (!is_wide(value) && !numbers_.contains(value) && (&registers != &next.results || next.sources.empty()))
          return;
        registers.push_back(number_of(value));
        if (value->type.kind == Kind::Register) next.lane_bytes = static_cast<uint8_t>(bytes_of(value->type.dtype));
      };
      for_each_mention(op, [&](const Operand& leaf) {
        add(op.is(Construct::Assign) && &leaf == op.args.data() ? next.results : next.sources, leaf.value());
      });
      for (Value result : op.results) add(next.results, result);
      if (is_access(op)) {
        next.unit = is_store(op) ? Unit::Store : Unit::Load;
        if (op.has(Trait::StridesBlocks)) next.block_stride = op.args[op.args.size() - 2].known_integer().value_or(1);
      } else if (op.has(Trait::OrdersAccesses)) {
        next.unit = Unit::Barrier;
        next.orders = static_cast<uint8_t>(op.args[0].known_integer().value_or(0));
      } else if (op.def->cost != Cost::Scalar) {
        next.unit = Unit::Compute;
      }
      // A scalar operand is no instruction on the device.
      if (next.unit != Unit::None || (!next.results.empty() && !next.sources.empty()))
        stretch.push_back(std::move(next));
    }
    return stretch;
  }

  Builder& builder_;
  std::map<Value, int32_t> numbers_;
};

}  // namespace

void flatten_scopes(Region& region) {
  for (Op& op : std::exchange(region.ops, {})) {
    for (const RegionRef& inner : op.regions) flatten_scopes(*inner);
    if (op.is(Construct::Scope)) {
      std::vector<Op>& inner = op.regions[0]->ops;
      const int64_t label = op.label();
      if (!inner.empty() && inner.back().is(Construct::Exit) && inner.back().label() == label) inner.pop_back();
      if (!leaves(op, label)) {
        std::ranges::move(inner, std::back_inserter(region.ops));
        continue;
      }
    }
    region.ops.push_back(std::move(op));
  }
}

void add_counters(Builder& builder, const RegionRef& body) { Counters(builder).add_to(body); }

}  // namespace tilepipe::vf
