#include "simd/elementwise.h"

#include "simd/kernels/lanes.h"

namespace tilepipe::simd {
namespace {

template <class Lanes, class Operation>
void binary(std::byte* dst, int64_t dst_pitch, Source lhs, Source rhs, int64_t rows, int64_t cols) {
  using Stored = typename Lanes::Stored;
  using Element = typename Lanes::Element;
  const int64_t bytes = cols * static_cast<int64_t>(sizeof(Element));
  const int64_t rest = bytes % static_cast<int64_t>(sizeof(Stored));
  const int64_t whole = bytes - rest;
  auto apply = [](Stored a, Stored b) { return Lanes::narrow(Operation::apply(Lanes::widen(a), Lanes::widen(b))); };
  for (int64_t row = 0; row < rows; ++row) {
    std::byte* out = dst + row * dst_pitch;
    const std::byte* a = lhs.data + row * lhs.pitch;
    const std::byte* b = rhs.data + row * rhs.pitch;
    Stored last{};
    if (rhs.broadcast) {
      last = splat<Stored>(load<Element>(b));
      for (int64_t i = 0; i < whole; i += sizeof(Stored)) store(out + i, apply(load<Stored>(a + i), last));
    } else {
      for (int64_t i = 0; i < whole; i += sizeof(Stored))
        store(out + i, apply(load<Stored>(a + i), load<Stored>(b + i)));
      if (rest > 0) last = load_part<Stored>(b + whole, rest);
    }
    if (rest > 0) store_part(out + whole, apply(load_part<Stored>(a + whole, rest), last), rest);
  }
}

struct Add {
  static auto apply(auto a, auto b) { return a + b; }
};
struct Sub {
  static auto apply(auto a, auto b) { return a - b; }
};
struct Mul {
  static auto apply(auto a, auto b) { return a * b; }
};

// For operations that wrap, and so do not depend on the sign.
template <class Operation>
BinaryKernel wrapping(DType dtype) {
  switch (dtype) {
    case DType::FP32: return binary<F32Lanes, Operation>;
    case DType::FP16: return binary<F16Lanes, Operation>;
    case DType::BF16: return binary<BF16Lanes, Operation>;
    case DType::Int8:
    case DType::UInt8: return binary<IntegerLanes<uint8_t>, Operation>;
    case DType::Int16:
    case DType::UInt16: return binary<IntegerLanes<uint16_t>, Operation>;
    case DType::Int32:
    case DType::UInt32: return binary<IntegerLanes<uint32_t>, Operation>;
    case DType::Int64:
    case DType::UInt64: return binary<IntegerLanes<uint64_t>, Operation>;
    default: return nullptr;
  }
}

BinaryKernel find_binary(Binary operation, DType dtype) {
  switch (operation) {
    case Binary::Add: return wrapping<Add>(dtype);
    case Binary::Sub: return wrapping<Sub>(dtype);
    case Binary::Mul: return wrapping<Mul>(dtype);
  }
  return nullptr;
}

}  // namespace

template <>
const ElementwiseKernels& table_for<ElementwiseKernels, kTarget>() {
  static constexpr ElementwiseKernels kTable{.binary = find_binary};
  return kTable;
}

}  // namespace tilepipe::simd
