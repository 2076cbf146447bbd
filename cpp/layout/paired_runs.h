// Cuts a pair of matrices into the runs that the SIMD kernels take.
#pragma once

#include <algorithm>

#include "layout/matrix.h"
#include "simd/transfer.h"

namespace tilepipe {

inline bool runs_along_rows(const Matrix& matrix) { return matrix.col.stride == 1; }

// Calls visit(dst bytes, src bytes, runs) for two matrices for which runs_along_rows() holds.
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
      simd::Runs runs{length, blocks, dst_step, src_step, rows, dst.pitch(), src.pitch()};
      if (dst.row.stride == length && src.row.stride == length)
        runs = {length * rows, blocks, dst_step, src_step, 1, 0, 0};
      visit(dst.at(r, c), src.at(r, c), runs);
      c += length * blocks;
    }
  }
}

}  // namespace tilepipe
