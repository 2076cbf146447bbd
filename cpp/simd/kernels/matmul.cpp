#include "simd/matmul.h"

#include "simd/kernels/lanes.h"

namespace tilepipe::simd {
namespace {

// The block of C that stays in registers: 24 of 32 with AVX-512, 12 of 16 with AVX2, 8 of 16 otherwise.
constexpr int kBlockRows = kTarget == Target::Baseline ? 2 : 6;
constexpr int kBlockPanels = kTarget == Target::Avx512 ? 4 : 1;
constexpr int kVectorsPerPanel = kPanelWidth / kFloatLanes;

template <int rows, int panels, bool fused>
inline void multiply_block(const MatmulProblem& problem, int64_t row, int64_t panel) {
  constexpr int vectors = panels * kVectorsPerPanel;
  auto offset = [](int vector, int64_t step) {
    return vector / kVectorsPerPanel * step + vector % kVectorsPerPanel * kFloatLanes;
  };
  const int64_t b_step = problem.b_step;
  const int64_t c_step = problem.c_step;
  float* c = problem.c + panel * c_step + row * kPanelWidth;
  const float* b = problem.b + panel * b_step;

  F32 sums[rows][vectors];
#pragma GCC unroll 8
  for (int r = 0; r < rows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v)
      sums[r][v] = problem.accumulate ? load<F32>(c + r * kPanelWidth + offset(v, c_step)) : F32{};
  }
  for (int64_t first = 0; first < problem.k; first += kPanelWidth) {
    const float* a = problem.a + first / kPanelWidth * problem.a_step + row * kPanelWidth;
    const float* end = a + (problem.k - first < kPanelWidth ? problem.k - first : kPanelWidth);
    for (; a != end; ++a, b += kPanelWidth) {
      F32 right[vectors];
#pragma GCC unroll 4
      for (int v = 0; v < vectors; ++v) right[v] = load<F32>(b + offset(v, b_step));
#pragma GCC unroll 8
      for (int r = 0; r < rows; ++r) {
        const F32 left = splat<F32>(a[r * kPanelWidth]);
#pragma GCC unroll 4
        for (int v = 0; v < vectors; ++v) {
          sums[r][v] = fused ? fused_multiply_add(left, right[v], sums[r][v]) : left * right[v] + sums[r][v];
        }
      }
    }
  }
#pragma GCC unroll 8
  for (int r = 0; r < rows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) store(c + r * kPanelWidth + offset(v, c_step), canonical(sums[r][v]));
  }
}

template <int panels, bool fused>
void multiply_panels(const MatmulProblem& problem, int64_t panel) {
  int64_t row = 0;
  for (; row + kBlockRows <= problem.m; row += kBlockRows)
    multiply_block<kBlockRows, panels, fused>(problem, row, panel);
  for (; row + 2 <= problem.m; row += 2) multiply_block<2, panels, fused>(problem, row, panel);
  if (row < problem.m) multiply_block<1, panels, fused>(problem, row, panel);
}

template <bool fused>
void multiply_all(const MatmulProblem& problem) {
  const int64_t panels = problem.n / kPanelWidth;
  int64_t panel = 0;
  for (; panel + kBlockPanels <= panels; panel += kBlockPanels) multiply_panels<kBlockPanels, fused>(problem, panel);
  for (; panel < panels; ++panel) multiply_panels<1, fused>(problem, panel);
}

void multiply(const MatmulProblem& problem) {
  if constexpr (kTarget == Target::Baseline) {
    if (problem.exact_products) {
      multiply_all<false>(problem);
      return;
    }
  }
  multiply_all<true>(problem);
}

}  // namespace

template <>
const MatmulKernels& table_for<MatmulKernels, kTarget>() {
  static constexpr MatmulKernels kTable{.multiply = multiply};
  return kTable;
}

}  // namespace tilepipe::simd
