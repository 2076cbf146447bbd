// Constraints that several transfers share.
#pragma once

#include "ir/builder.h"

namespace tilepipe {

// The layout that the same bytes have when rows and columns change places.
constexpr Layout transposed(Layout layout) { return static_cast<Layout>(static_cast<int>(layout) ^ 1); }

inline void require_same_width(const Call& call, int first, int second) {
  if (bits_of(call[first].dtype()) == bits_of(call[second].dtype())) return;
  call.fail("dtype-mismatch", cat("copies bits and needs dtypes of one width, but ", call.name(first), " is ",
                                  call[first].dtype(), " and ", call.name(second), " is ", call[second].dtype()));
}

// Each row of an ND tile, or column of a DN tile, starts on a 32-byte boundary.
inline void require_whole_units(const Call& call, int index) {
  const TileType& tile = call.tile(index);
  if (tile.is_fractal() || tile.shape.rows == 1 || tile.shape.cols == 1) return;
  const bool by_rows = tile.layout == Layout::ND;
  const int64_t bytes = bytes_of(tile.dtype, by_rows ? tile.shape.cols : tile.shape.rows);
  if (bytes % kUnitBytes == 0) return;
  call.fail("misaligned",
            cat("needs each ", by_rows ? "row" : "column", " of ", call.name(index), " to be a multiple of ",
                kUnitBytes, " bytes, not ", bytes),
            "round the shape up, and give the real extent as the valid shape");
}

}  // namespace tilepipe
