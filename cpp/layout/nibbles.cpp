#include "layout/nibbles.h"

#include <cstring>

#include "layout/transfer.h"
#include "support/integers.h"

namespace tilepipe {
namespace {

// Eight elements at a time: 32 bits packed, and 64 unpacked.
constexpr int64_t kGroup = 8;

// The same elements packed, at the start of the same buffer.
Matrix packed_view(Matrix bytes, DType dtype) {
  bytes.dtype = dtype;
  return bytes;
}

int64_t groups_in(const Matrix& bytes) { return bytes.rows * bytes.row.stride / kGroup; }

}  // namespace

Matrix nibble_scratch(AlignedBuffer& buffer, int64_t rows, int64_t cols) {
  return scratch_matrix(buffer, DType::UInt8, rows, round_up(cols, kGroup)).resized(rows, cols);
}

Matrix unpack_nibbles(const Matrix& src, AlignedBuffer& buffer) {
  const Matrix bytes = nibble_scratch(buffer, src.rows, src.cols);
  copy(packed_view(bytes, src.dtype), src);
  // Backwards, as the elements grow in place.
  for (int64_t group = groups_in(bytes) - 1; group >= 0; --group) {
    uint64_t word = 0;
    std::memcpy(&word, bytes.data + group * kGroup / 2, kGroup / 2);
    word = (word | word << 16) & 0x0000FFFF0000FFFF;
    word = (word | word << 8) & 0x00FF00FF00FF00FF;
    word = (word | word << 4) & 0x0F0F0F0F0F0F0F0F;
    std::memcpy(bytes.data + group * kGroup, &word, kGroup);
  }
  return bytes;
}

void pack_nibbles(const Matrix& dst, const Matrix& bytes) {
  for (int64_t group = 0, groups = groups_in(bytes); group < groups; ++group) {
    uint64_t word = 0;
    std::memcpy(&word, bytes.data + group * kGroup, kGroup);
    word &= 0x0F0F0F0F0F0F0F0F;
    word = (word | word >> 4) & 0x00FF00FF00FF00FF;
    word = (word | word >> 8) & 0x0000FFFF0000FFFF;
    word |= word >> 16;
    std::memcpy(bytes.data + group * kGroup / 2, &word, kGroup / 2);
  }
  copy(dst, packed_view(bytes, dst.dtype));
}

}  // namespace tilepipe
