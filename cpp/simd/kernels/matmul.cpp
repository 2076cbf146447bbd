#include "simd/matmul.h"

#include "simd/kernels/lanes.h"

namespace tilepipe::simd {
namespace {

// The block of C that stays in registers: 24 of 32 with AVX-512, 12 of 16 with AVX2, 16 of 32 with NEON, and 8 of 16
// otherwise.
constexpr int kBlockRows = kIsNeon ? 4 : (kTarget == Target::Baseline ? 2 : 6);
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

  const bool starts_from_c = problem.accumulate && !problem.integer_sums;
  F32 sums[rows][vectors];
#pragma GCC unroll 8
  for (int r = 0; r < rows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v)
      sums[r][v] = starts_from_c ? load<F32>(c + r * kPanelWidth + offset(v, c_step)) : F32{};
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
  auto store_all = [&](auto finish) {
#pragma GCC unroll 8
    for (int r = 0; r < rows; ++r) {
#pragma GCC unroll 4
      for (int v = 0; v < vectors; ++v) {
        float* to = c + r * kPanelWidth + offset(v, c_step);
        store(to, finish(sums[r][v], to));
      }
    }
  };
  if (problem.integer_sums) {
    const U32 kept = splat<U32>(problem.accumulate ? ~0U : 0U);
    store_all([&](F32 sum, const float* old) {
      return as<U32>(__builtin_convertvector(sum, I32)) + (load<U32>(old) & kept);
    });
  } else {
    store_all([](F32 sum, const float* /*old*/) { return canonical(sum); });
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
  // SSE2 has no fused multiply-add.
  if constexpr (kTarget == Target::Baseline && !kIsNeon) {
    if (problem.exact_products) {
      multiply_all<false>(problem);
      return;
    }
  }
  multiply_all<true>(problem);
}

inline I32 larger(I32 a, I32 b) { return a > b ? a : b; }

void round_to_hf32(float* values, int64_t count, bool ties_away) {
  constexpr int kDropped = 13;
  constexpr uint32_t kBelowHalf = (1U << (kDropped - 1)) - 1;
  for (int64_t i = 0; i < count; i += kFloatLanes) {
    const F32 x = load<F32>(values + i);
    const U32 bits = as<U32>(x);
    const U32 tie_goes_up = ties_away ? splat<U32>(1U) : bits >> kDropped & 1;
    store(values + i, x == x ? as<F32>((bits + kBelowHalf + tie_goes_up) >> kDropped << kDropped) : x);
  }
}

void rescale(const Rescaling& given) {
  // Adding this leaves no fraction. Larger values saturate later, however they round.
  constexpr float kRounder = 0x1.8p23F;
  const Rescaling panel = given;
  for (int64_t lane = 0; lane < kPanelWidth; lane += kFloatLanes) {
    const F32 factors = panel.factors != nullptr ? load<F32>(panel.factors + lane) : F32{};
    const F32 offsets = panel.offsets != nullptr ? load<F32>(panel.offsets + lane) : F32{};
    for (int64_t i = lane; i < panel.rows * kPanelWidth; i += kPanelWidth) {
      const I32 bits = load<I32>(static_cast<const int32_t*>(panel.src) + i);
      if (panel.from_integers && panel.factors == nullptr) {
        store(panel.dst + i, panel.relu ? larger(bits, I32{}) : bits);
        continue;
      }
      F32 x = panel.from_integers ? __builtin_convertvector(bits, F32) : as<F32>(bits);
      if (panel.relu) x = x <= 0 ? F32{} : x;
      if (panel.factors != nullptr) x = canonical(x * factors);
      if (panel.offsets != nullptr) x = x + kRounder - kRounder + offsets;
      store(panel.dst + i, x);
    }
  }
}

}  // namespace

template <>
const MatmulKernels& table_for<MatmulKernels, kTarget>() {
  static constexpr MatmulKernels kTable{.multiply = multiply, .round_to_hf32 = round_to_hf32, .rescale = rescale};
  return kTable;
}

}  // namespace tilepipe::simd
