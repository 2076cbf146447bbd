#include <algorithm>
#include <set>
#include <utility>

#include "ir/builder.h"
#include "passes/passes.h"

namespace tilepipe {
namespace {

// Whether a scalar comes from global memory.
bool polls(const Op& op) {
  return !op.results.empty() && !op.args.empty() && op.args[0].is(Kind::Tensor) && op.def->params[0].role != Role::None;
}

// Whether all that the operation can change is scalars, or memory by an atomic.
bool is_quiet(const Op& op) {
  using enum Construct;
  // Arithmetic, variables and cells. An operation without operands may read a clock.
  bool is_arithmetic = op.def->decode != nullptr && !op.args.empty();
  for_each_mention(op, [&](const Operand& leaf) { is_arithmetic = is_arithmetic && leaf.is_scalar(); });
  return is_arithmetic || op.has(Trait::Quiet) || (op.has(Trait::Atomic) && op.pipe == Pipe::S) ||
         EnumSet{If, For, Scope, Exit, Section}.has(op.def->construct);
}

void drop_unused_results(Region& body) {
  std::set<Value> used;
  walk(body, [&](Op& op) { for_each_mention(op, [&](const Operand& leaf) { used.insert(leaf.value()); }); });
  walk(body, [&](Op& op) {
    if (op.has(Trait::Atomic) && !op.results.empty() && !used.contains(op.results[0])) op.results.clear();
  });
}

// Puts ir.end_spin before each jump out of the loop.
void mark_exits(Builder& builder, const RegionRef& region, std::set<int64_t>& inner_labels) {
  std::vector<Op> ops = std::exchange(region->ops, {});
  for (Op& op : ops) {
    if (op.has_label()) inner_labels.insert(op.label());
    for (const RegionRef& inner : op.regions) mark_exits(builder, inner, inner_labels);
    builder.region = region;
    if (op.is(Construct::Exit) && !inner_labels.contains(op.label())) builder.call("ir.end_spin", {});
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
    if (op.is_loop()) {
      bool loop_polls = false;
      bool only_polls = op.is(Construct::Loop);
      walk(*op.regions[0], [&](const Op& inner) {
        // A counted loop that reads a table is common, and one that waits without an atomic is not.
        loop_polls = loop_polls || (polls(inner) && (op.is(Construct::Loop) || inner.has(Trait::Atomic)));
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
