#include "ops/cube/product.h"

#include <algorithm>

#include "layout/transfer.h"
#include "machine/geometry.h"
#include "simd/dispatch.h"
#include "simd/matmul.h"
#include "support/integers.h"

namespace tilepipe {
namespace {

using simd::kPanelWidth;

// This many products of two INT8 values sum exactly in FP32.
constexpr int64_t kExactInt8Terms = 1024;

Matrix panels(AlignedBuffer& buffer, DType dtype, int64_t rows, int64_t cols) {
  Matrix matrix = nz_matrix(dtype, {rows, cols}, kPanelWidth, rows);
  matrix.data = buffer.reserve(bytes_of(dtype, rows * round_up(cols, kPanelWidth)));
  return matrix;
}

Matrix widened(const Matrix& source, AlignedBuffer& buffer) {
  const Matrix wide = panels(buffer, DType::FP32, source.rows, source.cols);
  if (source.col.stride == 1 || source.dtype == DType::FP32) {
    convert(wide, source);
    return wide;
  }
  // Transposing is cheaper while the elements are narrow.
  thread_local AlignedBuffer narrow_buffer;
  const Matrix narrow = panels(narrow_buffer, source.dtype, source.rows, source.cols);
  copy(narrow, source);
  convert(wide, narrow);
  return wide;
}

float* floats(const Matrix& matrix) { return reinterpret_cast<float*>(matrix.at(0, 0)); }

void multiply_floats(const Matrix& c, const Matrix& a, const Matrix& b, bool accumulate) {
  thread_local std::array<AlignedBuffer, 3> buffers;
  const Matrix left = widened(a, buffers[0]);
  const Matrix right = widened(b, buffers[1]);
  // The kernel works on whole panels, and must not change the columns past the result.
  const int64_t width = round_up(c.cols, kPanelWidth);
  const bool is_direct = width == c.cols && c.col.first == 0;
  const Matrix sums = is_direct ? c : panels(buffers[2], DType::FP32, c.rows, c.cols);
  if (!is_direct) {
    fill(right.window(0, c.cols, right.rows, width - c.cols), 0);
    fill(sums.window(0, c.cols, sums.rows, width - c.cols), 0);
    if (accumulate) copy(sums, c);
  }
  // BF16 has the range of FP32, so its products can overflow or lose low bits.
  const bool exact_products = a.dtype != DType::FP32 && a.dtype != DType::BF16;
  simd::kernels<simd::MatmulKernels>().multiply({floats(sums), floats(left), floats(right), sums.col.block_stride,
                                                 left.col.block_stride, right.col.block_stride, c.rows, width, a.cols,
                                                 accumulate, exact_products});
  if (!is_direct) copy(c, sums);
}

void multiply_integers(const Matrix& c, const Matrix& a, const Matrix& b, bool accumulate) {
  thread_local AlignedBuffer buffer;
  const Matrix part = panels(buffer, DType::FP32, c.rows, c.cols);
  if (!accumulate) fill(c, 0);
  for (int64_t first = 0; first < a.cols; first += kExactInt8Terms) {
    const int64_t terms = std::min(kExactInt8Terms, a.cols - first);
    multiply_floats(part, a.window(0, first, a.rows, terms), b.window(first, 0, terms, b.cols), false);
    for (int64_t col = 0, run = 0; col < c.cols; col += run) {
      run = std::min(c.col.run(col, c.cols), part.col.run(col, c.cols));
      for (int64_t row = 0; row < c.rows; ++row) {
        auto* sums = reinterpret_cast<uint32_t*>(c.at(row, col));
        const auto* parts = reinterpret_cast<const float*>(part.at(row, col));
        for (int64_t i = 0; i < run; ++i) sums[i] += static_cast<uint32_t>(static_cast<int32_t>(parts[i]));
      }
    }
  }
}

}  // namespace

void multiply(const Matrix& c, const Matrix& a, const Matrix& b, bool accumulate) {
  if (c.empty() || a.empty()) return;
  if (c.dtype == DType::FP32) {
    multiply_floats(c, a, b, accumulate);
  } else {
    multiply_integers(c, a, b, accumulate);
  }
}

}  // namespace tilepipe
