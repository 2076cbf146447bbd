// The launch of a SIMT function, and what its body may hold.
#include <algorithm>

#include "ops/simt/records.h"
#include "ops/simt/thread.h"

namespace tilepipe::simt {
namespace {

using namespace param;

// Operations that only compute on a thread's own values, or print them.
bool is_per_thread(const Op& op) {
  constexpr auto kAllowed =
      std::to_array<std::string_view>({"get_block_idx", "get_block_num", "get_subblock_idx", "get_subblock_num",
                                       "printf", "ir.pto_assert", "trap", "ir.extent", "ir.slice"});
  const std::string_view name = op.def->name;
  if (op.def->run != nullptr) return std::ranges::find(kAllowed, name) != kAllowed.end();
  auto is_scalar = [](Value value) { return value->type.kind == Kind::Scalar; };
  const bool touches = std::ranges::any_of(op.def->params, [](const Param& each) { return each.role != Role::None; });
  if (name.starts_with("simt.") || name.starts_with("ir.simt_")) return true;
  if (touches || name.starts_with("system.") || name.starts_with("vf.") || op.is("ir.section")) return false;
  return name.starts_with("ir.") || (!op.results.empty() && std::ranges::all_of(op.results, is_scalar));
}

void make_per_thread(Op& op) {
  const bool reads = op.is("getval") || op.is("ir.getval");
  if (reads || op.is("setval") || op.is("ir.setval"))
    op.def = &Registry::global().get(reads ? "ir.simt_load" : "ir.simt_store");
  if (!is_per_thread(op)) {
    refuse(op.location, Code::InvalidOperation, cat("`", op.short_name(), "` cannot be used in a SIMT function"),
           "a thread works on scalars and single elements; do this before or after the launch");
  }
}

// Lanes must not run ahead into the next iteration of a loop that holds a warp operation. Returns whether it has one.
bool add_meetings(Region& region) {
  bool has_warp_operation = false;
  for (Op& op : region.ops) {
    bool inside = op.def->name.starts_with("simt.warp_");
    for (const RegionRef& inner : op.regions) inside = add_meetings(*inner) || inside;
    if (inside && (op.is("ir.for") || op.is("ir.loop")))
      op.regions[0]->ops.push_back({.def = &Registry::global().get("ir.simt_meet"), .location = op.location});
    has_warp_operation = has_warp_operation || inside;
  }
  return has_warp_operation;
}

void verify_threads(const Call& call) {
  const std::vector<int64_t> extents = call.constants(kLaunchThreads);
  if (extents.empty() || extents.size() > 3)
    call.builder.fail(Code::InvalidArgument, cat("threads have 1 to 3 dimensions, not ", extents.size()));
  const int64_t bound = call[kLaunchMaxThreads].known_integer().value_or(0);
  if (bound < 1 || bound > kMaxThreads)
    call.builder.fail(Code::InvalidArgument, cat("`max_threads` must be from 1 to ", kMaxThreads, ", not ", bound));
  int64_t count = 1;
  for (const int64_t extent : extents) count *= std::clamp<int64_t>(extent, 0, bound + 1);
  if (count < 1 || count > bound) {
    call.builder.fail(Code::InvalidArgument,
                      cat("this function takes from 1 to max_threads=", bound, " threads, not ", list_text(extents)));
  }
}

void verify_launch(Call& call) {
  call.require_core(CoreKind::Vector, "runs");
  verify_threads(call);
  for (const Operand& argument : call[kLaunchArguments].items()) {
    if (argument.is(Kind::Group))
      call.builder.fail(Code::TypeMismatch, "a SIMT function cannot take a tile group", "pass .current() or .next()");
    if (argument.is(Kind::Tile) && argument.tile().space != Space::Vec)
      call.builder.fail(Code::MemorySpace, cat("a SIMT function reaches only tiles in UB, not ", argument.describe()));
  }
  int64_t granule = 8;
  bool has_fence = false;
  walk(*call.op.regions.at(0), [&](Op& op) {
    make_per_thread(op);
    has_fence = has_fence || op.def->name.starts_with("simt.threadfence");
    if (op.def->params.empty() || op.def->params[0].role == Role::None || op.args[0].is_list()) return;
    granule = std::min(granule, bytes_of(op.args[0].dtype()));
    if (op.args[0].is(Kind::Tensor) && op.args[0].type().layout != Layout::ND)
      refuse(op.location, Code::LayoutMismatch, cat("a SIMT function needs ND tensors, not ", op.args[0].describe()));
  });
  const int circle = add_meetings(*call.op.regions[0]) ? kWarpSize : 1;
  call.op.args[kLaunchCircle] = has_fence ? kMaxThreads : circle;
  call.op.args[kLaunchGranule] = granule;
  // Only tiles need locks. The body's own operations say which tensors it writes.
  std::erase_if(call.op.args[kLaunchArguments].items(), [](const Operand& each) { return !each.is(Kind::Tile); });
}

const Family family([](Registry& registry) {
  registry.add(
      {.name = "ir.simt_launch",
       .params = {integers("threads").constant(), integer("max_threads").constant(),
                  Param{"args", Kind::List}.updates(), integer("granule").optional(), integer("circle").optional()},
       .pipe = Pipe::V,
       .cost = Cost::Vector,
       .verify = verify_launch,
       .run = [](Exec& exec) { ThreadBlock(exec).run(); }});
});

}  // namespace
}  // namespace tilepipe::simt
