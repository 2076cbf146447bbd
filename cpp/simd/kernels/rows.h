// What the kernels of simd/elementwise.h share.
#pragma once

#include "simd/elementwise.h"
#include "simd/kernels/lanes.h"

namespace tilepipe::simd {
namespace {

// Reads one row of a source, a vector at a time. A broadcast is a vector that never advances.
template <class Lanes>
class RowReader {
 public:
  using Stored = typename Lanes::Stored;

  // `repeated` must outlive the reader.
  RowReader(const Source& source, int64_t row, Stored& repeated)
      : next_(source.data + row * source.pitch), step_(source.broadcast ? 0 : sizeof(Stored)) {
    if (!source.broadcast) return;
    repeated = splat<Stored>(load<typename Lanes::Element>(next_));
    next_ = reinterpret_cast<const std::byte*>(&repeated);
  }

  Stored whole() {
    const auto lanes = load<Stored>(next_);
    next_ += step_;
    return lanes;
  }
  Stored part(int64_t bytes) const { return load_part<Stored>(next_, bytes); }

 private:
  const std::byte* next_;
  int64_t step_;
};

// Each gives `Kernel::template of<Lanes>` for the lanes of the dtype, or null.
template <class Pointer, class Kernel>
Pointer for_floats(DType dtype) {
  switch (dtype) {
    case DType::FP32: return Kernel::template of<F32Lanes>;
    case DType::FP16: return Kernel::template of<F16Lanes>;
    case DType::BF16: return Kernel::template of<BF16Lanes>;
    default: return nullptr;
  }
}

// For what depends on the width alone.
template <class Pointer, class Kernel>
Pointer for_bits(DType dtype) {
  switch (bytes_of(dtype)) {
    case 1: return Kernel::template of<IntegerLanes<uint8_t>>;
    case 2: return Kernel::template of<IntegerLanes<uint16_t>>;
    case 4: return Kernel::template of<IntegerLanes<uint32_t>>;
    default: return Kernel::template of<IntegerLanes<uint64_t>>;
  }
}

template <class Pointer, class Kernel>
Pointer for_signed(DType dtype) {
  switch (dtype) {
    case DType::Int8: return Kernel::template of<IntegerLanes<int8_t>>;
    case DType::Int16: return Kernel::template of<IntegerLanes<int16_t>>;
    case DType::Int32: return Kernel::template of<IntegerLanes<int32_t>>;
    case DType::Int64: return Kernel::template of<IntegerLanes<int64_t>>;
    default: return nullptr;
  }
}

// The first that is not null.
template <class Pointer, class... More>
Pointer first_of(Pointer first, More... more) {
  ((first = first != nullptr ? first : more), ...);
  return first;
}

template <class Pointer, class Kernel>
Pointer for_numbers(DType dtype) {
  return first_of(for_floats<Pointer, Kernel>(dtype), for_signed<Pointer, Kernel>(dtype),
                  for_bits<Pointer, Kernel>(dtype));
}

}  // namespace
}  // namespace tilepipe::simd
