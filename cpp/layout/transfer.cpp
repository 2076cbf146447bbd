#include "layout/transfer.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>

#include "simd/dispatch.h"
#include "simd/transfer.h"

namespace tilepipe {
namespace {

using simd::Runs;
using simd::TransferKernels;

bool runs_along_rows(const Matrix& matrix) { return matrix.col.stride == 1; }

// Calls visit(dst bytes, src bytes, runs) for two matrices whose rows are made of runs.
template <class Visit>
void for_each_runs(const Matrix& dst, const Matrix& src, Visit visit) {
  const int64_t dst_size = bytes_of(dst.dtype);
  const int64_t src_size = bytes_of(src.dtype);
  for (int64_t r = 0, rows = 0; r < dst.rows; r += rows) {
    rows = std::min(dst.row.run(r, dst.rows), src.row.run(r, dst.rows));
    for (int64_t c = 0; c < dst.cols;) {
      const int64_t length = std::min(dst.col.run(c, dst.cols), src.col.run(c, dst.cols));
      auto repeats = [length](const Axis& axis) { return axis.block == 0 || axis.block == length; };
      auto step = [length](const Axis& axis) { return axis.block == 0 ? length : axis.block_stride; };
      const int64_t blocks = repeats(dst.col) && repeats(src.col) ? (dst.cols - c) / length : 1;
      const int64_t dst_step = step(dst.col) * dst_size;
      const int64_t src_step = step(src.col) * src_size;
      Runs runs{length, blocks, dst_step, src_step, rows, dst.pitch(), src.pitch()};
      if (dst.row.stride == length && src.row.stride == length)
        runs = {length * rows, blocks, dst_step, src_step, 1, 0, 0};
      visit(dst.at(r, c), src.at(r, c), runs);
      c += length * blocks;
    }
  }
}

// The rows of `src` and the columns of `dst` are made of runs.
void copy_transposing(const Matrix& dst, const Matrix& src) {
  const int64_t size = bytes_of(dst.dtype);
  const auto transpose = simd::kernels<TransferKernels>().transpose[std::countr_zero(static_cast<uint64_t>(size))];
  for (int64_t r = 0, rows = 0; r < dst.rows; r += rows) {
    rows = std::min(dst.row.run(r, dst.rows), src.row.run(r, dst.rows));
    for (int64_t c = 0, cols = 0; c < dst.cols; c += cols) {
      cols = std::min(dst.col.run(c, dst.cols), src.col.run(c, dst.cols));
      transpose(dst.at(r, c), dst.col.stride * size, src.at(r, c), src.pitch(), rows, cols);
    }
  }
}

// Views pairs of 4-bit elements along the rows as bytes, if every pair fills one.
bool pair_up(Matrix& matrix) {
  Axis& row = matrix.row;
  Axis& col = matrix.col;
  const int64_t all =
      matrix.origin | matrix.cols | row.stride | row.block_stride | col.block_stride | col.first | col.block;
  if (!runs_along_rows(matrix) || all % 2 != 0) return false;
  for (int64_t* count : {&matrix.origin, &matrix.cols, &row.stride, &row.block_stride, &col.block_stride}) *count /= 2;
  col.first /= 2;
  col.block /= 2;
  matrix.dtype = DType::UInt8;
  return true;
}

void copy_disjoint(Matrix dst, Matrix src) {
  if (!runs_along_rows(src) || (src.row.stride == 1 && !runs_along_rows(dst))) {
    dst = dst.transposed();
    src = src.transposed();
  }
  if (bits_of(dst.dtype) == 4) {
    if (Matrix dst_bytes = dst, src_bytes = src; pair_up(dst_bytes) && pair_up(src_bytes)) {
      copy_disjoint(dst_bytes, src_bytes);
      return;
    }
  } else if (runs_along_rows(src) && runs_along_rows(dst)) {
    const simd::RunKernel kernel = simd::kernels<TransferKernels>().copy;
    for_each_runs(dst, src, [&](std::byte* to, const std::byte* from, Runs runs) {
      runs.length *= bytes_of(dst.dtype);
      kernel(to, from, runs);
    });
    return;
  } else if (runs_along_rows(src) && dst.row.stride == 1) {
    copy_transposing(dst, src);
    return;
  }
  for (int64_t r = 0; r < dst.rows; ++r) {
    for (int64_t c = 0; c < dst.cols; ++c) dst.set(r, c, src.get(r, c));
  }
}

simd::RunKernel find_converter(DType from, DType to, ConvertMode mode) {
  const auto& table = simd::kernels<TransferKernels>();
  if (mode.saturates_floats()) return nullptr;
  if (to == DType::FP32 && from == DType::FP16) return table.f16_to_f32;
  if (to == DType::FP32 && from == DType::BF16) return table.bf16_to_f32;
  const bool even = mode.rounding == Rounding::NearestEven;
  if (from != DType::FP32 || (!even && mode.rounding != Rounding::NearestAway)) return nullptr;
  if (to == DType::FP16) return even ? table.f32_to_f16_even : table.f32_to_f16_away;
  if (to == DType::BF16) return even ? table.f32_to_bf16_even : table.f32_to_bf16_away;
  return nullptr;
}

// The FP32 value of each code of an 8-bit type.
const uint32_t* widening_table(DType from) {
  static const auto tables = [] {
    std::array<std::array<uint32_t, 256>, kDTypeCount> all{};
    for (int i = 0; i < kDTypeCount; ++i) {
      const auto dtype = static_cast<DType>(i);
      if (bits_of(dtype) != 8) continue;
      for (int code = 0; code < 256; ++code)
        all[i][code] = static_cast<uint32_t>(convert_bits(code, dtype, DType::FP32));
    }
    return all;
  }();
  return tables[static_cast<int>(from)].data();
}

Matrix staged(const Matrix& src, AlignedBuffer& buffer) {
  const Matrix stage = scratch_matrix(buffer, src.dtype, src.rows, src.cols);
  copy_disjoint(stage, src);
  return stage;
}

}  // namespace

Matrix scratch_matrix(AlignedBuffer& buffer, DType dtype, int64_t rows, int64_t cols) {
  return Matrix::dense(buffer.reserve(bytes_of(dtype, rows * cols)), dtype, rows, cols);
}

bool may_overlap(const Matrix& a, const Matrix& b) {
  auto ends_before = [](const Matrix& first, const Matrix& second) {
    return std::less_equal<>()(first.at(first.rows - 1, first.cols - 1) + bytes_of(first.dtype), second.at(0, 0));
  };
  return !a.empty() && !b.empty() && !ends_before(a, b) && !ends_before(b, a);
}

void copy(const Matrix& dst, const Matrix& src) {
  if (dst.empty()) return;
  thread_local AlignedBuffer buffer;
  copy_disjoint(dst, may_overlap(dst, src) ? staged(src, buffer) : src);
}

void convert(const Matrix& dst, const Matrix& src, ConvertMode mode) {
  if (dst.empty()) return;
  if (dst.dtype == src.dtype) {
    copy(dst, src);
    return;
  }
  if (!runs_along_rows(dst) && dst.row.stride == 1) {
    convert(dst.transposed(), src.transposed(), mode);
    return;
  }
  thread_local AlignedBuffer buffer;
  const Matrix from = may_overlap(dst, src) || !runs_along_rows(src) ? staged(src, buffer) : src;
  if (runs_along_rows(dst)) {
    if (const simd::RunKernel kernel = find_converter(from.dtype, dst.dtype, mode)) {
      for_each_runs(dst, from, kernel);
      return;
    }
    if (bits_of(from.dtype) == 8 && dst.dtype == DType::FP32 && !mode.saturates_floats()) {
      const auto kernel = simd::kernels<TransferKernels>().bytes_to_f32;
      const uint32_t* table = widening_table(from.dtype);
      for_each_runs(dst, from,
                    [&](std::byte* to, const std::byte* bytes, const Runs& runs) { kernel(to, bytes, runs, table); });
      return;
    }
  }
  for (int64_t r = 0; r < dst.rows; ++r) {
    for (int64_t c = 0; c < dst.cols; ++c) dst.set(r, c, convert_bits(from.get(r, c), from.dtype, dst.dtype, mode));
  }
}

void fill(const Matrix& dst, uint64_t bits) {
  if (dst.empty()) return;
  const Matrix target = runs_along_rows(dst) ? dst : dst.transposed();
  thread_local AlignedBuffer buffer;
  Matrix line = scratch_matrix(buffer, target.dtype, 1, target.cols + 1);
  line.set(0, 0, bits);
  line.set(0, 1, bits);
  const int64_t bytes = bytes_of(target.dtype, target.cols);
  for (int64_t done = bytes_of(target.dtype, 2); done < bytes; done *= 2) {
    std::memcpy(line.data + done, line.data, std::min(done, bytes - done));
  }
  line.row.stride = 0;
  copy_disjoint(target, line.resized(target.rows, target.cols));
}

}  // namespace tilepipe
