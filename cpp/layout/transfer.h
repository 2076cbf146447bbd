// Moves elements between matrices of one shape and any two layouts, on the SIMD kernels.
#pragma once

#include "layout/matrix.h"
#include "numerics/convert.h"
#include "support/aligned_buffer.h"

namespace tilepipe {

// Copies bits, so only the widths of the dtypes must agree. The two may overlap: `src` is read first.
void copy(const Matrix& dst, const Matrix& src);
// The same from another memory, which is probably not in the CPU's caches.
void fetch(const Matrix& dst, const Matrix& src);
// The two may overlap.
void convert(const Matrix& dst, const Matrix& src, ConvertMode mode = {});
void fill(const Matrix& dst, uint64_t bits);

// A row-major matrix in `buffer`, which grows to hold it.
Matrix scratch_matrix(AlignedBuffer& buffer, DType dtype, int64_t rows, int64_t cols);
// Whether the ranges from first to last byte of two matrices meet.
bool may_overlap(const Matrix& a, const Matrix& b);

}  // namespace tilepipe
