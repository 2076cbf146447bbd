#include "machine/frame.h"

#include <algorithm>

#include "machine/geometry.h"
#include "support/integers.h"

namespace tilepipe {

void TensorValue::make_dense(Layout layout, DType dtype) {
  int64_t step = 1;
  int axis = rank - 1;
  if (layout != Layout::ND && rank >= 2) {
    const int64_t rows = shape[rank - 2];
    const int64_t cols = shape[rank - 1];
    stride[rank - 2] = 1;
    stride[rank - 1] = rows;
    step = layout == Layout::DN ? saturating_mul(rows, cols)
                                : saturating_mul(round_up(rows, kFractalRows), round_up(cols, unit_elements(dtype)));
    axis -= 2;
  }
  for (; axis >= 0; --axis) {
    stride[axis] = step;
    step = saturating_mul(step, shape[axis]);
  }
}

void OwnedFrame::start(const Routine& routine, Core& runner) {
  slots = slot_storage_.reserve<Slot>(static_cast<int64_t>(routine.slots.size()));
  std::ranges::copy(routine.slots, slots);
  tile_storage_.assign(routine.tile_count, {});
  tensor_storage_.assign(routine.tensor_count, {});
  tiles = tile_storage_.data();
  tensors = tensor_storage_.data();
  resume = routine.code.data();
  core = &runner;
}

void OwnedFrame::bind(const Routine::Parameter& parameter, Slot slot, const Values& source) {
  slots[parameter.slot] = slot;
  if (parameter.kind == Kind::Tile) tiles[parameter.descriptor] = source.tiles[slot];
  if (parameter.kind == Kind::Tensor) tensors[parameter.descriptor] = source.tensors[slot];
  if (parameter.kind == Kind::Tile || parameter.kind == Kind::Tensor) slots[parameter.slot] = parameter.descriptor;
}

}  // namespace tilepipe
