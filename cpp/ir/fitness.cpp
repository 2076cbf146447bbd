#include "ir/fitness.h"

#include <algorithm>

namespace tilepipe {
namespace {

bool is_scalar_work(const Op& op) {
  if (op.pipe != Pipe::S || op.declaration >= 0 || op.has(Trait::AsksForPlace)) return false;
  return op.def->scopes.has(Scope::Kernel) && op.def->scopes.has(Scope::SimtFunction);
}

bool fits_tile_function(const Op& op) {
  const bool reaches_memory =
      std::ranges::any_of(op.def->params, [](const Param& each) { return each.role != Role::None; });
  if (op.pipe == Pipe::V) return reaches_memory && op.regions.empty();
  return is_scalar_work(op) || op.has(Trait::Reshapes);
}

bool fits_ai_cpu(const Op& op) {
  if (op.has(Trait::AsksForPlace)) return false;
  const bool is_about_tensor = op.pipe == Pipe::S && !op.args.empty() && op.args[0].is(Kind::Tensor);
  // Elements of tensors, and the views and pointers that lead to them.
  return is_scalar_work(op) || is_about_tensor || !op.def->in_threads.empty() || op.has(Trait::Quiet);
}

}  // namespace

void refuse_convolution_tiles(const Call& call) {
  if (call.op.has(Trait::Convolves) || !call.op.is(Construct::None)) return;
  for (int i = 0; i < std::ssize(call.op.args); ++i) {
    if (!call[i].is_convolution_tile()) continue;
    call.fail(Code::LayoutMismatch, cat("cannot take ", call.name(i), ", whose layout is ", call.tile(i).layout),
              "a convolution tile is filled by pl.load, and read by pl.img2col or by pl.move to L0B");
  }
}

void require_fit_for_function(const Call& call) {
  if (call.op.is_implied) return;
  if (call.builder.scope == Scope::TileFunction && !fits_tile_function(call.op)) {
    call.fail(Code::Unsupported, "cannot be used in a `simd_tile` function",
              "such a function has tile operations of pipe V, scalar arithmetic and control flow; do this before or "
              "after the call");
  }
  if (call.builder.module().kind == KernelKind::AiCpu && !fits_ai_cpu(call.op)) {
    call.fail(Code::Unsupported, "cannot be used in an AI CPU kernel",
              "such a kernel has scalar arithmetic, control flow, pl.numel, pl.getval and pl.setval");
  }
}

}  // namespace tilepipe
