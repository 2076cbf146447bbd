// Checks what the bodies of vector and SIMT functions hold, and prepares them for their engines.
#include <algorithm>
#include <utility>

#include "engines/simt/thread.h"
#include "passes/passes.h"
#include "passes/registers.h"

namespace tilepipe {
namespace {

void require_fit_for_registers(const Op& op, int first_value) {
  // The body has only copies of the caller's scalars.
  if (op.is(Construct::SetCell) || (op.is(Construct::Assign) && op.args[0].value()->id < first_value)) {
    refuse(op.location, Code::InvalidOperation, "a vector function cannot change a struct or an array",
           "change it before or after the call");
  }
  bool fits = op.def->scopes.has(Scope::VectorFunction);
  for_each_mention(op, [&](const Operand& leaf) {
    fits = fits && !KindSet{Kind::Group, Kind::Tensor, Kind::Pointer}.has(leaf.type().kind);
  });
  if (fits) return;
  refuse(
      op.location, Code::InvalidOperation,
      cat(op.def->is_internal() ? "this" : cat("`", op.short_name(), "`"), " cannot be used inside a vector function"),
      "a vector function has only vf operations, scalar arithmetic and control flow; do this before or after the "
      "call, and pass tiles and scalars");
}

void prepare_vector_function(Builder& builder, Op& call) {
  const RegionRef& body = call.regions.at(0);
  vf::flatten_scopes(*body);
  const int first_value = std::exchange(call.args[vf::kCallFirstValue], {}).value()->id;
  walk(*body, [&](const Op& op) { require_fit_for_registers(op, first_value); });
  vf::order_accesses(call);
  builder.location = call.location;
  vf::add_counters(builder, body);
  vf::optimise(builder, body);
}

// Lanes must not run ahead into the next iteration of a loop that holds a warp operation, so such a loop ends in a
// meeting of the warp. Returns whether the region holds a warp operation.
bool add_meetings(Region& region) {
  bool has_warp_operation = false;
  for (Op& op : region.ops) {
    bool inside = op.has(Trait::WarpCollective);
    for (const RegionRef& inner : op.regions) inside = add_meetings(*inner) || inside;
    if (inside && op.is_loop())
      op.regions[0]->ops.push_back({.def = &Registry::global().get("ir.simt_meet"), .location = op.location});
    has_warp_operation = has_warp_operation || inside;
  }
  return has_warp_operation;
}

void prepare_simt_function(Op& launch) {
  bool has_fence = false;
  walk(*launch.regions.at(0), [&](Op& op) {
    if (!op.def->in_threads.empty()) op.def = &Registry::global().get(op.def->in_threads);
    if (!op.def->scopes.has(Scope::SimtFunction)) {
      refuse(op.location, Code::InvalidOperation, cat("`", op.short_name(), "` cannot be used in a SIMT function"),
             "a thread works on scalars and single elements; do this before or after the launch");
    }
    if (op.has(Trait::MeetsGrid)) launch.traits = launch.traits | Trait::MeetsGrid;
    has_fence = has_fence || op.has(Trait::Fence);
    if (op.def->params.empty() || op.def->params[0].role == Role::None || op.args[0].is_list()) return;
    if (op.args[0].is(Kind::Tensor) && op.args[0].type().layout != Layout::ND)
      refuse(op.location, Code::LayoutMismatch, cat("a SIMT function needs ND tensors, not ", op.args[0].describe()));
  });
  const int group_size = add_meetings(*launch.regions[0]) ? simt::kWarpSize : 1;
  launch.args[simt::kLaunchGroupSize] = has_fence ? simt::kMaxThreads : group_size;
}

}  // namespace

void prepare_bodies(const std::shared_ptr<Module>& module, const std::shared_ptr<Function>& function) {
  Builder builder(module, function);
  walk(*function->body, [&](Op& op) {
    if (op.def->body == Scope::VectorFunction) prepare_vector_function(builder, op);
    if (op.def->body == Scope::SimtFunction) prepare_simt_function(op);
  });
}

}  // namespace tilepipe
