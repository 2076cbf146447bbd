// The matrix product with MX scales.
//
// Within a group of 32, each product is cut to the 24 bits of the largest. So each element of the result needs the
// exponent of that largest product first, unless the operands are so narrow that nothing can be cut.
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
  const F32 nearest = __builtin_convertvector(whole, F32);
  const I32 back = __builtin_convertvector(nearest, I32);
  return as<F32>(as<I32>(nearest) + (whole < 0 ? back < whole : back > whole));
}

// The signed 24-bit significand, less the `dropped` lowest bits. Zero for a subnormal.
inline I32 significand(F32 x, I32 dropped) {
  const I32 whole = (as<I32>(x) & ((1 << kFractionBits) - 1)) | 1 << kFractionBits;
  const I32 kept = (dropped > kFractionBits) | (exponent_of(x) == 0) ? I32{} : whole >> (dropped & 31);
  return as<I32>(x) < 0 ? -kept : kept;
}

// sum + term * 2^shift, within the 24 bits of the larger.
inline F32 add_truncating(F32 sum, F32 term, I32 shift) {
  const I32 term_exponent = term == 0 ? I32{} : exponent_of(term) + shift;
  const I32 top = larger(exponent_of(sum), term_exponent);
  const F32 total = truncated(significand(sum, top - exponent_of(sum)) + significand(term, top - term_exponent));
  const I32 exponent = exponent_of(total) + top - kExponentBias - kFractionBits;
  I32 magnitude = (as<I32>(total) & ((1 << kFractionBits) - 1)) | (exponent & kTopExponent) << kFractionBits;
  magnitude = (exponent <= 0) | (total == 0) ? I32{} : magnitude;
  magnitude = (exponent >= kTopExponent) & (total != 0) ? splat<I32>(kInfinity) : magnitude;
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

// The exponents of the highest and the lowest set bit among some values.
struct BitRange {
  I32 highest = splat<I32>(kExponentBias / 2), lowest = splat<I32>(kTopExponent);

  void take(F32 x) {
    const I32 whole = as<I32>(x) | 1 << kFractionBits;
    const I32 last =
        exponent_of(x) + exponent_of(__builtin_convertvector(whole & -whole, F32)) - kExponentBias - kFractionBits;
    highest = exponent_of(x) == kTopExponent ? splat<I32>(2 * kTopExponent) : larger(highest, exponent_of(x));
    lowest = (x != 0) & (last < lowest) ? last : lowest;
  }
  void spread_over_lanes() {
    for (int i = 0; i < kFloatLanes; ++i) {
      highest = larger(highest, splat<I32>(highest[i]));
      lowest = lowest < lowest[i] ? lowest : splat<I32>(lowest[i]);
    }
  }
  // The exponent of the unit in which they are all integers, and the most bits that those have.
  I32 unit() const { return lowest < highest ? lowest : highest; }
  I32 width() const { return highest - unit() + 1; }
};

// Integers of this many bits can be multiplied in pairs. Products of this many are never cut.
constexpr int kWidestFactor = 15, kWidestProduct = 24;

inline I32 in_units(F32 x, const BitRange& range) {
  const F32 scale = as<F32>((2 * kExponentBias - range.unit()) << kFractionBits);
  return __builtin_convertvector(range.width() <= kWidestFactor ? x * scale : F32{}, I32);
}

// One group of a row of A, and of a panel of B. A width above kWidestProduct means that they have no `pairs`.
struct RowGroup {
  // Each twice, so that a word of them can be broadcast.
  int16_t logs[kScaleGroup][2];
  int16_t pairs[kScaleGroup];
  int32_t unit, width;
};
struct PanelGroup {
  int16_t logs[kScaleGroup][kPanelWidth];
  // The elements of two rows, for each column.
  int16_t pairs[kScaleGroup / 2][kPanelWidth][2];
  int32_t units[kPanelWidth];
  int32_t width;
};
static_assert(sizeof(RowGroup) <= kScaledScratchBytes && sizeof(PanelGroup) <= kPanelWidth * kScaledScratchBytes);

void study_row(RowGroup& group, const float* a, int64_t a_step) {
  auto part = [&](int first) { return load<F32>(a + first / kPanelWidth * a_step + first % kPanelWidth); };
  BitRange range;
  for (int first = 0; first < kScaleGroup; first += kFloatLanes) {
    store(group.logs[first], (as<U32>(log_of(part(first))) & 0xFFFF) * 0x10001);
    range.take(part(first));
  }
  range.spread_over_lanes();
  for (int first = 0; first < kScaleGroup; first += kFloatLanes)
    store(group.pairs + first, low_halves(as<U32>(in_units(part(first), range))));
  group.unit = range.unit()[0];
  group.width = range.width()[0] <= kWidestFactor ? range.width()[0] : kTopExponent;
}

void study_panel(PanelGroup& group, const float* b) {
  group.width = 0;
  for (int lane = 0; lane < kPanelWidth; lane += kFloatLanes) {
    auto row = [&](int64_t i) { return load<F32>(b + i * kPanelWidth + lane); };
    BitRange range;
    for (int i = 0; i < kScaleGroup; ++i) {
      store(&group.logs[i][lane], low_halves(as<U32>(log_of(row(i)))));
      range.take(row(i));
    }
    for (int i = 0; i < kScaleGroup; i += 2)
      store(group.pairs[i / 2][lane], (as<U32>(in_units(row(i), range)) & 0xFFFF) | as<U32>(in_units(row(i + 1), range))
                                                                                        << 16);
    store(group.units + lane, range.unit());
    for (int i = 0; i < kFloatLanes; ++i) group.width = range.width()[i] > group.width ? range.width()[i] : group.width;
  }
  if (group.width > kWidestFactor) group.width = kTopExponent;
}

// In each word, the sum of the products of its halves.
inline I32 multiply_pairs(I32 a, I32 b) {
#ifdef __AVX512F__
  return as<I32>(_mm512_madd_epi16(as<__m512i>(a), as<__m512i>(b)));
#elif defined(__AVX2__)
  return as<I32>(_mm256_madd_epi16(as<__m256i>(a), as<__m256i>(b)));
#elif defined(__SSE2__)
  return as<I32>(_mm_madd_epi16(as<__m128i>(a), as<__m128i>(b)));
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

inline Terms sum_uncut(const RowGroup& left, const PanelGroup& right) {
  Terms terms{.are_finite = true};
#pragma GCC unroll 4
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

inline Terms sum_cut(const int16_t* peaks, const float* a, int64_t a_step, const float* b) {
  Terms terms{.are_finite = true};
  F32 to_units[kVectorsPerPanel];
#pragma GCC unroll 4
  for (int v = 0; v < kVectorsPerPanel; ++v) {
    const I32 peak = as<I32>(zero_extended(load<Halves>(peaks + v * kFloatLanes)) << 16) >> 16;
    terms.are_finite = terms.are_finite && all_true(peak < kUnfinishedLog);
    terms.exponents[v] = (peak >> kLogBits) - kFractionBits;
    to_units[v] = as<F32>(as<U32>(kExponentBias - terms.exponents[v]) << kFractionBits);
  }
  if (!terms.are_finite) return terms;
  for (int64_t panel = 0; panel < kScaleGroup / kPanelWidth; ++panel, a += a_step) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < kPanelWidth; ++i, b += kPanelWidth) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectorsPerPanel; ++v)
        terms.units[v] += __builtin_convertvector(a[i] * load<F32>(b + v * kFloatLanes) * to_units[v], I32);
    }
  }
  return terms;
}

// The same as add_truncating(sum, truncated(units), shift) where all numbers are ordinary. Returns false where not.
inline bool add_ordinarily(F32& sum, I32 units, I32 shift) {
  constexpr int kLowest = 2 * kFractionBits, kHighest = kTopExponent - 2 * kFractionBits;
  const F32 term = truncated(units);
  const I32 top = larger(exponent_of(sum), units == 0 ? I32{} : exponent_of(term) + shift);
  if (!all_true(((top > kLowest) | ((sum == 0) & (units == 0))) & (top < kHighest) & (shift > -kExponentBias) &
                (shift < kExponentBias)))
    return false;
  const I32 unit = larger(top, splat<I32>(kLowest)) - kFractionBits;
  const F32 to_units = as<F32>((2 * kExponentBias - unit) << kFractionBits);
  const F32 scaled = term * as<F32>((shift + kExponentBias) << kFractionBits);
  const I32 total = __builtin_convertvector(sum * to_units, I32) + __builtin_convertvector(scaled * to_units, I32);
  sum = truncated(total) * as<F32>(unit << kFractionBits);
  return true;
}

void multiply_scaled(const MatmulProblem& given, const uint8_t* a_scales, const uint8_t* b_scales, std::byte* scratch) {
  constexpr int kRowsAtOnce = 4;
  const MatmulProblem problem = given;
  const int64_t groups = problem.k / kScaleGroup;
  auto& right = *reinterpret_cast<PanelGroup*>(scratch);
  auto* left = reinterpret_cast<RowGroup*>(scratch + kPanelWidth * kScaledScratchBytes);
  for (int64_t group = 0; group < groups; ++group) {
    const float* a = problem.a + group * (kScaleGroup / kPanelWidth) * problem.a_step;
    for (int64_t row = 0; row < problem.m; ++row) study_row(left[row], a + row * kPanelWidth, problem.a_step);
    for (int64_t col = 0; col < problem.n; col += kPanelWidth) {
      const float* b = problem.b + col / kPanelWidth * problem.b_step + group * kScaleGroup * kPanelWidth;
      study_panel(right, b);
      I32 right_scales[kVectorsPerPanel];
      for (int v = 0; v < kVectorsPerPanel; ++v)
        right_scales[v] = __builtin_convertvector(
            load<Vector<uint8_t, kFloatLanes>>(b_scales + group * problem.n + col + v * kFloatLanes), I32);
      int16_t peaks[kRowsAtOnce][kPanelWidth];
      for (int64_t row = 0, first_peak = -kRowsAtOnce; row < problem.m; ++row) {
        const bool is_cut = left[row].width + right.width > kWidestProduct;
        if (is_cut && row >= first_peak + kRowsAtOnce) {
          first_peak = row;
          if (row + kRowsAtOnce <= problem.m) {
            find_peaks<kRowsAtOnce>(peaks, left + row, right);
          } else {
            for (int64_t r = row; r < problem.m; ++r) find_peaks<1>(peaks + (r - row), left + r, right);
          }
        }
        const float* own = a + row * kPanelWidth;
        const Terms terms =
            is_cut ? sum_cut(peaks[row - first_peak], own, problem.a_step, b) : sum_uncut(left[row], right);
        const int32_t left_scale = a_scales[row * groups + group];
#pragma GCC unroll 4
        for (int v = 0; v < kVectorsPerPanel; ++v) {
          float* to = problem.c + col / kPanelWidth * problem.c_step + row * kPanelWidth + v * kFloatLanes;
          const I32 shift = right_scales[v] + (left_scale - 2 * kExponentBias);
          F32 sum = problem.accumulate || group > 0 ? load<F32>(to) : F32{};
          if (!terms.are_finite || !add_ordinarily(sum, terms.units[v], shift + terms.exponents[v])) [[unlikely]]
            sum = canonical(add_any_group(sum, own, problem.a_step, b + v * kFloatLanes, shift));
          store(to, larger(splat<I32>(left_scale), right_scales[v]) == kTopExponent ? as<F32>(splat<I32>(kMagnitude))
                                                                                    : sum);
        }
      }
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
