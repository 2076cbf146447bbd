#include "ops/move/plain.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "machine/handlers.h"
#include "machine/shortcuts.h"
#include "ops/move/transfer_rules.h"
#include "simd/dispatch.h"
#include "simd/transfer.h"
#include "support/integers.h"

namespace tilepipe {
namespace {

// A tensor of this size leaves the caches before anything reads it, so fetching its old lines is wasted.
constexpr int64_t kStreamedTensorBytes = 8 << 20;
// Less does not pay for the fence that must follow.
constexpr int64_t kStreamedBytes = 4096;

// A loop mostly steps through a tensor evenly. This asks the CPU for the start of the instruction's next window, so
// that it arrives while the steps in between run.
void prefetch_next(const Instruction* instruction, const std::byte* first, int64_t length, int64_t pitch,
                   int64_t rows) {
  constexpr int64_t kMostBytes = 1024;
  thread_local std::array<uintptr_t, 16> latest;
  const auto now = std::bit_cast<uintptr_t>(first);
  uintptr_t next =
      2 * now - std::exchange(latest[std::bit_cast<uintptr_t>(instruction) / sizeof(Instruction) % latest.size()], now);
  for (int64_t left = kMostBytes; rows > 0 && left > 0; --rows, left -= length, next += pitch) {
    for (int64_t i = 0; i < std::min(length, left); i += simd::kCacheLineBytes)
      __builtin_prefetch(std::bit_cast<const void*>(next + i));
  }
}

// The instruction's leaves are the target, the source, and then the offsets.
template <bool stores, OffsetUnit unit>
const Instruction* transfer(Frame& frame, const Instruction* instruction) {
  constexpr int kTile = stores ? 1 : 0, kTensor = 1 - kTile, kOffsets = 2;
  const Site& site = *instruction->site;
  const TileType& type = site.op->args[kTile].tile();
  const TileValue& tile = frame.tiles[static_cast<int32_t>(frame.slots[instruction->slot[kTile]])];
  const TensorValue& tensor = frame.tensors[frame.slots[instruction->slot[kTensor]]];
  const int64_t width = bits_of(type.dtype) / 8, length = tile.valid.cols * width;
  PlainOperation operation;
  PlainOperation::Part& in_ub = stores ? operation.sources[0] : operation.target;
  PlainOperation::Part& in_tensor = stores ? operation.target : operation.sources[0];
  const int last = tensor.rank - 1;
  // A load writes whole blocks, and the control register can make a store atomic.
  const bool is_exact = stores ? (frame.core->control.bits >> Control::kAtomicType & 7) == 0 : length % kUnitBytes == 0;
  if (!is_exact || !describe_rows(frame, tile, type, tile.valid, in_ub) || in_ub.span.offset % kUnitBytes != 0 ||
      tensor.start.argument < 0 || tensor.steps.rows >= 0 || tensor.stride[last] != 1 ||
      (last == 0 && tile.valid.rows > 1))
    return handlers::run_operation(frame, instruction);

  int64_t origin = 0;
  for (int axis = 0; axis <= last; ++axis) {
    auto first = static_cast<int64_t>(frame.slots[site.slots[kOffsets + axis]]);
    if (unit == OffsetUnit::Tiles && axis >= last - 1)
      first = saturating_mul(first, axis == last ? type.shape.cols : type.shape.rows);
    const int64_t size = axis == last ? tile.valid.cols : (axis == last - 1 ? tile.valid.rows : 1);
    if (first < 0 || first > tensor.shape[axis] - size) return handlers::run_operation(frame, instruction);
    origin = saturating_add(origin, saturating_mul(first, tensor.stride[axis]));
  }
  // No argument is that large, and the sums below might overflow.
  constexpr uint64_t kFar = uint64_t{1} << 40;
  if (static_cast<uint64_t>(origin | tensor.stride[std::max(last - 1, 0)]) >= kFar)
    return handlers::run_operation(frame, instruction);
  const int64_t rows = tile.valid.rows, pitch = rows > 1 ? tensor.stride[last - 1] * width : length;
  const int64_t tile_pitch = type.shape.cols * width;
  in_tensor.span = Span::rows(tensor.start.offset + origin * width, length, pitch, rows);
  in_tensor.memory = argument_memory(tensor.start.argument);
  in_tensor.declaration = tensor.start.argument;
  operation.source_count = 1;
  operation.writes_slice = !stores && tile.is_slice();
  operation.source_step = tile_pitch;
  // The fingerprint of adjacent rows is that of one run, so they must be adjacent in UB too.
  const bool has_fingerprint = !stores || in_tensor.span.count == rows || tile_pitch == length;
  if (pitch < length || !has_fingerprint || !begin_plain(frame, instruction, operation))
    return handlers::run_operation(frame, instruction);
  if constexpr (stores) {
    copy_rows_out(tensor, type.dtype, in_tensor.first_byte(), pitch, in_ub.first_byte(), tile_pitch, length, rows);
  } else {
    simd::kernels<simd::TransferKernels>().fetch(in_ub.first_byte(), in_tensor.first_byte(),
                                                 {length, rows, tile_pitch, pitch, 1, 0, 0});
  }
  if (!stores || length * rows < kStreamedBytes)
    prefetch_next(instruction, in_tensor.first_byte(), length, pitch, rows);
  return end_plain(frame, instruction);
}

}  // namespace

Handler decode_transfer(const Op& op, const WindowParams& params) {
  const TileType& tile = op.args[params.tile].tile();
  const Type& tensor = op.args[params.tensor].type();
  if (tile.space != Space::Vec || tile.layout != Layout::ND || is_column(tile) || bits_of(tile.dtype) < 8 ||
      tensor.layout != Layout::ND || tensor.holds_images || !op.args[params.order].is_none())
    return handlers::run_operation;
  using enum OffsetUnit;
  const bool counts_tiles = static_cast<OffsetUnit>(op.def->variant) == Tiles;
  if (params.tensor == 0) return counts_tiles ? transfer<true, Tiles> : transfer<true, Elements>;
  return counts_tiles ? transfer<false, Tiles> : transfer<false, Elements>;
}

void copy_rows_out(const TensorValue& tensor, DType dtype, std::byte* to, int64_t to_pitch, const std::byte* from,
                   int64_t from_pitch, int64_t length, int64_t rows) {
  bool streams = length * rows >= kStreamedBytes &&
                 (reinterpret_cast<intptr_t>(to) | to_pitch | length) % simd::kCacheLineBytes == 0;
  if (streams) {
    int64_t bytes = bytes_of(dtype);
    for (int axis = 0; axis < tensor.rank; ++axis) bytes = saturating_mul(bytes, tensor.shape[axis]);
    streams = bytes >= kStreamedTensorBytes;
  }
  const simd::TransferKernels& kernels = simd::kernels<simd::TransferKernels>();
  (streams ? kernels.stream : kernels.copy)(to, from, {length, rows, to_pitch, from_pitch, 1, 0, 0});
}

}  // namespace tilepipe
