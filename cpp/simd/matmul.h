// The matrix product on FP32 operands in panels of 16 columns, which is how L0C holds its result.
#pragma once

#include <cstdint>

namespace tilepipe::simd {

constexpr int64_t kPanelWidth = 16;

// Element (r, c) of a matrix is at [c / 16 * step + r * 16 + c % 16].
struct MatmulProblem {
  float* c;
  const float* a;
  const float* b;
  int64_t c_step, a_step, b_step;
  // n is a multiple of 16.
  int64_t m, n, k;
  bool accumulate;
  // Whether each product is exact in FP32, so that a CPU with no fused multiply-add need not imitate one.
  bool exact_products;
};

struct MatmulKernels {
  // Adds the products to C, or to zero, one at a time in rising k, and rounds each sum once.
  void (*multiply)(const MatmulProblem& problem);
};

}  // namespace tilepipe::simd
