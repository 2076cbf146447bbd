// Gives each 4-bit element a byte of its own, so that the kernels for bytes can work on it.
#pragma once

#include "layout/matrix.h"
#include "support/aligned_buffer.h"

namespace tilepipe {

// A matrix of UINT8 in `buffer`, with the pitch that pack_nibbles() needs.
Matrix nibble_scratch(AlignedBuffer& buffer, int64_t rows, int64_t cols);
// Elements must be adjacent along the rows of `src`, at least within each fractal.
Matrix unpack_nibbles(const Matrix& src, AlignedBuffer& buffer);
// The same holds for `dst`. `bytes` comes from nibble_scratch(), and is overwritten.
void pack_nibbles(const Matrix& dst, const Matrix& bytes);

}  // namespace tilepipe
