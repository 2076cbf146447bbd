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

// Lane i takes lane i ^ distance.
template <int distance, int... lane>
inline F32 exchange(F32 x) {
  if constexpr (sizeof...(lane) < kFloatLanes) {
    return exchange<distance, lane..., sizeof...(lane)>(x);
  } else {
    return __builtin_shufflevector(x, x, (lane ^ distance)...);
  }
}

template <Lanewise operation, int distance = kFloatLanes / 2>
inline F32 fold_lanes(F32 x) {
  x = combine<operation>(x, exchange<distance>(x));
  if constexpr (distance > 1) return fold_lanes<operation, distance / 2>(x);
  return x;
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
    store<float>(rows.dst + row * rows.dst_pitch, canonical(fold_lanes<operation>(partial[0]))[0]);
  }
}

RowKernel find_each_row(Lanewise operation) {
  switch (operation) {
    case Add: return reduce_rows<Add>;
    case Mul: return reduce_rows<Mul>;
    case Max: return reduce_rows<Max>;
    case Min: return reduce_rows<Min>;
    default: return nullptr;
  }
}

}  // namespace

template <>
const ReduceKernels& table_for<ReduceKernels, kTarget>() {
  static constexpr ReduceKernels kTable{.each_row = find_each_row};
  return kTable;
}

}  // namespace tilepipe::simd
