// What instructions do with all lanes of their registers. Handlers and sweeps share it. The result may be a source.
#pragma once

#include "ops/vf/kernels/lanes.h"
#include "simd/kernels/meaning.h"

namespace tilepipe::simd {
namespace {

template <Lanewise operation, class Lanes>
[[gnu::always_inline]] inline void compute_register(uint8_t* result, const uint8_t* a, const uint8_t* b,
                                                    const uint8_t* c) {
  using Stored = typename Lanes::Stored;
  auto computed = [&](size_t i) __attribute__((always_inline)) {
    const size_t offset = i * sizeof(Stored);
    return compute<operation, Lanes>(load<Stored>(a + offset), load<Stored>(b + offset), load<Stored>(c + offset));
  };
  if constexpr (sizeof(Stored) < kVectorBytes) {
    for (size_t part = 0; part < kParts; ++part)
      store(result + part * kVectorBytes, joined(computed(2 * part), computed(2 * part + 1)));
  } else {
    for_each_part([&](size_t part)
                      __attribute__((always_inline)) { store(result + part * kVectorBytes, computed(part)); });
  }
}

template <class Lanes, int layout, bool ties_away>
inline void narrow_register(uint8_t* result, const uint8_t* source) {
  for_each_part([&](size_t part) {
    const F32 wide = load<F32>(source + part * kVectorBytes);
    store(result + part * kVectorBytes, Lanes::narrow_in_place(ties_away ? break_ties_away(wide) : wide)
                                            << 16 * layout);
  });
}

template <class Lanes, int layout>
inline F32 widen_part(const uint8_t* source, size_t part) {
  return canonical(Lanes::widen_in_place(load<U32>(source + part * kVectorBytes) >> 16 * layout));
}

// Calls `pick.operator()<Lanes, layout, ties_away>()` for a conversion between FP32 and a 16-bit float.
template <class Pick>
auto by_conversion(DType from, DType to, int layout, bool ties_away, Pick pick) {
  auto with_lanes = [&]<class Lanes>(Lanes) {
    if (ties_away)
      return layout == 0 ? pick.template operator()<Lanes, 0, true>() : pick.template operator()<Lanes, 1, true>();
    return layout == 0 ? pick.template operator()<Lanes, 0, false>() : pick.template operator()<Lanes, 1, false>();
  };
  const DType other = to == DType::FP32 ? from : to;
  if ((from != DType::FP32 && to != DType::FP32) || (other != DType::FP16 && other != DType::BF16))
    return decltype(with_lanes(F16Lanes{})){};
  return other == DType::FP16 ? with_lanes(F16Lanes{}) : with_lanes(BF16Lanes{});
}

template <class T>
inline void fill_register(uint8_t* result, T value) {
  for_each_part([&](size_t part) { store(result + part * kVectorBytes, splat<Vector<T>>(value)); });
}

// The result may not be the source.
template <class T>
inline void unpack_register(uint8_t* result, const uint8_t* half) {
  using V = Vector<T>;
  for_each_part([&](size_t part) {
    const V packed = load<V>(half + part / 2 * kVectorBytes);
    store(result + part * kVectorBytes, part % 2 == 0 ? zip<0>(packed, V{}) : zip<1>(packed, V{}));
  });
}

}  // namespace
}  // namespace tilepipe::simd
