#include "layout/transfer.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>

#include "layout/nibbles.h"
#include "layout/paired_runs.h"
#include "simd/dispatch.h"
#include "simd/transfer.h"

namespace tilepipe {
namespace {

using simd::Runs;
using simd::TransferKernels;

// The rows of `src` and the columns of `dst` are made of runs.
void copy_transposing(const Matrix& dst, const Matrix& src) {
  const int64_t size = bytes_of(dst.dtype);
  const auto transpose = simd::kernels<TransferKernels>().transpose[std::countr_zero(static_cast<uint64_t>(size))];
  for (int64_t r = 0, rows = 0; r < dst.rows; r += rows) {
    rows = std::min(dst.row.run(r, dst.rows), src.row.run(r, dst.rows));
    std::byte* to = dst.data + dst.address + (dst.origin + dst.row.offset(r)) * size;
    const std::byte* from = src.data + src.address + (src.origin + src.row.offset(r)) * size;
    for (int64_t c = 0, cols = 0; c < dst.cols; c += cols) {
      cols = std::min(dst.col.run(c, dst.cols), src.col.run(c, dst.cols));
      transpose(to + dst.col.offset(c) * size, dst.col.stride * size, from + src.col.offset(c) * size,
                src.row.stride * size, rows, cols);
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

void copy_disjoint(Matrix dst, Matrix src, bool is_far = false) {
  if (!runs_along_rows(src) || (src.row.stride == 1 && !runs_along_rows(dst))) {
    dst = dst.transposed();
    src = src.transposed();
  }
  if (bits_of(dst.dtype) == 4) {
    const int64_t even = dst.cols / 2 * 2;
    if (Matrix dst_bytes = dst.resized(dst.rows, even), src_bytes = src.resized(dst.rows, even);
        even > 0 && pair_up(dst_bytes) && pair_up(src_bytes)) {
      copy_disjoint(dst_bytes, src_bytes);
      dst = dst.window(0, even, dst.rows, dst.cols - even);
      src = src.window(0, even, dst.rows, dst.cols);
    } else if (runs_along_rows(src) && !runs_along_rows(dst) && dst.row.stride == 1) {
      thread_local std::array<AlignedBuffer, 2> buffers;
      const Matrix flipped = nibble_scratch(buffers[0], dst.cols, dst.rows);
      copy_transposing(flipped.transposed(), unpack_nibbles(src, buffers[1]));
      pack_nibbles(dst.transposed(), flipped);
      return;
    }
  } else if (runs_along_rows(src) && runs_along_rows(dst)) {
    const TransferKernels& kernels = simd::kernels<TransferKernels>();
    const simd::RunKernel kernel = is_far ? kernels.fetch : kernels.copy;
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

void fetch(const Matrix& dst, const Matrix& src) {
  if (!dst.empty()) copy_disjoint(dst, src, true);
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
