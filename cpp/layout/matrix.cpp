#include "layout/matrix.h"

#include <bit>
#include <cstring>
#include <utility>

#include "numerics/convert.h"

namespace tilepipe {
namespace {

static_assert(std::endian::native == std::endian::little, "the device is little-endian, and bytes are shared with it");

// Moves index 0 of the axis to `index`, and returns what that adds to the origin.
int64_t advance(Axis& axis, int64_t index) {
  const int64_t offset = axis.offset(index);
  if (axis.block != 0) axis.first = static_cast<int32_t>((axis.first + index) & (axis.block - 1));
  return offset - axis.offset(0);
}

}  // namespace

Matrix Matrix::dense(void* data, DType dtype, int64_t rows, int64_t cols) {
  return {.data = static_cast<std::byte*>(data), .rows = rows, .cols = cols, .row = {cols}, .col = {1}, .dtype = dtype};
}

Matrix Matrix::window(int64_t first_row, int64_t first_col, int64_t window_rows, int64_t window_cols) const {
  Matrix result = *this;
  result.origin += advance(result.row, first_row) + advance(result.col, first_col);
  result.rows = window_rows;
  result.cols = window_cols;
  return result;
}

Matrix Matrix::transposed() const {
  Matrix result = *this;
  std::swap(result.rows, result.cols);
  std::swap(result.row, result.col);
  return result;
}

uint64_t Matrix::get(int64_t r, int64_t c) const {
  uint64_t bits = 0;
  std::memcpy(&bits, at(r, c), bytes_of(dtype));
  if (bits_of(dtype) == 4) bits >>= index(r, c) % 2 * 4;
  return extend(bits, dtype);
}

void Matrix::set(int64_t r, int64_t c, uint64_t bits) const {
  std::byte* element = at(r, c);
  if (bits_of(dtype) == 4) {
    const int64_t shift = index(r, c) % 2 * 4;
    bits = (static_cast<uint64_t>(*element) & (0xF0U >> shift)) | (bits & 0xF) << shift;
  }
  std::memcpy(element, &bits, bytes_of(dtype));
}

}  // namespace tilepipe
