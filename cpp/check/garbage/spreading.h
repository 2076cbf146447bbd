// How marks pass from a source of a tile operation to its result, for each Flow.
#pragma once

#include "check/garbage/marks.h"

namespace tilepipe {

// Adds the marks of one source, which lies in `space`. A copy with two results gives the first the start of its source,
// and the second its end; `part` is then 0 or 1.
void spread(Marks& result, Flow flow, const Marks& source, Space space, std::optional<int> part = {});

// Clears the marks of a matmul's factor that meet only zeros in the other factor. Zeros may so pad the inner extent of
// both, if the garbage cannot be a NaN: if it is stale, or an integer.
void drop_zero_products(Marks& marks, const Matrix& other_factor);
// Adds the marks of a factor with only stale data, but not to the rows or columns in which that meets only zeros, as
// under a causal mask.
void spread_stale_factor(Marks& result, const Marks& factor, const Matrix& other_factor);

// Whether a result looks as if a mask has made it 0 or vast, so that it no longer depends on a stale operand.
bool is_masked_out(uint64_t bits, DType dtype);
// Clears the stale marks of such results.
void drop_masked(Marks& marks, const Matrix& result);

}  // namespace tilepipe
