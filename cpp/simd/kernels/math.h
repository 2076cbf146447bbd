// Elementary functions as the vector unit computes them, with the same bits on every target.
//
// The device's exp, log, sqrt, rsqrt and division have no subnormals: such an input or result counts as a zero of its
// sign. Every NaN result is the canonical one.
#pragma once

#include "numerics/lanewise.h"
#include "simd/kernels/lanes.h"

namespace tilepipe::simd {
namespace {

constexpr float kInfinity = __builtin_inff();
constexpr float kSmallestNormal = 0x1p-126F;
// ln 2 in two parts. The first is short enough for its product with any exponent to be exact.
constexpr float kLn2High = 0x1.62e4p-1F;
constexpr float kLn2Low = 0x1.7f7d1cp-20F;

inline F32 nan_f32() { return as<F32>(splat<U32>(0x7FFFFFFFU)); }

inline F32 abs_f32(F32 x) { return lanewise::on_floats<Lanewise::Abs, U32>(x, x); }

inline F32 flush_subnormal(F32 x) {
  const U32 bits = as<U32>(x);
  return as<F32>((bits & 0x7F800000) == 0 ? bits & 0x80000000 : bits);
}

// The coefficients start at the highest power.
template <class... Floats>
inline F32 polynomial(F32 x, float highest, Floats... lower) {
  F32 sum = splat<F32>(highest);
  ((sum = fused_multiply_add(sum, x, splat<F32>(lower))), ...);
  return sum;
}

// Within 1 ulp.
inline F32 exp_f32(F32 x) {
  // Below it the result would be subnormal.
  constexpr float kLowest = -87.33654F;
  // Adding it rounds to an integer, which lands in the low bits.
  constexpr float kShift = 0x1.8p23F;
#ifdef __AVX512F__
  const __mmask16 nonzero = _mm512_cmp_ps_mask(x, splat<F32>(kLowest), _CMP_GE_OQ);
  const F32 bounded = _mm512_maskz_min_ps(nonzero, x, splat<F32>(89.0F));
#else
  // The lanes that are out of range are replaced at the end, so it does not matter what they compute.
  const F32 bounded = x;
#endif
  const F32 shifted = fused_multiply_add(bounded, splat<F32>(0x1.715476p0F), splat<F32>(kShift));
  const F32 n = shifted - kShift;
  const F32 r = fused_multiply_add(n, splat<F32>(-kLn2Low), fused_multiply_add(n, splat<F32>(-kLn2High), bounded));
  const F32 mantissa = polynomial(r, 0.00138146F, 0.008368716F, 0.04166839F, 0.16666521F, 0.49999994F, 1.0F, 1.0F);
#ifdef __AVX512F__
  const F32 result = _mm512_maskz_scalef_ps(nonzero, mantissa, n);
#else
  const F32 scaled = as<F32>(as<U32>(mantissa) + (as<U32>(shifted) << 23));
  if (all_true(abs_f32(x) <= -kLowest)) [[likely]]
    return scaled;
  const F32 result = x >= kLowest ? (x <= 88.72283F ? scaled : splat<F32>(kInfinity)) : F32{};
#endif
  return x == x ? result : nan_f32();
}

// Within 1 ulp.
inline F32 log_f32(F32 x) {
  // x = 2^n (1 + f), with 1 + f between the square roots of 1/2 and 2.
  constexpr uint32_t kRootOfHalf = 0x3F3504F3;
  const U32 offset = as<U32>(x) - kRootOfHalf;
  const F32 n = __builtin_convertvector(as<I32>(offset) >> 23, F32);
  const F32 f = as<F32>((offset & 0x007FFFFF) + kRootOfHalf) - 1.0F;
  const F32 series = polynomial(f, -0.07623061F, 0.12905502F, -0.13242981F, 0.14181635F, -0.16609056F, 0.20001985F,
                                -0.25001585F, 0.33333325F, -0.49999988F);
  const F32 small = fused_multiply_add(series * f, f, n * kLn2Low);
  F32 result = fused_multiply_add(n, splat<F32>(kLn2High), f + small);
  result = x == kInfinity ? x : result;
  result = x > 0.0F ? result : nan_f32();
  return abs_f32(x) < kSmallestNormal ? splat<F32>(-kInfinity) : result;
}

// IEEE 754's square root, subnormals included.
inline F32 exact_sqrt(F32 x) {
#ifdef __AVX512F__
  return _mm512_maskz_sqrt_ps(0xFFFF, x);
#elif defined(__AVX2__)
  return _mm256_sqrt_ps(x);
#elif defined(__aarch64__)
  return vsqrtq_f32(x);
#else
  for (int i = 0; i < kFloatLanes; ++i) x[i] = __builtin_sqrtf(x[i]);
  return x;
#endif
}

// Correctly rounded.
inline F32 sqrt_f32(F32 x) { return canonical(exact_sqrt(flush_subnormal(x))); }

// Rounds twice, so within 1.5 ulp. A negative subnormal gives NaN, as reported from a board.
inline F32 rsqrt_f32(F32 x) { return x >= 0.0F ? 1.0F / exact_sqrt(flush_subnormal(x)) : nan_f32(); }

// Correctly rounded.
inline F32 divide_f32(F32 a, F32 b) { return canonical(flush_subnormal(flush_subnormal(a) / flush_subnormal(b))); }

// AVX-512 and NEON have one instruction for the order that Max and Min need.
template <Lanewise operation>
inline F32 extreme_f32(F32 a, F32 b) {
#ifdef __AVX512DQ__
  return _mm512_mask_range_ps(nan_f32(), _mm512_cmp_ps_mask(a, b, _CMP_ORD_Q), a, b,
                              operation == Lanewise::Max ? 5 : 4);
#elif defined(__aarch64__)
  return canonical(operation == Lanewise::Max ? vmaxq_f32(a, b) : vminq_f32(a, b));
#else
  return lanewise::on_floats<operation, U32>(a, b);
#endif
}

}  // namespace
}  // namespace tilepipe::simd
