// Spans and copies against the plainest reading of a matrix: one element at a time.
#include <gtest/gtest.h>

#include <random>
#include <set>

#include "layout/span.h"
#include "layout/transfer.h"

namespace tilepipe {
namespace {

constexpr int64_t kMemoryBytes = 1 << 18;

class Layouts : public testing::Test {
 protected:
  int64_t pick(int64_t low, int64_t high) { return std::uniform_int_distribution<int64_t>(low, high)(random_); }

  DType any_dtype() {
    return std::array{DType::FP4E2M1, DType::UInt8, DType::UInt16, DType::UInt32, DType::UInt64}.at(pick(0, 4));
  }

  // A window, perhaps transposed, of a row-major, NZ or ZZ array. No two of its elements share bits.
  Matrix any_matrix(DType dtype, int64_t rows, int64_t cols) {
    if (pick(0, 1) == 0) return any_upright(dtype, rows, cols);
    return any_upright(dtype, cols, rows).transposed();
  }

  Span any_span() {
    const int64_t length = pick(1, 6);
    return pick(0, 3) == 0 ? Span::range(pick(0, 40), length * 4)
                           : Span{pick(0, 40), length, length + pick(1, 4), pick(2, 8)};
  }

 private:
  Matrix any_upright(DType dtype, int64_t rows, int64_t cols) {
    const int64_t first_row = pick(0, 1) * pick(0, 20);
    const int64_t first_col = pick(0, 1) * pick(0, 20);
    const int64_t width = int64_t{4} << pick(0, 3);
    Matrix whole = Matrix::dense(nullptr, dtype, first_row + rows, first_col + cols + pick(0, 1) * pick(0, 9));
    if (const int64_t kind = pick(0, 2); kind > 0) {
      whole.row = kind == 1 ? Axis{width} : Axis::blocked(16, width, 16 * 96);
      whole.col = Axis::blocked(width, 1, width * (kind == 1 ? whole.rows + pick(0, 1) : 16));
    }
    whole.address = 32 * pick(0, 3);
    return whole.window(first_row, first_col, rows, cols);
  }

  std::mt19937 random_{1};  // NOLINT(bugprone-random-generator-seed): a failure must repeat
};

std::set<int64_t> bytes_in(const std::vector<Span>& spans) {
  std::set<int64_t> bytes;
  for (const Span& span : spans) {
    for (int64_t i = 0; i < span.bytes(); ++i)
      bytes.insert(span.offset + i / span.length * span.stride + i % span.length);
  }
  return bytes;
}

TEST_F(Layouts, SpansCoverExactlyTheBytesOfTheElements) {
  for (int trial = 0; trial < 400; ++trial) {
    const Matrix matrix = any_matrix(any_dtype(), pick(1, 36), pick(1, 36));
    std::set<int64_t> expected;
    for (int64_t r = 0; r < matrix.rows; ++r) {
      for (int64_t c = 0; c < matrix.cols; ++c) {
        const int64_t first = matrix.address + matrix.index(r, c) * bits_of(matrix.dtype) / 8;
        for (int64_t i = 0; i < bytes_of(matrix.dtype); ++i) expected.insert(first + i);
      }
    }
    std::vector<Span> spans;
    append_spans(matrix, spans);
    ASSERT_EQ(bytes_in(spans), expected) << trial;
  }
}

TEST_F(Layouts, OverlapsAreTheBytesThatTwoSpansShare) {
  for (int trial = 0; trial < 20000; ++trial) {
    const Span a = any_span();
    const Span b = any_span();
    std::set<int64_t> expected = bytes_in({a});
    std::erase_if(expected, [other = bytes_in({b})](int64_t byte) { return !other.contains(byte); });
    std::vector<Span> ranges;
    append_overlaps(a, b, ranges);
    ASSERT_EQ(bytes_in(ranges), expected) << trial;
    ASSERT_EQ(first_overlap(a, b).value_or(Span{-1}).offset, expected.empty() ? -1 : *expected.begin()) << trial;
  }
}

TEST_F(Layouts, CopyMovesEachElementAndNothingElseEvenWithinOneMemory) {
  std::vector<std::byte> before(kMemoryBytes);
  for (std::byte& byte : before) byte = static_cast<std::byte>(pick(0, 255));
  for (int trial = 0; trial < 1500; ++trial) {
    Matrix src = any_matrix(any_dtype(), pick(1, 40), pick(1, 40));
    Matrix dst = any_matrix(src.dtype, src.rows, src.cols);
    dst.address += pick(0, 1) * kMemoryBytes / 2;
    std::vector<std::byte> expected = before;
    src.data = before.data();
    dst.data = expected.data();
    for (int64_t r = 0; r < src.rows; ++r) {
      for (int64_t c = 0; c < src.cols; ++c) dst.set(r, c, src.get(r, c));
    }
    std::vector<std::byte> actual = before;
    src.data = dst.data = actual.data();
    copy(dst, src);
    ASSERT_TRUE(actual == expected) << trial;
  }
}

}  // namespace
}  // namespace tilepipe
