// Computes on matrices whose rows are plain, as the vector unit does. The regular tile operations are made of these.
#pragma once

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

// out = operation(sources...). Integers wrap or saturate as the control register says.
void compute(Exec& exec, Lanewise operation, const Matrix& out, std::initializer_list<Matrix> sources);

// Combines the rows of `src`, from first to last, into one row. Valid until the next call on this thread.
Matrix fold_rows(Exec& exec, Lanewise operation, const Matrix& src);
// The same for the columns of integers.
Matrix fold_columns(Exec& exec, Lanewise operation, const Matrix& src);

}  // namespace tilepipe
