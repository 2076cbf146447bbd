#include "simd/convert.h"

#include "simd/kernels/math.h"
#include "simd/kernels/runs.h"

namespace tilepipe::simd {
namespace {

// The bits of a rounded float, from those of the value cut toward zero. The masks are all ones where they hold.
inline I32 round_magnitude(I32 cut, I32 inexact, I32 negative, Rounding rounding) {
  switch (rounding) {
    case Rounding::Floor: return cut - (inexact & negative);
    case Rounding::Ceil: return cut - (inexact & ~negative);
    case Rounding::Odd: return cut | (inexact & 1);
    default: return cut;
  }
}

inline F32 round_to_integer(F32 x, Rounding rounding) {
  const F32 size = abs_f32(x);
  const F32 nearest = size < 0x1p23F ? size + 0x1p23F - 0x1p23F : size;
  const F32 down = nearest > size ? nearest - 1.0F : nearest;
  const F32 up = nearest < size ? nearest + 1.0F : nearest;
  F32 result = nearest;
  switch (rounding) {
    case Rounding::NearestEven: break;
    case Rounding::NearestAway: result = size - down >= 0.5F ? up : down; break;
    case Rounding::Floor: result = x < 0.0F ? up : down; break;
    case Rounding::Ceil: result = x < 0.0F ? down : up; break;
    case Rounding::TowardZero: result = down; break;
    case Rounding::Odd: result = (as<I32>(down + 0x1p23F) & 1) != 0 ? down : up; break;
  }
  return as<F32>(as<U32>(result) | (as<U32>(x) & 0x80000000));
}

void round_f32(std::byte* dst, const std::byte* src, const Runs& runs, const Conversion& how) {
  map_runs<F32, F32, kFloatLanes>(
      dst, src, runs, [rounding = how.rounding](F32 x) { return canonical(round_to_integer(x, rounding)); });
}

template <class Lanes>
void widen_float(std::byte* dst, const std::byte* src, const Runs& runs, const Conversion& /*how*/) {
  map_runs<Halves, F32, kFloatLanes>(dst, src, runs, [](Halves x) { return canonical(Lanes::widen(x)); });
}

using Codes = Vector<uint8_t, kFloatLanes>;

// GCC widens a vector fourfold one lane at a time, but twofold at once.
template <class Narrow>
inline I32 extended(Narrow x) {
  return __builtin_convertvector(x, I32);
}
inline I32 extended(Codes x) { return extended(__builtin_convertvector(x, Halves)); }
inline I32 extended(Vector<int8_t, kFloatLanes> x) { return extended(as<Codes>(x)) << 24 >> 24; }

template <class T>
void widen_integer(std::byte* dst, const std::byte* src, const Runs& runs, const Conversion& /*how*/) {
  using Narrow = Vector<T, kFloatLanes>;
  map_runs<Narrow, F32, kFloatLanes>(dst, src, runs,
                                     [](Narrow x) { return __builtin_convertvector(extended(x), F32); });
}

// The four bytes at `table + index * scale`, for each lane.
template <int scale>
inline U32 look_up(const void* table, U32 index) {
#ifdef __AVX512F__
  return as<U32>(_mm512_mask_i32gather_epi32(__m512i{}, 0xFFFF, as<__m512i>(index), table, scale));
#else
  for (int i = 0; i < kFloatLanes; ++i)
    index[i] = load<uint32_t>(static_cast<const std::byte*>(table) + size_t{index[i]} * scale);
  return index;
#endif
}

// It is the upper half of an FP16.
void widen_e5m2(std::byte* dst, const std::byte* src, const Runs& runs, const Conversion& /*how*/) {
  map_runs<Codes, F32, kFloatLanes>(
      dst, src, runs, [](Codes x) { return canonical(widen_f16(__builtin_convertvector(x, Halves) << 8)); });
}

// Its fields, put in those of an FP16, give the value divided by 256.
void widen_e4m3(std::byte* dst, const std::byte* src, const Runs& runs, const Conversion& /*how*/) {
  map_runs<Codes, F32, kFloatLanes>(dst, src, runs, [](Codes x) {
    const Halves code = __builtin_convertvector(x, Halves);
    const Halves half = (code + (code & 0x80)) << 7;
    return canonical(widen_f16((code & 0x7F) == 0x7F ? half | 0x7C00 : half) * 256.0F);
  });
}

void widen_by_table(std::byte* dst, const std::byte* src, const Runs& runs, const Conversion& how) {
  map_runs<Codes, U32, kFloatLanes>(dst, src, runs,
                                    [table = how.table](Codes x) { return look_up<4>(table, as<U32>(extended(x))); });
}

// Rounding to odd keeps all that a later rounding to at least two bits fewer needs.
void narrow_by_table(std::byte* dst, const std::byte* src, const Runs& runs, const Conversion& how) {
  map_runs<U32, Codes, kFloatLanes>(dst, src, runs, [table = how.table](U32 x) {
    const U32 codes = look_up<1>(table, (x | ((x & 0xFFFF) + 0xFFFF)) >> 16);
    return __builtin_convertvector(__builtin_convertvector(codes, Halves), Codes);
  });
}

void int32_to_f32(std::byte* dst, const std::byte* src, const Runs& runs, const Conversion& how) {
  map_runs<I32, I32, kFloatLanes>(dst, src, runs, [rounding = how.rounding](I32 x) {
    const F32 nearest = __builtin_convertvector(x, F32);
    if (rounding == Rounding::NearestEven) return as<I32>(nearest);
    // Both parts are exact in FP32, and so is what the rounding lost.
    const F32 lost = __builtin_convertvector(x & 0xFF, F32) - (nearest - __builtin_convertvector(x & ~0xFF, F32));
    const I32 bits = as<I32>(nearest);
    if (rounding == Rounding::NearestAway) return bits - (as<F32>(bits + 1) - nearest == lost + lost);
    return round_magnitude(bits + (lost * nearest < 0.0F), lost != 0.0F, x < 0, rounding);
  });
}

template <class Lanes, bool ties_away>
void narrow_to_nearest(std::byte* dst, const std::byte* src, const Runs& runs, const Conversion& /*how*/) {
  map_runs<F32, Halves, kFloatLanes>(dst, src, runs,
                                     [](F32 x) { return Lanes::narrow(ties_away ? break_ties_away(x) : x); });
}

template <class Lanes, int32_t infinity>
void narrow_in_any_mode(std::byte* dst, const std::byte* src, const Runs& runs, const Conversion& how) {
  map_runs<F32, Halves, kFloatLanes>(dst, src, runs, [how](F32 x) {
    const Halves nearest = Lanes::narrow(how.rounding == Rounding::NearestAway ? break_ties_away(x) : x);
    I32 code = __builtin_convertvector(nearest, I32);
    if (how.rounding > Rounding::NearestAway) {
      const F32 back = Lanes::widen(nearest);
      code = round_magnitude(code + (abs_f32(back) > abs_f32(x)), back != x, x < 0.0F, how.rounding);
    }
    if (how.saturates) code += (code & 0x7FFF) == infinity;
    return __builtin_convertvector(x == x ? code : splat<I32>(how.keeps_nan ? 0x7FFF : 0), Halves);
  });
}

template <class Lanes, int32_t infinity>
ConvertKernel narrowing(const Conversion& how) {
  if (how.saturates || how.rounding > Rounding::NearestAway) return narrow_in_any_mode<Lanes, infinity>;
  return how.rounding == Rounding::NearestAway ? narrow_to_nearest<Lanes, true> : narrow_to_nearest<Lanes, false>;
}

template <class T>
void f32_to_integer(std::byte* dst, const std::byte* src, const Runs& runs, const Conversion& how) {
  using Narrow = Vector<T, kFloatLanes>;
  const F32 lowest = splat<F32>(static_cast<float>(how.lowest));
  // For INT32 this rounds up to the first value out of range.
  const F32 limit = splat<F32>(static_cast<float>(how.highest));
  const I32 highest = splat<I32>(static_cast<int32_t>(how.highest));
  map_runs<F32, Narrow, kFloatLanes>(dst, src, runs, [=, rounding = how.rounding](F32 x) {
    const F32 whole = round_to_integer(x, rounding);
    const F32 inside = whole < limit ? (whole > lowest ? whole : lowest) : F32{};
    return __builtin_convertvector(whole >= limit ? highest : __builtin_convertvector(inside, I32), Narrow);
  });
}

constexpr int kLongLanes = kVectorBytes / 8;
using I64 = Vector<int64_t>;

template <class T>
void integer_to_int64(std::byte* dst, const std::byte* src, const Runs& runs, const Conversion& /*how*/) {
  using Narrow = Vector<T, kLongLanes>;
  map_runs<Narrow, I64, kLongLanes>(dst, src, runs, [](Narrow x) { return __builtin_convertvector(x, I64); });
}

template <class T>
void int64_to_integer(std::byte* dst, const std::byte* src, const Runs& runs, const Conversion& how) {
  using Narrow = Vector<T, kLongLanes>;
  const I64 lowest = splat<I64>(how.lowest);
  const I64 highest = splat<I64>(how.highest);
  map_runs<I64, Narrow, kLongLanes>(dst, src, runs, [=](I64 x) {
    return __builtin_convertvector(x < lowest ? lowest : (x > highest ? highest : x), Narrow);
  });
}

template <class From, class To>
void integer_to_integer(std::byte* dst, const std::byte* src, const Runs& runs, const Conversion& how) {
  using Source = Vector<From, kFloatLanes>;
  using Result = Vector<To, kFloatLanes>;
  const I32 lowest = splat<I32>(static_cast<int32_t>(how.lowest < INT32_MIN ? INT32_MIN : how.lowest));
  const I32 highest = splat<I32>(static_cast<int32_t>(how.highest > INT32_MAX ? INT32_MAX : how.highest));
  map_runs<Source, Result, kFloatLanes>(dst, src, runs, [=](Source narrow) {
    const I32 x = extended(narrow);
    const I32 raised = x < lowest ? lowest : x;
    const U32 clamped = as<U32>(raised > highest ? highest : raised);
    if constexpr (sizeof(To) == 4) {
      return clamped;
    } else {
      return __builtin_convertvector(low_halves(clamped), Result);
    }
  });
}

template <class From>
ConvertKernel from_integer(DType to) {
  switch (to) {
    case DType::Int8:
    case DType::UInt8: return integer_to_integer<From, uint8_t>;
    case DType::Int16:
    case DType::UInt16: return integer_to_integer<From, uint16_t>;
    case DType::Int32:
    case DType::UInt32: return integer_to_integer<From, uint32_t>;
    default: return nullptr;
  }
}

ConvertKernel between_integers(DType from, DType to) {
  switch (from) {
    case DType::Int8: return from_integer<int8_t>(to);
    case DType::UInt8: return from_integer<uint8_t>(to);
    case DType::Int16: return from_integer<int16_t>(to);
    case DType::UInt16: return from_integer<uint16_t>(to);
    case DType::Int32: return from_integer<int32_t>(to);
    default: return nullptr;
  }
}

ConvertKernel to_f32(DType from) {
  switch (from) {
    case DType::FP16: return widen_float<F16Lanes>;
    case DType::BF16: return widen_float<BF16Lanes>;
    case DType::FP8E4M3FN: return widen_e4m3;
    case DType::FP8E5M2: return widen_e5m2;
    case DType::Int8: return widen_integer<int8_t>;
    case DType::UInt8: return widen_integer<uint8_t>;
    case DType::Int16: return widen_integer<int16_t>;
    case DType::UInt16: return widen_integer<uint16_t>;
    case DType::Int32: return int32_to_f32;
    default: return from >= DType::FP4 && from <= DType::HF8 ? widen_by_table : nullptr;
  }
}

ConvertKernel from_f32(DType to, const Conversion& how) {
  switch (to) {
    case DType::FP16: return narrowing<F16Lanes, 0x7C00>(how);
    case DType::BF16: return narrowing<BF16Lanes, 0x7F80>(how);
    case DType::Int4:
    case DType::UInt4:
    case DType::Int8:
    case DType::UInt8: return f32_to_integer<uint8_t>;
    case DType::Int16:
    case DType::UInt16: return f32_to_integer<uint16_t>;
    case DType::Int32: return f32_to_integer<uint32_t>;
    default: return to >= DType::FP4 && to <= DType::HF8 ? narrow_by_table : nullptr;
  }
}

ConvertKernel to_int64(DType from) {
  switch (from) {
    case DType::Int8: return integer_to_int64<int8_t>;
    case DType::UInt8: return integer_to_int64<uint8_t>;
    case DType::Int16: return integer_to_int64<int16_t>;
    case DType::UInt16: return integer_to_int64<uint16_t>;
    case DType::Int32: return integer_to_int64<int32_t>;
    case DType::UInt32: return integer_to_int64<uint32_t>;
    default: return nullptr;
  }
}

ConvertKernel from_int64(DType to) {
  switch (to) {
    case DType::Int8:
    case DType::UInt8: return int64_to_integer<uint8_t>;
    case DType::Int16:
    case DType::UInt16: return int64_to_integer<uint16_t>;
    case DType::Int32:
    case DType::UInt32: return int64_to_integer<uint32_t>;
    default: return nullptr;
  }
}

}  // namespace

template <>
const ConvertKernels& table_for<ConvertKernels, kTarget>() {
  static constexpr ConvertKernels kTable{to_f32, from_f32, to_int64, from_int64, between_integers, round_f32};
  return kTable;
}

}  // namespace tilepipe::simd
