#include <algorithm>
#include <set>
#include <utility>

#include "ir/builder.h"
#include "passes/passes.h"
#include "passes/uses.h"

namespace tilepipe {
namespace {

bool is_atomic(const Op& op) { return op.def->name.starts_with("atomic_"); }

// Whether a scalar comes from global memory.
bool polls(const Op& op) {
  return !op.results.empty() && !op.args.empty() && op.args[0].is(Kind::Tensor) && op.def->params[0].role != Role::None;
}

// Whether all that the operation can change is scalars, or memory by an atomic.
bool is_quiet(const Op& op) {
  static const std::set<std::string_view> kNames{
      "ir.if",      "ir.scope",   "ir.exit",       "ir.for",        "ir.section",       "ir.extent",
      "getval",     "ir.getval",  "addptr",        "make_ptr",      "make_tensor",      "system.dcci",
      "system.dsb", "system.nop", "get_block_idx", "get_block_num", "get_subblock_idx", "get_subblock_num"};
  // Arithmetic, variables and cells. An operation without operands may read a clock.
  bool is_arithmetic = op.def->decode != nullptr && !op.args.empty();
  for (const Operand& arg : op.args)
    for_each_leaf(
        arg, [&](const Operand& leaf) { is_arithmetic = is_arithmetic && (!leaf.is_value() || leaf.is_scalar()); });
  return is_arithmetic || is_atomic(op) || kNames.contains(op.def->name);
}

void drop_unused_results(Region& body) {
  std::set<Value> used;
  walk(body, [&](Op& op) { for_each_mention(op, [&](const Operand& leaf) { used.insert(leaf.value()); }); });
  walk(body, [&](Op& op) {
    if (is_atomic(op) && !op.results.empty() && !used.contains(op.results[0])) op.results.clear();
  });
}

// Puts ir.end_spin before each jump out of the loop.
void mark_exits(Builder& builder, const RegionRef& region, std::set<int64_t>& inner_labels) {
  std::vector<Op> ops = std::exchange(region->ops, {});
  for (Op& op : ops) {
    if (op.is("ir.scope") || op.is("ir.for")) inner_labels.insert(op.args[0].integer());
    for (const RegionRef& inner : op.regions) mark_exits(builder, inner, inner_labels);
    builder.region = region;
    if (op.is("ir.exit") && !inner_labels.contains(op.args[0].integer())) builder.call("ir.end_spin", {});
    region->ops.push_back(std::move(op));
  }
}

void mark_spin(Builder& builder, const Op& loop) {
  const RegionRef& body = loop.regions[0];
  std::vector<Operand> variables;
  walk(*body, [&](const Op& op) { for_each_assigned(op, [&](Value variable) { variables.emplace_back(variable); }); });
  builder.location = loop.location;
  std::set<int64_t> inner_labels;
  mark_exits(builder, body, inner_labels);
  builder.region = body;
  builder.call("ir.spin", {Operand(variables)});
  std::rotate(body->ops.begin(), body->ops.end() - 1, body->ops.end());
}

// Leaves out the bodies of operations, which run to their end on one pipe.
bool mark_loops(Builder& builder, const Region& region) {
  bool any_polls = false;
  for (const Op& op : region.ops) {
    if (op.def->run != nullptr) continue;
    if (op.is("ir.loop") || op.is("ir.for")) {
      bool loop_polls = false;
      bool only_polls = op.is("ir.loop");
      walk(*op.regions[0], [&](const Op& inner) {
        // A counted loop that reads a table is common, and one that waits without an atomic is not.
        loop_polls = loop_polls || (polls(inner) && (op.is("ir.loop") || is_atomic(inner)));
        only_polls = only_polls && is_quiet(inner);
      });
      if (loop_polls && only_polls) mark_spin(builder, op);
      any_polls = any_polls || loop_polls;
    }
    for (const RegionRef& inner : op.regions) any_polls = mark_loops(builder, *inner) || any_polls;
  }
  return any_polls;
}

}  // namespace

bool mark_polling(const std::shared_ptr<Module>& module, const std::shared_ptr<Function>& function) {
  drop_unused_results(*function->body);
  Builder builder(module, function);
  return mark_loops(builder, *function->body);
}

}  // namespace tilepipe
