// A 256-byte register as vectors of the current target.
#pragma once

#include <utility>

#include "ops/vf/kernels.h"
#include "simd/kernels/lanes.h"

namespace tilepipe::simd {
namespace {

using namespace vf;

// A register is this many vectors.
constexpr int kParts = kRegisterBytes / kVectorBytes;

template <class V>
inline V part_of(const Register& source, int part) {
  return load<V>(source.bytes + part * sizeof(V));
}

template <class V>
inline void set_part(Register& result, int part, V vector) {
  store(result.bytes + part * sizeof(V), vector);
}

// Unrolls where a register is only a few vectors.
template <class Visit>
[[gnu::always_inline]] inline void for_each_part(Visit visit) {
#ifdef __AVX2__
#pragma GCC unroll 8
#endif
  for (int part = 0; part < kParts; ++part) visit(part);
}

template <class V, class Pick, size_t... lanes>
inline auto shuffled(V a, V b, Pick /*pick*/, std::index_sequence<lanes...> /*lanes*/) {
  return __builtin_shufflevector(a, b, Pick{}(lanes)...);
}

// Lane i of the result is lane pick(i) of `a` followed by `b`.
template <int count, class V, class Pick>
inline auto shuffled(V a, V b, Pick pick) {
  return shuffled(a, b, pick, std::make_index_sequence<count>{});
}

// The even or the odd lanes of two vectors.
template <int parity, class V>
inline V alternate(V a, V b) {
  return shuffled<kLanesOf<V>>(a, b, [](size_t i) { return 2 * i + parity; });
}

// The lanes of one half of two vectors, taken in turn.
template <int half, class V>
inline V zip(V a, V b) {
  return shuffled<kLanesOf<V>>(a, b, [](size_t i) { return i / 2 + half * kLanesOf<V> / 2 + i % 2 * kLanesOf<V>; });
}

// A load stalls unless one store wrote all of it, so registers are always written in whole vectors.
inline Vector<uint16_t> joined(Halves low, Halves high) {
  return shuffled<2 * kFloatLanes>(low, high, [](size_t i) { return i; });
}

// One bit for each lane of T in that part, from bit 0 on. Higher bits mean nothing.
template <class T>
inline uint64_t active_lanes(const Mask& mask, int part) {
  const int first = part * kVectorBytes / static_cast<int>(sizeof(T));
  if constexpr (sizeof(T) == 4) return mask.lanes32 >> first;
  if constexpr (sizeof(T) == 2) return mask.lanes16[first / 64] >> first % 64;
  if constexpr (sizeof(T) == 1) return mask.bits[first / 64] >> first % 64;
  return even_bits(mask.lanes32) >> first;
}

template <class T>
[[gnu::noinline]] const Instruction* clear_inactive(Register& result, const Mask& mask, const Instruction* next) {
  for_each_part([&](int part) {
    set_part(result, part, blend(active_lanes<T>(mask, part), part_of<Vector<T>>(result, part), Vector<T>{}));
  });
  return next;
}

// How a handler ends that has computed every lane.
template <class T>
inline const Instruction* finish(Register& result, const Mask& mask, const Instruction* instruction) {
  return is_full<sizeof(T)>(mask) ? instruction + 1 : clear_inactive<T>(result, mask, instruction + 1);
}

}  // namespace
}  // namespace tilepipe::simd
