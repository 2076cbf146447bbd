// The arithmetic of a matmul.
#pragma once

#include "layout/matrix.h"
#include "target/control.h"

namespace tilepipe {

// `c` is an FP32 or INT32 accumulator in the layout of L0C.
struct Product {
  Matrix c, a, b;
  // Of an MX product: one E8M0 code for each 32 elements along k. Otherwise empty.
  Matrix a_scales, b_scales;
  bool accumulate = false;
};

// c = a * b, or c += a * b. Float products are added one at a time in rising k; the device's order is not published.
void multiply(const Product& product, const Control& control);

}  // namespace tilepipe
