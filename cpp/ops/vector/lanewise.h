// Computes on matrices whose rows are plain, as the vector unit does. The regular tile operations are made of these.
#pragma once

#include <algorithm>
#include <initializer_list>

#include "layout/matrix.h"
#include "simd/elementwise.h"

namespace tilepipe {

class Exec;

// A single column, row or element, repeated to the extent of `like`.
Matrix broadcast(Matrix source, const Matrix& like);

// The operands as a SIMD kernel takes them. A source that partly overlaps `out` is copied first, so that the result is
// the same at any SIMD width. Valid until the next call on this thread.
simd::Rows rows_of(const Matrix& out, std::initializer_list<Matrix> sources);

// Rows without gaps are one long row, which has one tail only.
inline void join_rows(simd::Rows& problem, size_t sources, int64_t row_bytes) {
  auto continues = [&](const simd::Source& source) { return source.pitch == (source.broadcast ? 0 : row_bytes); };
  if (problem.rows == 1 || problem.dst_pitch != row_bytes ||
      !std::all_of(problem.sources, problem.sources + sources, continues))
    return;
  problem.cols *= problem.rows;
  problem.rows = 1;
}

// out = operation(sources...). Integers wrap or saturate as the control register says.
void compute(Exec& exec, Lanewise operation, const Matrix& out, std::initializer_list<Matrix> sources);

// Combines the rows of `src`, from first to last, into one row. Valid until the next call on this thread.
Matrix fold_rows(Exec& exec, Lanewise operation, const Matrix& src);
// The same for the columns of integers.
Matrix fold_columns(Exec& exec, Lanewise operation, const Matrix& src);

}  // namespace tilepipe
