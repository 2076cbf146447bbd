#include "ir/geometry.h"

#include <algorithm>

#include "support/integers.h"

namespace tilepipe {
namespace {

// Of an NZ tile, in rows.
int64_t nz_pitch(const TileType& type, int64_t rows, int64_t packed_rows) {
  const int64_t whole = type.space == Space::Vec ? rows : round_up(rows, kFractalRows);
  // Transfers into and out of L1 always step by the tile's own shape.
  if (type.compact == Compact::Off || type.space == Space::Mat) return whole;
  const int64_t packed = round_up(packed_rows, kFractalRows);
  return type.compact == Compact::RowPlusOne
             ? std::min(packed, std::max(round_up(rows - 1, kFractalRows), packed_rows)) + 1
             : std::min(packed, whole);
}

// ND, NZ or ZZ.
Matrix by_rows(const TileType& type, Layout layout, Shape2 shape, Shape2 packed) {
  if (!type.is_fractal()) return Matrix::dense(nullptr, type.dtype, shape.rows, shape.cols);
  const int64_t width =
      type.space == Space::Acc ? kFractalRows : int64_t{type.fractal} * 8 / kFractalRows / bits_of(type.dtype);
  if (layout == Layout::NZ) return nz_matrix(type.dtype, shape, width, nz_pitch(type, shape.rows, packed.rows));
  const int64_t cols = type.compact == Compact::Off || type.space == Space::Mat ? shape.cols : packed.cols;
  Matrix matrix = nz_matrix(type.dtype, shape, width, kFractalRows);
  matrix.row = Axis::blocked(kFractalRows, width, kFractalRows * round_up(cols, width));
  return matrix;
}

}  // namespace

Matrix nz_matrix(DType dtype, Shape2 shape, int64_t width, int64_t pitch) {
  return {.rows = shape.rows,
          .cols = shape.cols,
          .row = {width},
          .col = Axis::blocked(width, 1, pitch * width),
          .dtype = dtype};
}

Matrix tile_geometry(const TileType& type, Shape2 packed) {
  auto by_columns = [&](Layout mirror) {
    return by_rows(type, mirror, type.shape.transposed(), packed.transposed()).transposed();
  };
  switch (type.layout) {
    case Layout::DN: return by_columns(Layout::ND);
    case Layout::ZN: return by_columns(Layout::NZ);
    case Layout::NN: return by_columns(Layout::ZZ);
    default: return by_rows(type, type.layout, type.shape, packed);
  }
}

int64_t tile_extent(const TileType& type) {
  return bytes_of(type.dtype, tile_geometry(type, type.shape).index(type.shape.rows - 1, type.shape.cols - 1) + 1);
}

std::string default_compact_text(const Declaration& tile) {
  return cat("the tile at ", line_text(tile.location),
             " has today's default compact=1, where August's was 0: declare it with compact=0 if its pitch is to be "
             "that of its whole shape; ",
             kOlderDialect);
}

bool share_bytes(const Declaration& a, const Declaration& b) {
  return a.type.kind == Kind::Tile && b.type.kind == Kind::Tile && a.type.tile.space == b.type.tile.space &&
         a.address < b.end && b.address < a.end;
}

}  // namespace tilepipe
