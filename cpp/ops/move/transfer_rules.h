// Constraints that several transfers share.
#pragma once

#include <algorithm>

#include "ir/builder.h"
#include "machine/exec.h"
#include "support/integers.h"

namespace tilepipe {

// The layout that the same bytes have when rows and columns change places.
constexpr Layout transposed(Layout layout) { return static_cast<Layout>(static_cast<int>(layout) ^ 1); }

// `length` elements from `first` on, lengthened to the end of their last unit, but not past `room`.
constexpr int64_t completed(int64_t length, int64_t first, int64_t unit, int64_t room) {
  return std::max(length, std::min(round_up(first + length, unit), room) - first);
}

inline void require_same_width(const Call& call, int first, int second) {
  if (bits_of(call[first].dtype()) == bits_of(call[second].dtype())) return;
  call.fail(Code::DTypeMismatch, cat("copies bits and needs dtypes of one width, but ", call.name(first), " is ",
                                     call[first].dtype(), " and ", call.name(second), " is ", call[second].dtype()));
}

// Each row of an ND tile, or column of a DN tile, starts on a 32-byte boundary.
inline void require_whole_units(const Call& call, int index) {
  const TileType& tile = call.tile(index);
  if (tile.is_fractal() || tile.shape.rows == 1 || tile.shape.cols == 1) return;
  const bool by_rows = tile.layout == Layout::ND;
  const int64_t bytes = bytes_of(tile.dtype, by_rows ? tile.shape.cols : tile.shape.rows);
  if (bytes % kUnitBytes == 0) return;
  call.fail(Code::Misaligned,
            cat("needs each ", by_rows ? "row" : "column", " of ", call.name(index), " to be a multiple of ",
                kUnitBytes, " bytes, not ", bytes),
            "round the shape up, and give the real extent as the valid shape");
}

inline void refuse_negative_offsets(const Call& call, int offsets) {
  for (const Operand& offset : call[offsets].items()) {
    if (offset.known_integer().value_or(0) < 0)
      call.fail(Code::OutOfBounds, cat("takes no negative offset, and has ", offset.describe()));
  }
}

// Tiles are placed on their memory's boundary, but a slice can start anywhere.
inline void check_start(Exec& exec, int index, const Matrix& tile) {
  const SpaceInfo& info = info_of(exec[index].tile().space);
  const int64_t start = tile.address + tile.index(0, 0) * bits_of(tile.dtype) / 8;
  if (start % info.alignment == 0) return;
  exec.report(Severity::Error, Code::Misaligned,
              cat("`", exec.op().short_name(), "` starts at ", hex(start), " of ", info.hardware_name, ", in ",
                  exec.name(index), ", but needs a multiple of ", info.alignment));
}

}  // namespace tilepipe
