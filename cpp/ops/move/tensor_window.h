// The part of a tensor that a load or a store moves.
#pragma once

#include "ir/builder.h"
#include "layout/matrix.h"
#include "machine/exec.h"

namespace tilepipe {

// The positions of these arguments in an operation.
struct WindowParams {
  int tensor, tile, offsets, order;
};

// An operation's variant: what its offsets count along the tile's two axes.
enum class OffsetUnit : uint8_t { Elements, Tiles };

// The tensor's axes that the tile's rows and columns follow. `row` is -1 for a tensor of rank 1.
struct WindowAxes {
  int row, col;
  // With an `order` of three: the axis that runs fastest within the lower of the two. Otherwise -1.
  int merged = -1;
  bool transposes() const { return row > col; }
};

// Whether a load into the tile takes its groups in pairs from the tensor's last axis.
inline bool holds_mx_scales(const TileType& tile) {
  return tile.space == Space::Mat && (tile.layout == Layout::ZZ || tile.layout == Layout::NN);
}

// Whether it is a UB tile of one column, which the device holds as one run of elements.
inline bool is_column(const TileType& tile) {
  return tile.space == Space::Vec && !tile.is_fractal() && tile.shape.cols == 1;
}

WindowAxes axes_of(const Op& op, const WindowParams& params);

// For a load or a store, whose last argument is `l2_cache_mode`.
void note_cache_hint(Call& call);

WindowAxes verify_window(const Call& call, const WindowParams& params);
// Refuses a window that is out of bounds whatever the arguments are.
void verify_window_bounds(const Op& op, const Provenance& provenance, const WindowParams& params);

// The window for the tile's valid shape, not yet accessed. If it passes the tensor's end, that is reported and the
// window is cut there.
// With an `order` of three, it covers only index 0 of the merged axis.
Matrix tensor_window(Exec& exec, const WindowParams& params);

}  // namespace tilepipe
