#include "simd/kernels/meaning.h"

namespace tilepipe::simd {
namespace {

constexpr float identity_of(Lanewise operation) {
  switch (operation) {
    case Mul: return 1.0F;
    case Max: return -kInfinity;
    case Min: return kInfinity;
    default: return -0.0F;
  }
}

template <Lanewise operation>
void reduce_rows(const Rows& problem) {
  constexpr int kPartials = 64;
  constexpr int kVectors = kPartials / kFloatLanes;
  const Rows rows = problem;
  const F32 identity = splat<F32>(identity_of(operation));
  I32 lane{};
  for (int i = 0; i < kFloatLanes; ++i) lane[i] = i;
  for (int64_t row = 0; row < rows.rows; ++row) {
    const std::byte* in = rows.sources[0].data + row * rows.sources[0].pitch;
    Fold<operation> folds[kVectors];
#pragma GCC unroll 16
    for (Fold<operation>& fold : folds) fold.start(identity);
    int64_t left = rows.cols;
    for (; left >= kPartials; left -= kPartials) {
#pragma GCC unroll 16
      for (int i = 0; i < kVectors; ++i, in += kVectorBytes) folds[i].take(load<F32>(in));
    }
#pragma GCC unroll 16
    for (int i = 0; i < kVectors; ++i, in += kVectorBytes, left -= kFloatLanes) {
      if (left <= 0) break;
      const F32 lanes = left >= kFloatLanes ? load<F32>(in) : load_part<F32>(in, left * 4);
      folds[i].take(lane < static_cast<int32_t>(left) ? lanes : identity);
    }
    F32 partial[kVectors];
#pragma GCC unroll 16
    for (int i = 0; i < kVectors; ++i) partial[i] = folds[i].result();
#pragma GCC unroll 4
    for (int half = kVectors / 2; half > 0; half /= 2) {
#pragma GCC unroll 8
      for (int i = 0; i < half; ++i) partial[i] = combine<operation>(partial[i], partial[i + half]);
    }
    store<float>(rows.dst + row * rows.dst_pitch, canonical(fold_lanes(partial[0], combine<operation>))[0]);
  }
}

// Their order makes no difference.
template <Lanewise operation>
struct ReduceIntegers {
  template <class Lanes>
  static void of(const Rows& problem) {
    using Element = typename Lanes::Element;
    using V = typename Lanes::Stored;
    const Rows rows = problem;
    const int64_t bytes = rows.cols * static_cast<int64_t>(sizeof(Element)), rest = bytes % kVectorBytes;
    auto both = [](V a, V b) { return compute<operation, Lanes>(a, b); };
    const uint64_t last_lanes = (uint64_t{1} << rest / sizeof(Element)) - 1;
    for (int64_t row = 0; row < rows.rows; ++row) {
      const std::byte* in = rows.sources[0].data + row * rows.sources[0].pitch;
      V total = splat<V>(operation == Add || operation == Mul ? Element{operation == Mul} : load<Element>(in));
      if (rest != 0) total = blend(last_lanes, load_part<V>(in + (bytes - rest), rest), total);
#pragma GCC unroll 4
      for (int64_t offset = 0; offset < bytes - rest; offset += kVectorBytes) total = both(total, load<V>(in + offset));
      store<Element>(rows.dst + row * rows.dst_pitch, fold_lanes(total, both)[0]);
    }
  }
};

RowKernel find_each_row(Lanewise operation, DType dtype) {
  return with_constant(operation, [dtype]<Lanewise op>() {
    RowKernel found = nullptr;
    if constexpr (Set{Add, Mul, Max, Min}.has(op)) {
      if (dtype == DType::FP32) found = reduce_rows<op>;
    }
    if (!is_integer(dtype)) return found;
    if constexpr (Set{Max, Min}.has(op)) found = for_signed<RowKernel, ReduceIntegers<op>>(dtype);
    if constexpr (Set{Add, Mul, Max, Min, Or}.has(op))
      found = first_of(found, for_bits<RowKernel, ReduceIntegers<op>>(dtype));
    return found;
  });
}

}  // namespace

template <>
const ReduceKernels& table_for<ReduceKernels, kTarget>() {
  static constexpr ReduceKernels kTable{.each_row = find_each_row};
  return kTable;
}

}  // namespace tilepipe::simd
