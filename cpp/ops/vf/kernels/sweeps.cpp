#include "ops/vf/kernels/whole_registers.h"

namespace tilepipe::simd {
namespace {

// Calls `visit(result, a, b, c)` for each iteration. The sources beyond their number repeat the last.
template <int sources, class Visit>
[[gnu::always_inline]] inline void for_each_iteration(const Strided* operands, int count, Visit visit) {
  Strided result = operands[0], a = operands[1], b = operands[sources > 1 ? 2 : 1], c = operands[sources];
  for (; count > 0; --count, result.data += result.step, a.data += a.step, b.data += b.step, c.data += c.step)
    visit(result.data, a.data, b.data, c.data);
}

template <void (*map)(uint8_t*, const uint8_t*)>
void map_registers(const Strided* operands, int count, const Frame& /*frame*/, const Op& /*op*/) {
  for_each_iteration<1>(operands, count, [](uint8_t* result, const uint8_t* source, auto...) { map(result, source); });
}

// total = operation(total, x), or total + x * y. It stays in the CPU's registers, and NaN is made canonical only once.
template <Lanewise operation>
void accumulate(uint8_t* total, Strided x, Strided y, int count) {
  constexpr int kAtOnce = kParts < 8 ? kParts : 8;
  for (size_t first = 0; first < kRegisterBytes; first += size_t{kAtOnce} * kVectorBytes) {
    Fold<operation> folds[kAtOnce];
#pragma GCC unroll 8
    for (size_t i = 0; i < kAtOnce; ++i) folds[i].start(load<F32>(total + first + i * kVectorBytes));
    const uint8_t *a = x.data + first, *b = y.data + first;
    for (int left = count; left > 0; --left, a += x.step, b += y.step) {
#pragma GCC unroll 8
      for (size_t i = 0; i < kAtOnce; ++i)
        folds[i].take(load<F32>(a + i * kVectorBytes), load<F32>(b + i * kVectorBytes));
    }
#pragma GCC unroll 8
    for (size_t i = 0; i < kAtOnce; ++i) store(total + first + i * kVectorBytes, folds[i].result());
  }
}

template <Lanewise operation>
struct Compute {
  template <class Lanes>
  static void of(const Strided* operands, int count, const Frame& /*frame*/, const Op& /*op*/) {
    if constexpr (__is_same(Lanes, F32Lanes) && Set{Add, Max, Min, MulAdd}.has(operation)) {
      auto is_total = [&](int i) { return operands[i].data == operands[0].data && operands[i].step == 0; };
      const Strided other = operands[is_total(1) ? 2 : 1];
      if (operands[0].step == 0 && operation == MulAdd && is_total(3) && !is_total(1) && !is_total(2))
        return accumulate<operation>(operands[0].data, operands[1], operands[2], count);
      if (operands[0].step == 0 && operation != MulAdd && is_total(1) != is_total(2))
        return accumulate<operation>(operands[0].data, other, other, count);
    }
    for_each_iteration<sources_of(operation)>(operands, count, [](auto... each) __attribute__((always_inline)) {
      compute_register<operation, Lanes>(each...);
    });
  }
};

template <class Lanes, int layout>
inline void widen_register(uint8_t* result, const uint8_t* source) {
  for_each_part([&](size_t part) { store(result + part * kVectorBytes, widen_part<Lanes, layout>(source, part)); });
}

SweepKernel find_conversion(DType from, DType to, int layout, bool ties_away) {
  return by_conversion(from, to, layout, ties_away, [to]<class Lanes, int half, bool away>() -> SweepKernel {
    return to == DType::FP32 ? map_registers<widen_register<Lanes, half>>
                             : map_registers<narrow_register<Lanes, half, away>>;
  });
}

inline void copy_register(uint8_t* result, const uint8_t* source) {
  for_each_part([&](size_t part) { store(result + part * kVectorBytes, load<U32>(source + part * kVectorBytes)); });
}

template <class T>
inline void broadcast(uint8_t* result, const uint8_t* element) {
  fill_register(result, load<T>(element));
}

// `T` is half a lane.
template <class T, size_t bytes = kRegisterBytes / 2>
inline void pack_register(uint8_t* half, const uint8_t* source) {
  using V = Vector<T>;
  for (size_t offset = 0; offset < bytes; offset += kVectorBytes)
    store(half + offset, alternate<0>(load<V>(source + 2 * offset), load<V>(source + 2 * offset + kVectorBytes)));
}

// The lowest byte of each word.
inline void pack_bytes(uint8_t* quarter, const uint8_t* source) {
  Register half;
  pack_register<uint16_t>(half.bytes, source);
  pack_register<uint8_t, kRegisterBytes / 4>(quarter, half.bytes);
}

}  // namespace

template <>
const vf::SweepKernels& table_for<vf::SweepKernels, kTarget>() {
  static constexpr SweepKernels kTable{
      .arithmetic = find_kernel<SweepKernel, Compute>,
      .convert = find_conversion,
      .copy = map_registers<copy_register>,
      .broadcast =
          [](int width) {
            return with_width(width, []<class T>(T) -> SweepKernel { return map_registers<broadcast<T>>; });
          },
      .unpack =
          [](int width) {
            return with_width(width, []<class T>(T) -> SweepKernel { return map_registers<unpack_register<T>>; });
          },
      .pack =
          [](int width) {
            return with_width(width / 2, []<class T>(T) -> SweepKernel { return map_registers<pack_register<T>>; });
          },
      .pack_bytes = map_registers<pack_bytes>,
  };
  return kTable;
}

}  // namespace tilepipe::simd
