// The arithmetic of a matmul.
#pragma once

#include "layout/matrix.h"

namespace tilepipe {

// c = a * b, or c += a * b. `c` is an FP32 or INT32 accumulator in the layout of L0C.
// Float products are added one at a time in rising k; the device's order is not published.
void multiply(const Matrix& c, const Matrix& a, const Matrix& b, bool accumulate);

}  // namespace tilepipe
