// Vectors of the current target's width, and what the compiler's vector extensions lack.
//
// Only files in this folder include it. Everything here has internal linkage, and these files instantiate nothing
// from the standard library, so the linker can never hand one target's code to a caller that runs on another.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#ifdef __SSE__
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "simd/dispatch.h"

namespace tilepipe::simd {
namespace {

#ifdef __AVX512F__
constexpr Target kTarget = Target::Avx512;
constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr Target kTarget = Target::Avx2;
constexpr int kVectorBytes = 32;
#else
constexpr Target kTarget = Target::Baseline;
constexpr int kVectorBytes = 16;
#endif

#ifdef __aarch64__
constexpr bool kIsNeon = true;
#else
constexpr bool kIsNeon = false;
#endif

template <class T, int lanes>
struct VectorOf {
  // GCC drops the attribute from an alias declaration in a template.
  typedef T Type __attribute__((vector_size(sizeof(T) * lanes)));  // NOLINT(modernize-use-using)
};
template <class T, int lanes = kVectorBytes / sizeof(T)>
using Vector = typename VectorOf<T, lanes>::Type;

constexpr int kFloatLanes = kVectorBytes / 4;
using F32 = Vector<float>;
using I32 = Vector<int32_t>;
using U32 = Vector<uint32_t>;
// One 16-bit float for each lane of an F32.
using Halves = Vector<uint16_t, kFloatLanes>;

template <class To, class From>
inline To as(From from) {
  return __builtin_bit_cast(To, from);
}

template <class V>
inline V load(const void* from) {
  V vector;
  __builtin_memcpy(&vector, from, sizeof(V));
  return vector;
}

template <class V>
inline void store(void* to, V vector) {
  __builtin_memcpy(to, &vector, sizeof(V));
}

// For the tail of a run: touches only `bytes`, fewer than a vector holds. The other lanes are zero.
template <class V>
inline V load_part(const void* from, int64_t bytes) {
  V vector{};
#ifdef __AVX512F__
  const __m512i wide = _mm512_maskz_loadu_epi8((uint64_t{1} << bytes) - 1, from);
  __builtin_memcpy(&vector, &wide, sizeof(V));
#else
  __builtin_memcpy(&vector, from, bytes);
#endif
  return vector;
}

template <class V>
inline void store_part(void* to, V vector, int64_t bytes) {
#ifdef __AVX512F__
  __m512i wide{};
  __builtin_memcpy(&wide, &vector, sizeof(V));
  _mm512_mask_storeu_epi8(to, (uint64_t{1} << bytes) - 1, wide);
#else
  __builtin_memcpy(to, &vector, bytes);
#endif
}

// Subtracting zero keeps a negative zero, which adding would not.
template <class V, class T>
inline V splat(T value) {
  return value - V{};
}

template <class V>
constexpr int kLanesOf = sizeof(V) / sizeof(V{}[0]);

#ifdef __aarch64__
// Byte i has bit i % 8.
inline uint8x16_t bit_of_each_byte() { return vreinterpretq_u8_u64(vdupq_n_u64(0x8040201008040201)); }
#endif

// Bit i of `lanes` picks lane i.
template <class V>
inline V blend(uint64_t lanes, V if_set, V if_clear) {
  constexpr int kCount = kLanesOf<V>;
#ifdef __AVX512F__
  const auto a = as<__m512i>(if_clear);
  const auto b = as<__m512i>(if_set);
  if constexpr (kCount == 64) return as<V>(_mm512_mask_blend_epi8(lanes, a, b));
  if constexpr (kCount == 32) return as<V>(_mm512_mask_blend_epi16(lanes, a, b));
  if constexpr (kCount == 16) return as<V>(_mm512_mask_blend_epi32(lanes, a, b));
  return as<V>(_mm512_mask_blend_epi64(lanes, a, b));
#else
  if constexpr (kCount == kVectorBytes) {
#ifdef __aarch64__
    const uint8x16_t wanted = vcombine_u8(vdup_n_u8(lanes), vdup_n_u8(lanes >> 8));
    return as<V>(vbslq_u8(vtstq_u8(wanted, bit_of_each_byte()), as<uint8x16_t>(if_set), as<uint8x16_t>(if_clear)));
#else
    for (int i = 0; i < kCount; ++i) if_clear[i] = (lanes >> i & 1) != 0 ? if_set[i] : if_clear[i];
    return if_clear;
#endif
  } else {
    using Bits = decltype(V{} == V{});
    Bits own{};
#pragma GCC unroll 16
    for (int i = 0; i < kCount; ++i) own[i] = 1 << i;
    using Lane = std::remove_reference_t<decltype(+own[0])>;
    const auto wanted = static_cast<std::conditional_t<sizeof(own[0]) == 2, int16_t, Lane> >(lanes);
    return (own & wanted) != 0 ? if_set : if_clear;
  }
#endif
}

// One bit for each lane of a comparison's result.
template <class V>
inline uint64_t true_lanes(V truth) {
  constexpr int kCount = kLanesOf<V>;
#ifdef __AVX512F__
  if constexpr (kCount == 64) return _mm512_movepi8_mask(as<__m512i>(truth));
  if constexpr (kCount == 32) return _mm512_movepi16_mask(as<__m512i>(truth));
  if constexpr (kCount == 16) return _mm512_movepi32_mask(as<__m512i>(truth));
#elif defined(__AVX2__)
  if constexpr (kCount == 8) return _mm256_movemask_ps(as<__m256>(truth));
  if constexpr (kCount == 16) return _pext_u32(_mm256_movemask_epi8(as<__m256i>(truth)), 0x55555555);
  if constexpr (kCount == 32) return static_cast<uint32_t>(_mm256_movemask_epi8(as<__m256i>(truth)));
#elif defined(__SSE__)
  if constexpr (kCount == 4) return _mm_movemask_ps(as<__m128>(truth));
#elif defined(__aarch64__)
  if constexpr (kCount == 4) return vaddvq_u32(as<uint32x4_t>(truth) & uint32x4_t{1, 2, 4, 8});
  if constexpr (kCount == 8) return vaddvq_u16(as<uint16x8_t>(truth) & vmovl_u8(vget_low_u8(bit_of_each_byte())));
  if constexpr (kCount == 16) {
    const uint8x16_t bits = as<uint8x16_t>(truth) & bit_of_each_byte();
    return vaddv_u8(vget_low_u8(bits)) | vaddv_u8(vget_high_u8(bits)) << 8;
  }
#endif
  uint64_t lanes = 0;
  for (int i = 0; i < kCount; ++i) lanes |= static_cast<uint64_t>(truth[i] & 1) << i;
  return lanes;
}

inline bool all_true(I32 truth) { return true_lanes(truth) == (uint64_t{1} << kFloatLanes) - 1; }

// Lane i takes lane i ^ distance.
template <int distance, int... lane, class V>
inline V exchange(V x) {
  if constexpr (sizeof...(lane) < kLanesOf<V>) {
    return exchange<distance, lane..., sizeof...(lane)>(x);
  } else {
    return __builtin_shufflevector(x, x, (lane ^ distance)...);
  }
}

// Combines the two halves, then the halves of those, and so on. Every lane has the result.
template <class V, class Combine, int distance = kLanesOf<V> / 2>
[[gnu::always_inline]] inline V fold_lanes(V x, Combine combine) {
  x = combine(x, exchange<distance>(x));
  if constexpr (distance > 1) return fold_lanes<V, Combine, distance / 2>(x, combine);
  return x;
}

// Rounds once on every target.
inline F32 fused_multiply_add(F32 a, F32 b, F32 c) {
#ifdef __AVX512F__
  return _mm512_fmadd_ps(a, b, c);
#elif defined(__AVX2__)
  return _mm256_fmadd_ps(a, b, c);
#elif defined(__aarch64__)
  return vfmaq_f32(c, a, b);
#else
  for (int i = 0; i < kFloatLanes; ++i) c[i] = __builtin_fmaf(a[i], b[i], c[i]);
  return c;
#endif
}

// The bits of a computed NaN depend on the CPU and on operand order. The device is reported to give 0x7FFFFFFF.
inline F32 canonical(F32 x) { return x == x ? x : as<F32>(splat<U32>(0x7FFFFFFFU)); }

inline F32 widen_f16(Halves halves) {
#ifdef __AVX512F__
  return _mm512_maskz_cvtph_ps(0xFFFF, as<__m256i>(halves));
#elif defined(__AVX2__)
  return _mm256_cvtph_ps(as<__m128i>(halves));
#elif defined(__aarch64__)
  return vcvt_f32_f16(vreinterpret_f16_u16(halves));
#else
  const U32 bits = __builtin_convertvector(halves, U32);
  const U32 magnitude = (bits & 0x7FFF) << 13;
  // The product moves the exponent's bias and normalises subnormals.
  const U32 finite = as<U32>(as<F32>(magnitude) * 0x1p112F);
  return as<F32>((magnitude >= 0x0F800000 ? magnitude | 0x7F800000 : finite) | (bits & 0x8000) << 16);
#endif
}

// Ties to even. A canonical NaN stays canonical.
inline Halves narrow_f16(F32 x) {
#ifdef __AVX512F__
  return as<Halves>(_mm512_maskz_cvtps_ph(0xFFFF, x, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__AVX2__)
  return as<Halves>(_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__aarch64__)
  return vreinterpret_u16_f16(vcvt_f16_f32(x));
#else
  const U32 magnitude = as<U32>(x) & 0x7FFFFFFF;
  // Adding one half leaves a subnormal result, rounded, in the low bits.
  const U32 subnormal = as<U32>(as<F32>(magnitude) + 0.5F) - 0x3F000000;
  const U32 normal = (magnitude - 0x38000000 + 0xFFF + (magnitude >> 13 & 1)) >> 13;
  U32 code = magnitude < 0x38800000 ? subnormal : normal;
  code = magnitude >= 0x47800000 ? splat<U32>(0x7C00U) : code;
  code = magnitude > 0x7F800000 ? splat<U32>(0x7FFFU) : code;
  return __builtin_convertvector(code | (as<U32>(x) >> 16 & 0x8000), Halves);
#endif
}

// GCC's own conversions work on each half of the vector by itself.
inline U32 zero_extended(Halves halves) {
#ifdef __AVX512F__
  return as<U32>(_mm512_maskz_cvtepu16_epi32(0xFFFF, as<__m256i>(halves)));
#elif defined(__AVX2__)
  return as<U32>(_mm256_cvtepu16_epi32(as<__m128i>(halves)));
#elif defined(__aarch64__)
  return vmovl_u16(halves);
#else
  return __builtin_convertvector(halves, U32);
#endif
}

inline Halves low_halves(U32 words) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  const auto low = as<__m256i>(words & 0xFFFF);
  return as<Halves>(_mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1)));
#elif defined(__aarch64__)
  return vmovn_u32(words);
#else
  return __builtin_convertvector(words, Halves);
#endif
}

inline F32 widen_bf16(Halves halves) { return as<F32>(zero_extended(halves) << 16); }

// Ties to even. Any NaN becomes the canonical one.
inline U32 round_to_bf16(F32 x) {
  const U32 bits = as<U32>(x);
  return x == x ? (bits + 0x7FFF + (bits >> 16 & 1)) >> 16 : splat<U32>(0x7FFFU);
}
inline Halves narrow_bf16(F32 x) { return low_halves(round_to_bf16(x)); }

// Setting the lowest bit lifts an exact tie just over it, so that narrowing then rounds ties away from zero.
inline F32 break_ties_away(F32 x) {
  const U32 bits = as<U32>(x);
  return (bits & 0x7F800000) == 0x7F800000 ? x : as<F32>(bits | 1);
}

// How the lanes of each dtype lie in memory, and the type in which they are computed. Narrow floats are computed in
// FP32 and rounded once, which for +, -, *, / and sqrt equals computing in the narrow type.
struct F32Lanes {
  using Element = float;
  using Stored = F32;
  static F32 widen(F32 x) { return x; }
  static F32 narrow(F32 x) { return canonical(x); }
};

struct F16Lanes {
  using Element = uint16_t;
  using Stored = Halves;
  static F32 widen(Halves x) { return widen_f16(x); }
  static Halves narrow(F32 x) { return narrow_f16(canonical(x)); }
  // These two have each element in the low half of a word.
  static F32 widen_in_place(U32 x) { return widen(low_halves(x)); }
  static U32 narrow_in_place(F32 x) { return zero_extended(narrow(x)); }
};

struct BF16Lanes {
  using Element = uint16_t;
  using Stored = Halves;
  static F32 widen(Halves x) { return widen_bf16(x); }
  static Halves narrow(F32 x) { return narrow_bf16(x); }
  static F32 widen_in_place(U32 x) { return as<F32>(x << 16); }
  static U32 narrow_in_place(F32 x) { return round_to_bf16(x); }
};

template <class T>
struct IntegerLanes {
  using Element = T;
  using Stored = Vector<T>;
  static Stored widen(Stored x) { return x; }
  static Stored narrow(Stored x) { return x; }
};

}  // namespace
}  // namespace tilepipe::simd
