// Division of integers, for which CPUs have no vector instruction. A double holds a 32-bit quotient closely enough.
#pragma once

#include "numerics/lanewise.h"
#include "simd/kernels/lanes.h"

namespace tilepipe::simd {
namespace {

// As many as one vector has doubles.
using HalfI32 = Vector<int32_t, kFloatLanes / 2>;

// Cut toward zero. No divisor may be 0 or -1.
inline HalfI32 quotient_of(HalfI32 a, HalfI32 b) {
#ifdef __AVX512F__
  auto wide = [](HalfI32 x) { return _mm512_maskz_cvtepi32_pd(0xFF, as<__m256i>(x)); };
#elif defined(__AVX2__)
  auto wide = [](HalfI32 x) { return _mm256_cvtepi32_pd(as<__m128i>(x)); };
#elif defined(__aarch64__)
  auto wide = [](HalfI32 x) { return vcvtq_f64_s64(vmovl_s32(x)); };
#else
  auto wide = [](HalfI32 x) { return __builtin_convertvector(x, Vector<double>); };
#endif
  return __builtin_convertvector(wide(a) / wide(b), HalfI32);
}

// As lanewise::divided().
template <Lanewise operation>
inline HalfI32 divide_i32(HalfI32 a, HalfI32 b) {
  using enum Lanewise;
  using Bits = Vector<uint32_t, kFloatLanes / 2>;
  const HalfI32 is_special = (b == 0) | (b == -1);
  const HalfI32 safe = is_special ? splat<HalfI32>(1) : b;
  HalfI32 quotient = quotient_of(a, safe);
  HalfI32 rest = a - quotient * safe;
  if constexpr (operation == FloorDiv || operation == FloorMod) {
    const HalfI32 steps_down = (rest != 0) & ((a ^ safe) < 0);
    quotient += steps_down;
    rest += safe & steps_down;
  }
  if constexpr (operation == CeilDiv) quotient -= (rest != 0) & ((a ^ safe) >= 0);
  if constexpr (operation == Rem || operation == FloorMod) return rest | (b == 0);
  return (is_special ? as<HalfI32>(-as<Bits>(a)) : quotient) | (b == 0);
}

// On a vector of any integers.
template <Lanewise operation, class V>
inline V divide_lanes(V a, V b) {
  using Element = std::remove_cvref_t<decltype(a[0])>;
  if constexpr (sizeof(Element) < 4 || __is_same(Element, int32_t)) {
    using Part = Vector<Element, kFloatLanes / 2>;
    std::byte left[sizeof a], right[sizeof b];
    store(left, a);
    store(right, b);
#pragma GCC unroll 4
    for (size_t offset = 0; offset < sizeof a; offset += sizeof(Part)) {
      const HalfI32 wide = divide_i32<operation>(__builtin_convertvector(load<Part>(left + offset), HalfI32),
                                                 __builtin_convertvector(load<Part>(right + offset), HalfI32));
      store(left + offset, __builtin_convertvector(wide, Part));
    }
    return load<V>(left);
  } else {
    for (int i = 0; i < kLanesOf<V>; ++i)
      a[i] = lanewise::divided<operation, std::make_unsigned_t<Element>>(a[i], b[i]);
    return a;
  }
}

}  // namespace
}  // namespace tilepipe::simd
