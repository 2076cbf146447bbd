// The short path of operations that work element by element.
#include <algorithm>

#include "machine/handlers.h"
#include "machine/shortcuts.h"
#include "ops/vector/operands.h"
#include "simd/dispatch.h"

namespace tilepipe {
namespace {

simd::RowKernel kernel_of(const Op& op) {
  return simd::kernels<simd::ElementwiseKernels>().lanewise(operation_of(op), op.args[0].tile().dtype);
}

// The instruction's leaves are the result and the sources.
template <int tiles, bool has_scalar>
const Instruction* compute_plainly(Frame& frame, const Instruction* instruction) {
  const Op& op = *instruction->site->op;
  const CoreState& core = *frame.core;
  auto tile_at = [&](int i) -> const TileValue& {
    return frame.tiles[static_cast<int32_t>(frame.slots[instruction->slot[i]])];
  };
  const TileType& type = op.args[0].tile();
  const Shape2 extent = tile_at(0).valid;
  const int64_t width = bits_of(type.dtype) / 8;
  PlainOperation operation;
  const Span& target = operation.target.span;
  bool is_plain = core.mask.has_all_bits() && !core.control.has(Control::kIntegersSaturate) &&
                  describe_rows(frame, tile_at(0), type, extent, operation.target);
  for (int i = 0; i < tiles && is_plain; ++i) {
    const TileValue& tile = tile_at(1 + i);
    const Span& source = operation.sources[i].span;
    is_plain = tile.valid.rows >= extent.rows && tile.valid.cols >= extent.cols &&
               describe_rows(frame, tile, op.args[1 + i].tile(), extent, operation.sources[i]) &&
               (source.end() <= target.offset || target.end() <= source.offset || source == target);
  }
  operation.source_count = tiles;
  operation.writes_slice = tile_at(0).is_slice();
  if (!is_plain || !begin_plain(frame, instruction, operation)) return handlers::run_operation(frame, instruction);

  simd::Rows problem{operation.target.first_byte(), type.shape.cols * width, extent.rows, extent.cols};
  for (int i = 0; i < tiles; ++i)
    problem.sources[i] = {operation.sources[i].first_byte(), op.args[1 + i].tile().shape.cols * width};
  if (has_scalar)
    problem.sources[1] = {reinterpret_cast<const std::byte*>(&frame.slots[instruction->slot[2]]), 0, true};
  join_rows(problem, tiles + (has_scalar ? 1 : 0), extent.cols * width);
  kernel_of(op)(problem);
  return end_plain(frame, instruction);
}

}  // namespace

Handler decode_elementwise(const Op& op) {
  const Lanewise operation = operation_of(op);
  const int sources = lanewise::sources_of(operation);
  const auto operands = std::span(op.args).first(1 + sources);
  auto is_plain = [](const Operand& each) { return each.is_scalar() || each.tile().layout == Layout::ND; };
  // Shifts and integer divisions look at their operands for a warning.
  const bool may_warn =
      lanewise::kShifts.has(operation) || (lanewise::kDivisions.has(operation) && !is_float(op.args[0].dtype()));
  if (may_warn || kernel_of(op) == nullptr || !std::ranges::all_of(operands, is_plain) || has_running_rules(*op.def))
    return handlers::run_operation;
  if (sources == 1) return compute_plainly<1, false>;
  return op.args[2].is_scalar() ? compute_plainly<1, true> : compute_plainly<2, false>;
}

}  // namespace tilepipe
