// The matrix product with MX scales.
//
// Within a group of 32, each product is cut to the 24 bits of the largest. So each element of the result needs the
// exponent of that largest product first. But most values have all their bits among the 12 highest of their row's or
// column's group. Products of those are never cut, and are summed as integers. The other values are stragglers.
#include "simd/kernels/lanes.h"
#include "simd/matmul.h"

namespace tilepipe::simd {
namespace {

constexpr int kFractionBits = 23;
constexpr int kExponentBias = 127;
constexpr int kTopExponent = 255;
constexpr int32_t kMagnitude = 0x7FFFFFFF;
constexpr int32_t kInfinity = kTopExponent << kFractionBits;

inline I32 larger(I32 a, I32 b) { return a > b ? a : b; }
inline I32 exponent_of(F32 x) { return (as<I32>(x) & kMagnitude) >> kFractionBits; }

// Keeps the top 24 bits. For magnitudes below 2^30.
inline F32 truncated(I32 whole) {
  const I32 magnitude = whole < 0 ? -whole : whole;
  // With the 25th bit cleared, the conversion rounds down.
  const F32 kept = __builtin_convertvector(magnitude & ~(magnitude >> (kFractionBits + 1)), F32);
  return as<F32>(as<I32>(kept) | (whole & ~kMagnitude));
}

// The signed 24-bit significand, less the `dropped` lowest bits. Zero for a subnormal.
inline I32 significand(F32 x, I32 dropped) {
  const I32 whole = (as<I32>(x) & ((1 << kFractionBits) - 1)) | 1 << kFractionBits;
  const I32 kept = ((dropped > kFractionBits) | (exponent_of(x) == 0)) ? I32{} : whole >> (dropped & 31);
  return as<I32>(x) < 0 ? -kept : kept;
}

// sum + term * 2^shift, within the 24 bits of the larger.
inline F32 add_truncating(F32 sum, F32 term, I32 shift) {
  const I32 term_exponent = term == 0 ? I32{} : exponent_of(term) + shift;
  const I32 top = larger(exponent_of(sum), term_exponent);
  const F32 total = truncated(significand(sum, top - exponent_of(sum)) + significand(term, top - term_exponent));
  const I32 exponent = exponent_of(total) + top - kExponentBias - kFractionBits;
  I32 magnitude = (as<I32>(total) & ((1 << kFractionBits) - 1)) | (exponent & kTopExponent) << kFractionBits;
  magnitude = ((exponent <= 0) | (total == 0)) ? I32{} : magnitude;
  magnitude = ((exponent >= kTopExponent) & (total != 0)) ? splat<I32>(kInfinity) : magnitude;
  return as<F32>(magnitude | (as<I32>(total) & ~kMagnitude));
}

// Adds one group of products, times 2^shift. `a` is a row in two panels. The quicker ways below give the same.
[[gnu::noinline]] F32 add_any_group(F32 sum, const float* a, int64_t a_step, const float* b, I32 shift) {
  auto for_each_product = [&](auto visit) {
    for (int64_t panel = 0; panel < kScaleGroup / kPanelWidth; ++panel) {
#pragma GCC unroll 16
      for (int64_t i = 0; i < kPanelWidth; ++i)
        visit(a[panel * a_step + i] * load<F32>(b + (panel * kPanelWidth + i) * kPanelWidth));
    }
  };
  I32 peak{};
  F32 plain = exponent_of(sum) == kTopExponent ? sum : F32{};
  for_each_product([&](F32 product) {
    peak = larger(peak, as<I32>(product) & kMagnitude);
    plain += product;
  });
  // Products of 8-bit floats lie far above this exponent, unless they are zero.
  const I32 top = larger(peak >> kFractionBits, splat<I32>(kExponentBias / 2));
  const F32 to_units = as<F32>((2 * kExponentBias + kFractionBits - top) << kFractionBits);
  const I32 is_finite = exponent_of(plain) != kTopExponent;
  I32 units{};
  for_each_product([&](F32 product) { units += __builtin_convertvector(is_finite ? product * to_units : F32{}, I32); });
  return is_finite ? add_truncating(sum, truncated(units), shift + top - kExponentBias - kFractionBits) : plain;
}

constexpr int kVectorsPerPanel = kPanelWidth / kFloatLanes;
// A vector has one for each column of a panel, or more.
using Logs = Vector<int16_t, (kVectorBytes < 32 ? kVectorBytes : 32) / 2>;
constexpr int kLogsPerPanel = kPanelWidth / kLanesOf<Logs>;

// Logarithms count sixteenths of a bit. These stand for zero, and for what is not finite. A sum of at least
// kUnfinishedLog has one of the latter in it.
constexpr int kLogBits = 4;
constexpr int32_t kLogOfZero = -8000, kLogOfInfinity = 12000, kUnfinishedLog = 2000;

// The sum of two of these has the exponent of the product as its whole part.
inline I32 log_of(F32 x) {
  constexpr uint32_t kSixteenths = 0xEDB97520;
  const I32 exponent = exponent_of(x);
  const I32 fraction = as<I32>(splat<U32>(kSixteenths) >> (as<U32>(x) >> (kFractionBits - 5) & 28) & 15);
  const I32 log = (exponent - kExponentBias) * (1 << kLogBits) + fraction;
  return exponent == 0 ? splat<I32>(kLogOfZero) : (exponent == kTopExponent ? splat<I32>(kLogOfInfinity) : log);
}

// The values of a group are counted in a unit that leaves the largest this many bits. No product of two is then cut.
constexpr int kWindowBits = 12;
// With more stragglers it is quicker to cut all products.
constexpr int kMostStragglers = 12;
constexpr uint32_t kAllStraggle = ~0U;

// The biased exponent of the unit, for values whose highest one is `top`.
inline I32 unit_below(I32 top) { return larger(top, splat<I32>(kExponentBias - 32)) - (kWindowBits - 1); }

struct Counted {
  I32 units, is_whole;
};
inline Counted count_units(F32 x, I32 unit) {
  const F32 scaled = exponent_of(x) == kTopExponent ? F32{} : x * as<F32>((2 * kExponentBias - unit) << kFractionBits);
  const I32 units = __builtin_convertvector(scaled, I32);
  return {units, __builtin_convertvector(units, F32) == scaled};
}

// One group of a row of A, and of a panel of B. `stragglers` has a bit for each k at which a value is not whole units,
// and `pairs` has zeros there.
struct RowGroup {
  // Each twice, so that a word of them can be broadcast.
  int16_t logs[kScaleGroup][2];
  int16_t pairs[kScaleGroup];
  int32_t unit;
  uint32_t stragglers;
};
struct PanelGroup {
  int16_t logs[kScaleGroup][kPanelWidth];
  // The elements of two rows, for each column.
  int16_t pairs[kScaleGroup / 2][kPanelWidth][2];
  int32_t units[kPanelWidth];
  uint32_t stragglers;
};
static_assert(sizeof(RowGroup) <= kScaledScratchBytes && sizeof(PanelGroup) <= kPanelWidth * kScaledScratchBytes);

void study_row(RowGroup& group, const float* a, int64_t a_step) {
  auto part = [&](int first) { return load<F32>(a + first / kPanelWidth * a_step + first % kPanelWidth); };
  I32 tops{};
  for (int first = 0; first < kScaleGroup; first += kFloatLanes) {
    store(group.logs[first], (as<U32>(log_of(part(first))) & 0xFFFF) * 0x10001);
    tops = larger(tops, exponent_of(part(first)));
  }
  const I32 top = fold_lanes(tops, larger);
  group.unit = unit_below(top)[0];
  group.stragglers = top[0] == kTopExponent ? kAllStraggle : 0;
  for (int first = 0; first < kScaleGroup; first += kFloatLanes) {
    const auto [units, is_whole] = count_units(part(first), unit_below(top));
    store(group.pairs + first, low_halves(as<U32>(units & is_whole)));
    group.stragglers |= true_lanes(~is_whole) << first;
  }
}

void study_panel(PanelGroup& group, const float* b) {
  group.stragglers = 0;
  for (int lane = 0; lane < kPanelWidth; lane += kFloatLanes) {
    auto row = [&](int64_t i) { return load<F32>(b + i * kPanelWidth + lane); };
    I32 top{};
    for (int i = 0; i < kScaleGroup; ++i) {
      store(&group.logs[i][lane], low_halves(as<U32>(log_of(row(i)))));
      top = larger(top, exponent_of(row(i)));
    }
    if (!all_true(top != kTopExponent)) group.stragglers = kAllStraggle;
    auto units_in = [&](int i) {
      const auto [units, is_whole] = count_units(row(i), unit_below(top));
      group.stragglers |= (all_true(is_whole) ? 0U : 1U) << i;
      return as<U32>(units);
    };
    for (int i = 0; i < kScaleGroup; i += 2)
      store(group.pairs[i / 2][lane], (units_in(i) & 0xFFFF) | units_in(i + 1) << 16);
    store(group.units + lane, unit_below(top));
  }
  for (uint32_t left = group.stragglers; left != 0; left &= left - 1) {
    const int i = __builtin_ctz(left);
    for (int16_t* pair : group.pairs[i / 2]) pair[i % 2] = 0;
  }
}

// In each word, the sum of the products of its halves.
inline I32 multiply_pairs(I32 a, I32 b) {
#ifdef __AVX512F__
  return as<I32>(_mm512_madd_epi16(as<__m512i>(a), as<__m512i>(b)));
#elif defined(__AVX2__)
  return as<I32>(_mm256_madd_epi16(as<__m256i>(a), as<__m256i>(b)));
#elif defined(__SSE2__)
  return as<I32>(_mm_madd_epi16(as<__m128i>(a), as<__m128i>(b)));
#elif defined(__aarch64__)
  const auto x = as<int16x8_t>(a), y = as<int16x8_t>(b);
  return vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
#else
  auto low = [](I32 x) { return as<I32>(as<U32>(x) << 16) >> 16; };
  return low(a) * low(b) + (a >> 16) * (b >> 16);
#endif
}

// The sums of a group's products for one row of a panel, as units times 2^exponent.
struct Terms {
  I32 units[kVectorsPerPanel], exponents[kVectorsPerPanel];
  bool are_finite;
};

// Of the products without stragglers.
inline Terms sum_uncut(const RowGroup& left, const PanelGroup& right) {
  Terms terms{.are_finite = true};
#pragma GCC unroll 8
  for (int i = 0; i < kScaleGroup / 2; ++i) {
    const I32 pair = splat<I32>(load<int32_t>(left.pairs + 2 * i));
#pragma GCC unroll 4
    for (int v = 0; v < kVectorsPerPanel; ++v)
      terms.units[v] += multiply_pairs(pair, load<I32>(right.pairs[i][v * kFloatLanes]));
  }
#pragma GCC unroll 4
  for (int v = 0; v < kVectorsPerPanel; ++v)
    terms.exponents[v] = load<I32>(right.units + v * kFloatLanes) + (left.unit - 2 * kExponentBias);
  return terms;
}

// The logarithms of the largest products, for that many rows.
template <int rows>
inline void find_peaks(int16_t (*peaks)[kPanelWidth], const RowGroup* left, const PanelGroup& right) {
  for (int part = 0; part < kLogsPerPanel; ++part) {
    Logs best[rows];
#pragma GCC unroll 4
    for (Logs& each : best) each = splat<Logs>(int16_t{-(kExponentBias / 2) * (1 << kLogBits)});
#pragma GCC unroll 4
    for (int i = 0; i < kScaleGroup; ++i) {
      const auto logs = load<Logs>(&right.logs[i][part * kLanesOf<Logs>]);
#pragma GCC unroll 4
      for (int r = 0; r < rows; ++r) {
        const Logs sum = logs + as<Logs>(splat<Vector<int32_t, kLanesOf<Logs> / 2>>(load<int32_t>(left[r].logs[i])));
        best[r] = sum > best[r] ? sum : best[r];
      }
    }
#pragma GCC unroll 4
    for (int r = 0; r < rows; ++r) store(&peaks[r][part * kLanesOf<Logs>], best[r]);
  }
}

// Of all products. `a` is a row in two panels.
inline Terms sum_cut(const RowGroup& left, const PanelGroup& right, const int16_t* peaks, const float* a,
                     int64_t a_step, const float* b) {
  uint32_t stragglers = left.stragglers | right.stragglers;
  const bool cuts_all = __builtin_popcount(stragglers) > kMostStragglers;
  Terms terms = cuts_all ? Terms{.are_finite = true} : sum_uncut(left, right);
  F32 to_units[kVectorsPerPanel];
#pragma GCC unroll 4
  for (int v = 0; v < kVectorsPerPanel; ++v) {
    const I32 peak = as<I32>(zero_extended(load<Halves>(peaks + v * kFloatLanes)) << 16) >> 16;
    if (cuts_all) terms.are_finite = terms.are_finite && all_true(peak < kUnfinishedLog);
    const I32 exponent = (peak >> kLogBits) - kFractionBits;
    // This unit is finer by more than 23 bits only if the uncut products are all zero.
    terms.units[v] = as<I32>(as<U32>(terms.units[v]) << as<U32>((terms.exponents[v] - exponent) & 31));
    terms.exponents[v] = exponent;
    to_units[v] = as<F32>(as<U32>(kExponentBias - exponent) << kFractionBits);
  }
  auto add_products = [&](float factor, const float* row) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectorsPerPanel; ++v)
      terms.units[v] += __builtin_convertvector(factor * load<F32>(row + v * kFloatLanes) * to_units[v], I32);
  };
  if (!cuts_all) {
    for (; stragglers != 0; stragglers &= stragglers - 1) {
      const int64_t i = __builtin_ctz(stragglers);
      add_products(a[i / kPanelWidth * a_step + i % kPanelWidth], b + i * kPanelWidth);
    }
    return terms;
  }
  for (int64_t panel = 0; terms.are_finite && panel < kScaleGroup / kPanelWidth; ++panel, a += a_step) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < kPanelWidth; ++i, b += kPanelWidth) add_products(a[i], b);
  }
  return terms;
}

// The same as add_truncating(sum, truncated(units), shift), in the lanes whose numbers are ordinary. Sets the others in
// `unusual`.
inline F32 add_ordinarily(F32 sum, I32 units, I32 shift, I32& unusual) {
  constexpr int32_t kFarthestShift = 90, kLowest = 24 << kFractionBits, kHighest = 250 << kFractionBits;
  auto power_of_two = [](I32 exponent) { return as<F32>(as<U32>(exponent + kExponentBias) << kFractionBits); };
  shift = units == 0 ? I32{} : shift;
  const F32 term = truncated(units) * power_of_two(shift);
  const I32 top = larger(as<I32>(sum) & kInfinity, as<I32>(term) & kInfinity);
  const I32 lost = ((shift < 0 ? -shift : shift) > kFarthestShift) | (top > kHighest) | ((top < kLowest) & (top > 0));
  unusual |= lost;
  const U32 unit = as<U32>(larger(top, splat<I32>(kLowest))) - (kFractionBits << kFractionBits);
  const F32 to_units = as<F32>((2U * kExponentBias << kFractionBits) - unit);
  const auto total =
      as<U32>(__builtin_convertvector(sum * to_units, I32)) + as<U32>(__builtin_convertvector(term * to_units, I32));
  return truncated(as<I32>(total) & ~lost) * as<F32>(unit);
}

// Adds one group of products to one panel of C.
void add_panel(MatmulProblem problem, const RowGroup* left, const PanelGroup& right, const uint8_t* a_scales,
               int64_t a_scales_step, const uint8_t* b_scales) {
  constexpr int kRowsAtOnce = 4;
  I32 right_scales[kVectorsPerPanel];
  bool has_nan_scale = false;
  for (int v = 0; v < kVectorsPerPanel; ++v) {
    right_scales[v] = __builtin_convertvector(load<Vector<uint8_t, kFloatLanes>>(b_scales + v * kFloatLanes), I32);
    has_nan_scale = has_nan_scale || !all_true(right_scales[v] != kTopExponent);
  }
  int16_t peaks[kRowsAtOnce][kPanelWidth];
  const int64_t rows_in_fours = right.stragglers != 0 ? problem.m / kRowsAtOnce * kRowsAtOnce : 0;
  for (int64_t row = 0; row < problem.m; ++row) {
    const bool is_cut = (left[row].stragglers | right.stragglers) != 0;
    int16_t (*own_peaks)[kPanelWidth] = peaks + row % kRowsAtOnce;
    if (row < rows_in_fours) {
      if (row % kRowsAtOnce == 0) find_peaks<kRowsAtOnce>(own_peaks, left + row, right);
    } else if (is_cut) {
      find_peaks<1>(own_peaks, left + row, right);
    }
    const float* a = problem.a + row * kPanelWidth;
    const Terms terms =
        is_cut ? sum_cut(left[row], right, *own_peaks, a, problem.a_step, problem.b) : sum_uncut(left[row], right);
    const int32_t left_scale = a_scales[row * a_scales_step];
    float* c = problem.c + row * kPanelWidth;
    auto old_sums = [&](int v) { return problem.accumulate ? load<F32>(c + v * kFloatLanes) : F32{}; };
    auto shift = [&](int v) { return right_scales[v] + (left_scale - 2 * kExponentBias); };
    F32 sums[kVectorsPerPanel];
    I32 unusual{};
#pragma GCC unroll 4
    for (int v = 0; v < kVectorsPerPanel; ++v)
      sums[v] = add_ordinarily(old_sums(v), terms.units[v], shift(v) + terms.exponents[v], unusual);
    if (true_lanes(unusual) == 0 && terms.are_finite && !has_nan_scale && left_scale != kTopExponent) [[likely]] {
#pragma GCC unroll 4
      for (int v = 0; v < kVectorsPerPanel; ++v) store(c + v * kFloatLanes, sums[v]);
      continue;
    }
    for (int v = 0; v < kVectorsPerPanel; ++v) {
      const F32 sum = canonical(add_any_group(old_sums(v), a, problem.a_step, problem.b + v * kFloatLanes, shift(v)));
      const I32 is_nan = larger(splat<I32>(left_scale), right_scales[v]) == kTopExponent;
      store(c + v * kFloatLanes, is_nan ? splat<I32>(kMagnitude) : as<I32>(sum));
    }
  }
}

void multiply_scaled(const MatmulProblem& problem, const uint8_t* a_scales, const uint8_t* b_scales,
                     std::byte* scratch) {
  const int64_t groups = problem.k / kScaleGroup;
  auto& right = *reinterpret_cast<PanelGroup*>(scratch);
  auto* left = reinterpret_cast<RowGroup*>(scratch + kPanelWidth * kScaledScratchBytes);
  for (int64_t group = 0; group < groups; ++group) {
    MatmulProblem part = problem;
    part.accumulate = problem.accumulate || group > 0;
    part.a += group * (kScaleGroup / kPanelWidth) * problem.a_step;
    for (int64_t row = 0; row < problem.m; ++row) study_row(left[row], part.a + row * kPanelWidth, problem.a_step);
    for (int64_t panel = 0; panel < problem.n / kPanelWidth; ++panel) {
      part.b = problem.b + panel * problem.b_step + group * kScaleGroup * kPanelWidth;
      part.c = problem.c + panel * problem.c_step;
      study_panel(right, part.b);
      add_panel(part, left, right, a_scales + group, groups, b_scales + group * problem.n + panel * kPanelWidth);
    }
  }
}

}  // namespace

template <>
const ScaledMatmulKernels& table_for<ScaledMatmulKernels, kTarget>() {
  static constexpr ScaledMatmulKernels kTable{.multiply = multiply_scaled};
  return kTable;
}

}  // namespace tilepipe::simd
