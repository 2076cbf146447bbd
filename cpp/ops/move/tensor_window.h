// The part of a tensor that a load or a store moves.
#pragma once

#include "ir/builder.h"
#include "layout/matrix.h"
#include "machine/exec.h"

namespace tilepipe {

// Where an operation has these arguments.
struct WindowParams {
  int tensor, tile, offsets, order;
};

// An operation's variant: what its offsets count along the tile's two axes.
enum class OffsetUnit : uint8_t { Elements, Tiles };

// The tensor's axes that the tile's rows and columns follow. `row` is -1 for a tensor of rank 1.
struct WindowAxes {
  int row, col;
  bool transposes() const { return row > col; }
};

WindowAxes verify_window(const Call& call, const WindowParams& params);
// Refuses a window that is out of bounds whatever the arguments are.
void verify_window_bounds(const Op& op, const Provenance& provenance, const WindowParams& params);

// The window for the tile's valid shape, not yet accessed. If it passes the tensor's end, that is reported and the
// window is cut there.
Matrix tensor_window(Exec& exec, const WindowParams& params);

}  // namespace tilepipe
