// The matrix product on FP32 operands in panels of 16 columns, which is how L0C holds its result.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tilepipe::simd {

constexpr int64_t kPanelWidth = 16;
// The elements along k that share an MX scale.
constexpr int64_t kScaleGroup = 32;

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
  // C holds INT32. The sum of this problem's products must be exact in FP32.
  bool integer_sums;
};

// One panel on its way out of L0C.
struct Rescaling {
  float* dst;
  // FP32 or INT32.
  const void* src;
  int64_t rows;
  bool from_integers;
  bool relu;
  // One for each column, or null. With no factors, integers stay integers.
  const float* factors;
  // Added after rounding to an integer. Null leaves out both.
  const float* offsets;
};

struct MatmulKernels {
  // Adds the products to C, or to zero, one at a time in rising k, and rounds each sum once.
  void (*multiply)(const MatmulProblem& problem);
  // To 10 fraction bits. `count` is a multiple of 16.
  void (*round_to_hf32)(float* values, int64_t count, bool ties_away);
  void (*rescale)(const Rescaling& panel);
};

struct ScaledMatmulKernels {
  // For operands of at most four significant bits, with E8M0 scales, m x (k / 32) and (k / 32) x n, by rows. Every
  // addition truncates, as boards are reported to. `scratch` has kScaledScratchBytes for each row of A and column of B.
  void (*multiply)(const MatmulProblem& problem, const uint8_t* a_scales, const uint8_t* b_scales, std::byte* scratch);
};
constexpr int64_t kScaledScratchBytes = 256;

}  // namespace tilepipe::simd
