#include "simd/columns.h"

#include "simd/kernels/division.h"
#include "simd/kernels/math.h"

namespace tilepipe::simd {
namespace {

using namespace lanewise;

using U64 = Vector<uint64_t>;
using I64 = Vector<int64_t>;
constexpr int kLongLanes = kVectorBytes / 8;
constexpr uint64_t kLowWord = 0xFFFFFFFF;

// Reads a source a vector at a time. A uniform one is a vector that never advances.
class Reader {
 public:
  explicit Reader(Lanes source)
      : repeated_(splat<U64>(*source.values)),
        next_(source.is_uniform ? reinterpret_cast<const uint64_t*>(&repeated_) : source.values),
        step_(source.is_uniform ? 0 : kLongLanes) {}
  Reader(const Reader&) = delete;

  U64 whole() {
    next_ += step_;
    return load<U64>(next_ - step_);
  }
  // The lanes beyond `count` repeat the last one, so they raise nothing that it does not.
  U64 part(int count) const {
    U64 lanes{};
    for (int i = 0; i < kLongLanes; ++i) lanes[i] = next_[i < count ? i : count - 1];
    return lanes;
  }

 private:
  const U64 repeated_;
  const uint64_t* next_;
  const int step_;
};

inline void store_first(uint64_t* to, U64 lanes, int count) {
  for (int i = 0; i < count; ++i) to[i] = lanes[i];
}

template <class Map>
[[gnu::always_inline]] inline void map_lanes(uint64_t* result, Lanes a, Lanes b, int count, Map map) {
  Reader left(a);
  Reader right(b);
  for (; count >= kLongLanes; count -= kLongLanes, result += kLongLanes)
    store(result, map(left.whole(), right.whole()));
  if (count > 0) store_first(result, map(left.part(count), right.part(count)), count);
}

// As extend() does.
template <class T>
inline U64 extended(U64 bits) {
  if constexpr (sizeof(T) == 8) return bits;
  constexpr uint64_t kAll = ~uint64_t{0} >> (64 - 8 * sizeof(T));
  constexpr uint64_t kSign = std::is_signed_v<T> ? kAll / 2 + 1 : 0;
  return ((bits & kAll) ^ kSign) - kSign;
}

template <Lanewise comparison, class V>
inline U64 compared(V a, V b) {
  if constexpr (comparison == Eq) return as<U64>(a == b) & 1;
  if constexpr (comparison == Ne) return as<U64>(a != b) & 1;
  if constexpr (comparison == Lt) return as<U64>(a < b) & 1;
  if constexpr (comparison == Le) return as<U64>(a <= b) & 1;
  if constexpr (comparison == Gt) return as<U64>(a > b) & 1;
  return as<U64>(a >= b) & 1;
}

inline bool any_true(I64 truths) { return true_lanes(as<I32>(truths)) != 0; }

template <Lanewise operation, class T>
bool divide(uint64_t* result, Lanes a, Lanes b, int count) {
  using Number = std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>;
  constexpr bool kGivesRest = operation == Rem || operation == FloorMod;
  const uint64_t divisor = *b.values;
  const bool shifts = operation != CeilDiv && b.is_uniform && divisor - 1 < kLowWord && (divisor & (divisor - 1)) == 0;
  const int shift = shifts ? __builtin_ctzll(divisor) : 0;
  bool has_zero = false;
  map_lanes(result, a, b, count, [&](U64 x, U64 y) {
    if (shifts && !any_true(as<I64>(x) < 0)) return kGivesRest ? x & (y - 1) : x >> shift;
    if (!any_true(((x | y) >> 31 != 0) | (y == 0))) {
      const HalfI32 narrow =
          divide_i32<operation>(__builtin_convertvector(x, HalfI32), __builtin_convertvector(y, HalfI32));
      return as<U64>(__builtin_convertvector(narrow, I64));
    }
    has_zero = has_zero || any_true(y == 0);
    for (int i = 0; i < kLongLanes; ++i) x[i] = on_integers<operation, Number, 64>(x[i], y[i], uint64_t{0});
    return extended<T>(x);
  });
  return !has_zero;
}

template <Lanewise operation, class T>
bool on_integer_lanes(uint64_t* result, Lanes a, Lanes b, int count) {
  // Only UINT64 has values that are not those of an INT64.
  using Number = std::conditional_t<__is_same(T, uint64_t), U64, I64>;
  if constexpr (kDivisions.has(operation)) {
    return divide<operation, T>(result, a, b, count);
  } else {
    map_lanes(result, a, b, count, [](U64 x, U64 y) {
      if constexpr (kComparisons.has(operation)) return compared<operation>(Number(x), Number(y));
      if constexpr (operation == Mul && sizeof(T) <= 4) return extended<T>(as<U64>(as<U32>(x) * as<U32>(y)));
      return extended<T>(on_integers<operation, Number, 64>(x, y, U64{}));
    });
    return true;
  }
}

// The upper half of each value is computed too, as a zero.
template <Lanewise operation>
bool on_float_lanes(uint64_t* result, Lanes a, Lanes b, int count) {
  map_lanes(result, a, b, count, [](U64 x, U64 y) {
    if constexpr (kComparisons.has(operation)) {
      return compared<operation>(as<F32>(x), as<F32>(y));
    } else {
      const F32 real = on_floats<operation, U32>(as<F32>(x), as<F32>(y));
      return as<U64>(sources_of(operation) > 1 ? canonical(real) : real) & kLowWord;
    }
  });
  return true;
}

ColumnKernel find_operation(Lanewise operation, DType dtype) {
  constexpr static Set kOnBoth = kComparisons | Set{Add, Sub, Mul, Max, Min, Div};
  return with_constant(operation, [dtype]<Lanewise op>() -> ColumnKernel {
    if constexpr ((kOnBoth | Abs).has(op)) {
      if (dtype == DType::FP32) return on_float_lanes<op>;
    }
    if constexpr ((kOnBoth | kDivisions | kShifts | Set{And, Or, Xor}).has(op)) {
      if (is_integer(dtype))
        return with_bits_type(dtype, []<class T>(T) -> ColumnKernel { return on_integer_lanes<op, T>; });
    }
    return nullptr;
  });
}

template <U64 (*convert)(U64)>
bool converted(uint64_t* result, Lanes a, Lanes /*b*/, int count) {
  map_lanes(result, a, a, count, [](U64 x, U64 /*same*/) { return convert(x); });
  return true;
}

inline U64 f16_to_f32(U64 x) { return as<U64>(canonical(F16Lanes::widen_in_place(as<U32>(x)))); }
inline U64 bf16_to_f32(U64 x) { return x << 16; }

template <class Narrow>
inline U64 from_f32(U64 x) {
  return as<U64>(Narrow::narrow_in_place(as<F32>(x)));
}

inline U64 integer_to_f32(U64 x) {
  if (!any_true(extended<int32_t>(x) != x)) return as<U64>(__builtin_convertvector(as<I32>(x), F32)) & kLowWord;
  for (int i = 0; i < kLongLanes; ++i) x[i] = as<uint32_t>(static_cast<float>(static_cast<int64_t>(x[i])));
  return x;
}

// Toward zero. It saturates, and NaN gives 0.
template <class T>
inline U64 f32_to_integer(U64 bits) {
  const F32 x = as<F32>(bits);
  if (all_true(abs_f32(x) < 0x1p31F)) return extended<int32_t>(as<U64>(__builtin_convertvector(x, I32)));
  constexpr uint64_t kHighest = ~uint64_t{0} >> (65 - 8 * sizeof(T));
  constexpr float kLimit = sizeof(T) == 4 ? 0x1p31F : 0x1p63F;
  for (int i = 0; i < kLongLanes; ++i) {
    const float real = x[2 * i];
    const bool fits = real < kLimit && real >= -kLimit;
    bits[i] = fits ? static_cast<int64_t>(real) : (real > 0 ? kHighest : (real < 0 ? ~kHighest : 0));
  }
  return bits;
}

inline U64 integer_to_truth(U64 x) { return as<U64>(x != 0) & 1; }

ColumnKernel find_conversion(DType from, DType to) {
  using enum DType;
  if (!is_float(from) && is_integer(to))
    return with_bits_type(to, []<class T>(T) -> ColumnKernel { return converted<extended<T>>; });
  if (!is_float(from) && to == Bool) return converted<integer_to_truth>;
  if (to == FP32 && from == FP16) return converted<f16_to_f32>;
  if (to == FP32 && from == BF16) return converted<bf16_to_f32>;
  if (to == FP32 && !is_float(from) && from != UInt64) return converted<integer_to_f32>;
  if (from != FP32) return nullptr;
  switch (to) {
    case FP16: return converted<from_f32<F16Lanes>>;
    case BF16: return converted<from_f32<BF16Lanes>>;
    case Int32: return converted<f32_to_integer<int32_t>>;
    case Int64: return converted<f32_to_integer<int64_t>>;
    default: return nullptr;
  }
}

void line(uint64_t* result, uint64_t first, uint64_t step, int count) {
  U64 values{};
  for (int i = 0; i < kLongLanes; ++i) values[i] = first + step * i;
  for (; count >= kLongLanes; count -= kLongLanes, result += kLongLanes, values += step * kLongLanes)
    store(result, values);
  store_first(result, values, count);
}

void scale_and_add(uint64_t* result, Lanes a, uint64_t factor, Lanes b, int count) {
  const U64 factors = splat<U64>(factor);
  map_lanes(result, a, b, count, [factors](U64 x, U64 y) {
#ifdef __AVX512F__
    return as<U64>(_mm512_maskz_mul_epu32(0xFF, as<__m512i>(x), as<__m512i>(factors))) + y;
#elif defined(__AVX2__)
    return as<U64>(_mm256_mul_epu32(as<__m256i>(x), as<__m256i>(factors))) + y;
#elif defined(__aarch64__)
    return vmlal_u32(y, vmovn_u64(x), vmovn_u64(factors));
#else
    return x * factors + y;
#endif
  });
}

Bounds bounds(const uint64_t* values, int count) {
  // The halves of the values are bounded by themselves, which is faster and nearly always enough.
  U32 lows = as<U32>(splat<U64>(*values)), highs = lows;
  Reader reader({values});
  auto take = [&](U64 lanes) {
    const U32 halves = as<U32>(lanes);
    lows = halves < lows ? halves : lows;
    highs = halves > highs ? halves : highs;
  };
  for (int left = count; left >= kLongLanes; left -= kLongLanes) take(reader.whole());
  if (count % kLongLanes != 0) take(reader.part(count % kLongLanes));
  uint64_t lanes[2 * kLongLanes];
  store(lanes, lows);
  store(lanes + kLongLanes, highs);
  const bool are_short = !any_true(as<U64>(highs) >> 32 != 0);
  const uint64_t* candidates = are_short ? lanes : values;
  Bounds found{INT64_MAX, INT64_MIN};
  for (int i = 0; i < (are_short ? 2 * kLongLanes : count); ++i) {
    const auto value = static_cast<int64_t>(candidates[i]);
    found = {value < found.lowest ? value : found.lowest, value > found.highest ? value : found.highest};
  }
  return found;
}

inline uint64_t true_long_lanes(I64 truths) {
#ifdef __AVX512F__
  return _mm512_movepi64_mask(as<__m512i>(truths));
#elif defined(__AVX2__)
  return _mm256_movemask_pd(as<__m256d>(truths));
#else
  return true_lanes(truths);
#endif
}

int find_truths(uint64_t* bits, const uint64_t* values, bool wanted, int count) {
  Reader reader({values});
  int found = 0;
  for (; count > 0; count -= 64) {
    const int length = count < 64 ? count : 64;
    uint64_t zeros = 0;
    for (int i = 0; i < length; i += kLongLanes)
      zeros |= true_long_lanes((length - i >= kLongLanes ? reader.whole() : reader.part(length - i)) == 0) << i;
    *bits = (wanted ? ~zeros : zeros) & ~uint64_t{0} >> (64 - length);
    found += __builtin_popcountll(*bits++);
  }
  return found;
}

void advance(uint64_t* next, uint64_t* goes_on, const uint64_t* indices, Lanes stops, int64_t step, int count) {
  // An index lies before its stop, so their distance is exact as an unsigned number.
  const U64 stride = splat<U64>(static_cast<uint64_t>(step));
  if (step > 0) {
    map_lanes(goes_on, {indices}, stops, count, [stride](U64 at, U64 stop) { return as<U64>(stop - at > stride); });
  } else {
    map_lanes(goes_on, {indices}, stops, count, [stride](U64 at, U64 stop) { return as<U64>(at - stop > -stride); });
  }
  map_lanes(next, {indices}, {goes_on}, count, [stride](U64 at, U64 truth) { return at + (stride & truth); });
}

template <class T>
inline U64 widened(Vector<T, kLongLanes> narrow) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  // GCC would convert each half by itself.
  if constexpr (sizeof(T) == 4) {
    const auto words = as<__m128i>(narrow);
    return as<U64>(std::is_signed_v<T> ? _mm256_cvtepi32_epi64(words) : _mm256_cvtepu32_epi64(words));
  }
#endif
  if constexpr (sizeof(T) < 4) {
    return as<U64>(widened<int32_t>(__builtin_convertvector(narrow, HalfI32)));
  } else {
    return as<U64>(__builtin_convertvector(narrow, I64));
  }
}

void load_elements(uint64_t* result, const std::byte* elements, DType dtype, int count) {
  with_bits_type(dtype, [&]<class T>(T) {
    int i = 0;
    for (; i + kLongLanes <= count; i += kLongLanes)
      store(result + i, widened<T>(load<Vector<T, kLongLanes>>(elements + i * sizeof(T))));
    for (; i < count; ++i) result[i] = static_cast<uint64_t>(static_cast<int64_t>(load<T>(elements + i * sizeof(T))));
  });
}

template <class T>
void store_as(std::byte* elements, const uint64_t* values, int count) {
  int i = 0;
  for (; i + kFloatLanes <= count; i += kFloatLanes) {
    const auto wide = load<Vector<uint64_t, kFloatLanes>>(values + i);
    store(elements + i * sizeof(T),
          __builtin_convertvector(__builtin_convertvector(wide, U32), Vector<T, kFloatLanes>));
  }
  for (; i < count; ++i) store(elements + i * sizeof(T), static_cast<T>(values[i]));
}

void store_elements(std::byte* elements, const uint64_t* values, int width, int count) {
  if (width == 1) store_as<uint8_t>(elements, values, count);
  if (width == 2) store_as<uint16_t>(elements, values, count);
  if (width == 4) store_as<uint32_t>(elements, values, count);
  if (width == 8) __builtin_memcpy(elements, values, count * sizeof(uint64_t));
}

}  // namespace

template <>
const ColumnKernels& table_for<ColumnKernels, kTarget>() {
  static constexpr ColumnKernels kTable{.operation = find_operation,
                                        .conversion = find_conversion,
                                        .line = line,
                                        .scale_and_add = scale_and_add,
                                        .bounds = bounds,
                                        .find_truths = find_truths,
                                        .advance = advance,
                                        .load = load_elements,
                                        .store = store_elements};
  return kTable;
}

}  // namespace tilepipe::simd
