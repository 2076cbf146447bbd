#include "layout/matrix.h"

#include <bit>
#include <cstring>
#include <utility>

#include "numerics/convert.h"

namespace tilepipe {
namespace {

static_assert(std::endian::native == std::endian::little, "the device is little-endian, and bytes are shared with it");

}  // namespace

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
