#include "ops/cube/product.h"

#include <algorithm>

#include "ir/geometry.h"
#include "layout/transfer.h"
#include "simd/dispatch.h"
#include "simd/matmul.h"
#include "support/integers.h"

namespace tilepipe {
namespace {

using simd::kPanelWidth;
using simd::MatmulKernels;
using simd::MatmulProblem;

// This many products of two INT8 values sum exactly in FP32.
constexpr int64_t kExactInt8Terms = 1024;

Matrix panels(AlignedBuffer& buffer, DType dtype, int64_t rows, int64_t cols) {
  Matrix matrix = nz_matrix(dtype, {rows, cols}, kPanelWidth, rows);
  matrix.data = buffer.reserve(bytes_of(dtype, rows * round_up(cols, kPanelWidth)));
  return matrix;
}

// The columns that complete the last panel.
void clear_margin(const Matrix& matrix) {
  if (const int64_t margin = -matrix.cols & (kPanelWidth - 1); margin != 0)
    fill(matrix.window(0, matrix.cols, matrix.rows, margin), 0);
}

float* floats(const Matrix& matrix) { return reinterpret_cast<float*>(matrix.at(0, 0)); }

void widen(const Matrix& wide, const Matrix& source) {
  if (source.col.stride == 1 || source.dtype == DType::FP32) {
    convert(wide, source);
    return;
  }
  // Transposing is cheaper while the elements are narrow.
  thread_local AlignedBuffer buffer;
  const Matrix narrow = panels(buffer, source.dtype, source.rows, source.cols);
  copy(narrow, source);
  convert(wide, narrow);
}

// The values that the cube multiplies, as FP32.
Matrix operand(const Matrix& source, const Control& control, AlignedBuffer& buffer) {
  const Matrix wide = panels(buffer, DType::FP32, source.rows, source.cols);
  widen(wide, source);
  clear_margin(wide);
  if (source.dtype == DType::FP32 && control.hf32) {
    simd::kernels<MatmulKernels>().round_to_hf32(floats(wide), wide.rows * round_up(wide.cols, kPanelWidth),
                                                 control.hf32_rounding == Rounding::NearestAway);
  } else if (source.dtype == DType::FP8E4M3FN && control.has(Control::kMatmulInHf8)) {
    thread_local AlignedBuffer narrow_buffer;
    const Matrix narrow = panels(narrow_buffer, DType::HF8, wide.rows, wide.cols);
    convert(narrow, wide, {Rounding::NearestAway});
    convert(wide, narrow);
  }
  return wide;
}

void multiply_integers(MatmulProblem problem) {
  for (int64_t left = problem.k; left > 0; left -= kExactInt8Terms) {
    problem.k = std::min(left, kExactInt8Terms);
    simd::kernels<MatmulKernels>().multiply(problem);
    if (left <= kExactInt8Terms) break;
    problem.a += kExactInt8Terms / kPanelWidth * problem.a_step;
    problem.b += kExactInt8Terms * kPanelWidth;
    problem.accumulate = true;
  }
}

void multiply_scaled(const MatmulProblem& problem, const Product& product) {
  thread_local std::array<AlignedBuffer, 3> buffers;
  const int64_t groups = problem.k / simd::kScaleGroup;
  const Matrix left = scratch_matrix(buffers[0], DType::FP8E8M0, problem.m, groups);
  const Matrix right = scratch_matrix(buffers[1], DType::FP8E8M0, groups, problem.n);
  fill(right, 0);
  copy(left, product.a_scales);
  copy(right.resized(groups, product.c.cols), product.b_scales);
  simd::kernels<simd::ScaledMatmulKernels>().multiply(
      problem, reinterpret_cast<const uint8_t*>(left.data), reinterpret_cast<const uint8_t*>(right.data),
      buffers[2].reserve((problem.m + problem.n) * simd::kScaledScratchBytes));
}

}  // namespace

void multiply(const Product& product, const Control& control) {
  const Matrix& c = product.c;
  if (c.empty() || product.a.empty()) return;
  thread_local std::array<AlignedBuffer, 3> buffers;
  const Matrix left = operand(product.a, control, buffers[0]);
  const Matrix right = operand(product.b, control, buffers[1]);
  // The kernels work on whole panels, and must not change the columns past the result.
  const bool is_direct = c.cols % kPanelWidth == 0 && c.col.first == 0;
  const Matrix sums = is_direct ? c : panels(buffers[2], c.dtype, c.rows, c.cols);
  if (!is_direct && product.accumulate) {
    clear_margin(sums);
    copy(sums, c);
  }
  // BF16 has the range of FP32, so its products can overflow or lose low bits.
  const MatmulProblem problem{.c = floats(sums),
                              .a = floats(left),
                              .b = floats(right),
                              .c_step = sums.col.block_stride,
                              .a_step = left.col.block_stride,
                              .b_step = right.col.block_stride,
                              .m = c.rows,
                              .n = round_up(c.cols, kPanelWidth),
                              .k = left.cols,
                              .accumulate = product.accumulate,
                              .exact_products = product.a.dtype != DType::FP32 && product.a.dtype != DType::BF16,
                              .integer_sums = c.dtype == DType::Int32};
  if (!product.a_scales.empty()) {
    multiply_scaled(problem, product);
  } else if (problem.integer_sums) {
    multiply_integers(problem);
  } else {
    simd::kernels<MatmulKernels>().multiply(problem);
  }
  if (!is_direct) copy(c, sums);
}

}  // namespace tilepipe
