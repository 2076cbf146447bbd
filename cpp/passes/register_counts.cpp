// Counts a vector function's instructions for the cycle model: once for each straight stretch, or for a whole loop.
#include <algorithm>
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

void add_counters(Builder& builder, const RegionRef& region, bool is_counted) {
  std::vector<Op> ops = std::exchange(region->ops, {});
  auto may_leave = [](Op& op) { return leaves(op); };
  for (auto op = ops.begin(), stretch_end = op; op != ops.end(); ++op) {
    builder.region = region;
    if (op == stretch_end && !is_counted) {
      stretch_end = std::find_if(op, ops.end(), may_leave);
      if (stretch_end != ops.end()) ++stretch_end;
      add_counter(builder, {op, stretch_end}, {0, 1, 1});
    }
    const bool is_regular = op->is(Construct::For) && !leaves(*op);
    // A counter reports bounds that the device cannot count.
    if (is_regular) builder.location = op->location;
    if (is_regular) add_counter(builder, op->regions[0]->ops, {op->args[1], op->args[2], op->args[3]});
    for (const RegionRef& inner : op->regions) add_counters(builder, inner, is_regular);
    region->ops.push_back(std::move(*op));
  }
}

}  // namespace tilepipe::vf
