// A two-dimensional view of bytes. It describes every layout of tiles and tensors, so that one copy, one conversion
// and one footprint serve them all.
#pragma once

#include <cstddef>
#include <cstdint>

#include "numerics/dtype.h"

namespace tilepipe {

// Maps an index along one dimension to an offset in elements. Fractal layouts cut a dimension into blocks.
struct Axis {
  int64_t stride = 1;
  int64_t block_stride = 0;
  // A power of two, or 0 where the stride holds throughout.
  int32_t block = 0;
  // Where index 0 lies in its block.
  int32_t first = 0;

  static Axis blocked(int64_t block, int64_t stride, int64_t block_stride) {
    return {stride, block_stride, static_cast<int32_t>(block), 0};
  }
  int64_t offset(int64_t index) const {
    if (block == 0) return index * stride;
    index += first;
    return (index >> __builtin_ctz(block)) * block_stride + (index & (block - 1)) * stride;
  }
  // Moves index 0 to `index`, and returns what that adds to the origin.
  int64_t advance(int64_t index) {
    if (block == 0) return index * stride;
    const int64_t moved = offset(index);
    first = static_cast<int32_t>((first + index) & (block - 1));
    return moved - offset(0);
  }
  // How many indices from `index` on, and below `extent`, lie `stride` apart.
  int64_t run(int64_t index, int64_t extent) const {
    const int64_t to_block_end = block - ((index + first) & (block - 1));
    return block != 0 && to_block_end < extent - index ? to_block_end : extent - index;
  }
};

struct Matrix {
  // The start of the memory. Null until the machine has checked the access.
  std::byte* data = nullptr;
  // Element (r, c) is number origin + row.offset(r) + col.offset(c), counted from byte `address`.
  int64_t address = 0;
  int64_t origin = 0;
  int64_t rows = 0, cols = 0;
  Axis row, col;
  DType dtype = DType::UInt8;
  // Which of a block's memories this is, and the declaration that it is reached through. -1 for scratch.
  int32_t memory = -1;
  int32_t declaration = -1;

  // Row-major scratch.
  static Matrix dense(void* data, DType dtype, int64_t rows, int64_t cols) {
    return {
        .data = static_cast<std::byte*>(data), .rows = rows, .cols = cols, .row = {cols}, .col = {1}, .dtype = dtype};
  }

  bool empty() const { return rows <= 0 || cols <= 0; }
  Matrix window(int64_t first_row, int64_t first_col, int64_t window_rows, int64_t window_cols) const {
    Matrix result = resized(window_rows, window_cols);
    result.origin += result.row.advance(first_row) + result.col.advance(first_col);
    return result;
  }
  // The same corner with another extent.
  Matrix resized(int64_t new_rows, int64_t new_cols) const {
    return {data, address, origin, new_rows, new_cols, row, col, dtype, memory, declaration};
  }
  Matrix transposed() const;
  // Whether each row is one run of adjacent elements, and rows are evenly spaced.
  bool has_plain_rows() const {
    return (cols <= 1 || (col.stride == 1 && col.run(0, cols) == cols)) && row.run(0, rows) == rows;
  }
  // From one row to the next, in bytes.
  int64_t pitch() const { return row.stride * bits_of(dtype) / 8; }

  int64_t index(int64_t r, int64_t c) const { return origin + row.offset(r) + col.offset(c); }
  // The byte that holds the element.
  std::byte* at(int64_t r, int64_t c) const { return data + address + index(r, c) * bits_of(dtype) / 8; }
  // One element's bits, as numerics/convert.h passes them. Of two 4-bit elements, the first has the low half.
  uint64_t get(int64_t r, int64_t c) const;
  void set(int64_t r, int64_t c, uint64_t bits) const;
};

}  // namespace tilepipe
