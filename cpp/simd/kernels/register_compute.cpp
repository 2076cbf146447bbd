#include "simd/kernels/math.h"
#include "simd/kernels/register_lanes.h"

namespace tilepipe::simd {
namespace {

using enum Arithmetic;

constexpr int sources_of(Arithmetic operation) { return operation < Add ? 1 : (operation < MulAdd ? 2 : 3); }

template <Arithmetic operation>
inline F32 compute(F32 a, F32 b, F32 c) {
  if constexpr (operation == Abs) return canonical(abs_f32(a));
  if constexpr (operation == Neg) return canonical(-a);
  if constexpr (operation == Relu) return max_f32(a, F32{});
  if constexpr (operation == Exp) return exp_f32(a);
  if constexpr (operation == Ln) return log_f32(a);
  if constexpr (operation == Log2) return canonical(log_f32(a) * 0x1.715476p0F);
  if constexpr (operation == Log10) return canonical(log_f32(a) * 0x1.bcb7b2p-2F);
  if constexpr (operation == Sqrt) return sqrt_f32(a);
  if constexpr (operation == Add) return canonical(a + b);
  if constexpr (operation == Sub) return canonical(a - b);
  if constexpr (operation == Mul) return canonical(a * b);
  if constexpr (operation == Div) return divide_f32(a, b);
  if constexpr (operation == Max) return max_f32(a, b);
  if constexpr (operation == Min) return min_f32(a, b);
  if constexpr (operation == AbsSub) return canonical(abs_f32(a - b));
  if constexpr (operation == ExpSub) return exp_f32(a - b);
  if constexpr (operation == Prelu) return a >= 0.0F ? a : canonical(a * b);
  if constexpr (operation == MulAdd) return canonical(fused_multiply_add(b, c, a));
}

template <Arithmetic operation>
const Instruction* compute_f32(Frame& frame, const Instruction* instruction) {
  constexpr int kSources = sources_of(operation);
  auto& result = operand<Register>(frame, instruction, 0);
  const auto& a = operand<Register>(frame, instruction, 1);
  const auto& b = operand<Register>(frame, instruction, kSources > 1 ? 2 : 1);
  const auto& c = operand<Register>(frame, instruction, kSources);
  const auto& mask = operand<Mask>(frame, instruction, kSources + 1);
  for_each_part([&](int part) __attribute__((always_inline)) {
    set_part(result, part, compute<operation>(part_of<F32>(a, part), part_of<F32>(b, part), part_of<F32>(c, part)));
  });
  return finish<uint32_t>(result, mask, instruction);
}

using VectorFunction = F32 (*)(F32, F32, F32);

// The 16-bit floats share one driver, as they are rarely computed on.
template <class Lanes>
[[gnu::noinline]] const Instruction* drive_narrow(Frame& frame, const Instruction* instruction, VectorFunction function,
                                                  int sources) {
  auto& result = operand<Register>(frame, instruction, 0);
  const auto& a = operand<Register>(frame, instruction, 1);
  const auto& b = operand<Register>(frame, instruction, sources > 1 ? 2 : 1);
  const auto& c = operand<Register>(frame, instruction, sources);
  auto half = [&](int index) {
    auto wide = [&](const Register& source) { return Lanes::widen(part_of<Halves>(source, index)); };
    return Lanes::narrow(function(wide(a), wide(b), wide(c)));
  };
  for (int part = 0; part < kParts; ++part) set_part(result, part, joined(half(2 * part), half(2 * part + 1)));
  return finish<uint16_t>(result, operand<Mask>(frame, instruction, sources + 1), instruction);
}

template <class Lanes, Arithmetic operation>
const Instruction* compute_narrow(Frame& frame, const Instruction* instruction) {
  return drive_narrow<Lanes>(frame, instruction, compute<operation>, sources_of(operation));
}

template <Arithmetic operation>
Handler for_floats(DType dtype) {
  if (dtype == DType::FP16) return compute_narrow<F16Lanes, operation>;
  if (dtype == DType::BF16) return compute_narrow<BF16Lanes, operation>;
  return dtype == DType::FP32 ? compute_f32<operation> : nullptr;
}

template <class T, Arithmetic operation>
const Instruction* combine_bits(Frame& frame, const Instruction* instruction) {
  constexpr int kSources = sources_of(operation);
  auto& result = operand<Register>(frame, instruction, 0);
  const auto& first = operand<Register>(frame, instruction, 1);
  const auto& second = operand<Register>(frame, instruction, kSources);
  const auto& mask = operand<Mask>(frame, instruction, kSources + 1);
  for_each_part([&](int part) {
    const auto a = part_of<U32>(first, part);
    const auto b = part_of<U32>(second, part);
    set_part(result, part, operation == Not ? ~a : (operation == And ? a & b : (operation == Or ? a | b : a ^ b)));
  });
  return finish<T>(result, mask, instruction);
}

template <Arithmetic operation>
Handler for_bits(DType dtype) {
  return by_width(static_cast<int>(bytes_of(dtype)), []<class T>(T) -> Handler { return combine_bits<T, operation>; });
}

Handler find_arithmetic(Arithmetic operation, DType dtype) {
  switch (operation) {
    case Abs: return for_floats<Abs>(dtype);
    case Neg: return for_floats<Neg>(dtype);
    case Relu: return for_floats<Relu>(dtype);
    case Exp: return for_floats<Exp>(dtype);
    case Ln: return for_floats<Ln>(dtype);
    case Log2: return for_floats<Log2>(dtype);
    case Log10: return for_floats<Log10>(dtype);
    case Sqrt: return for_floats<Sqrt>(dtype);
    case Add: return for_floats<Add>(dtype);
    case Sub: return for_floats<Sub>(dtype);
    case Mul: return for_floats<Mul>(dtype);
    case Div: return for_floats<Div>(dtype);
    case Max: return for_floats<Max>(dtype);
    case Min: return for_floats<Min>(dtype);
    case AbsSub: return for_floats<AbsSub>(dtype);
    case ExpSub: return for_floats<ExpSub>(dtype);
    case Prelu: return for_floats<Prelu>(dtype);
    case MulAdd: return for_floats<MulAdd>(dtype);
    case Not: return for_bits<Not>(dtype);
    case And: return for_bits<And>(dtype);
    case Or: return for_bits<Or>(dtype);
    case Xor: return for_bits<Xor>(dtype);
    default: return nullptr;
  }
}

template <class Lanes>
[[gnu::noinline]] const Instruction* drive_comparison(Frame& frame, const Instruction* instruction,
                                                      Comparison comparison) {
  using Stored = typename Lanes::Stored;
  constexpr int kWidth = sizeof(typename Lanes::Element);
  constexpr int kStep = sizeof(Stored);
  const auto& first = operand<Register>(frame, instruction, 1);
  const auto& second = operand<Register>(frame, instruction, 2);
  const auto& mask = operand<Mask>(frame, instruction, 3);
  uint64_t bits[4];
  for (int word = 0; word < 4; ++word) {
    uint64_t lanes = 0;
    for (int byte = 0; byte < 64; byte += kStep) {
      const auto a = Lanes::widen(load<Stored>(first.bytes + 64 * word + byte));
      const auto b = Lanes::widen(load<Stored>(second.bytes + 64 * word + byte));
      const uint64_t equal = comparison == Comparison::Lt ? 0 : true_lanes(a == b);
      lanes |= (comparison >= Comparison::Lt ? equal | true_lanes(a < b) : equal) << byte / kWidth;
    }
    if (comparison == Comparison::Ne) lanes = ~lanes;
    for (int width = 1; width < kWidth; width *= 2) lanes = spread_bits(lanes);
    bits[word] = lanes & mask.bits[word];
  }
  set_mask(operand<Mask>(frame, instruction, 0), bits);
  return instruction + 1;
}

template <class Lanes, Comparison comparison>
const Instruction* compare(Frame& frame, const Instruction* instruction) {
  return drive_comparison<Lanes>(frame, instruction, comparison);
}

template <class Lanes>
Handler comparison_of(Comparison comparison) {
  using enum Comparison;
  constexpr Handler kHandlers[]{compare<Lanes, Eq>, compare<Lanes, Ne>, compare<Lanes, Lt>, compare<Lanes, Le>};
  return kHandlers[static_cast<int>(comparison)];
}

Handler find_comparison(Comparison comparison, DType dtype) {
  switch (dtype) {
    case DType::FP32: return comparison_of<F32Lanes>(comparison);
    case DType::FP16: return comparison_of<F16Lanes>(comparison);
    case DType::BF16: return comparison_of<BF16Lanes>(comparison);
    case DType::Int8: return comparison_of<IntegerLanes<int8_t>>(comparison);
    case DType::Int16: return comparison_of<IntegerLanes<int16_t>>(comparison);
    case DType::Int32: return comparison_of<IntegerLanes<int32_t>>(comparison);
    case DType::Int64: return comparison_of<IntegerLanes<int64_t>>(comparison);
    case DType::UInt8: return comparison_of<IntegerLanes<uint8_t>>(comparison);
    case DType::UInt16: return comparison_of<IntegerLanes<uint16_t>>(comparison);
    case DType::UInt32: return comparison_of<IntegerLanes<uint32_t>>(comparison);
    case DType::UInt64: return comparison_of<IntegerLanes<uint64_t>>(comparison);
    default: return nullptr;
  }
}

// A tree that combines neighbours, so that the order is the same at every vector width.
template <Reduction reduction>
const Instruction* reduce_f32(Frame& frame, const Instruction* instruction) {
  const auto& source = operand<Register>(frame, instruction, 1);
  const auto& mask = operand<Mask>(frame, instruction, 2);
  constexpr float kNeutral = reduction == Reduction::Sum ? 0 : (reduction == Reduction::Max ? -kInfinity : kInfinity);
  auto pairs = [](F32 low, F32 high) {
    const F32 a = alternate<0>(low, high);
    const F32 b = alternate<1>(low, high);
    return reduction == Reduction::Sum ? a + b : (reduction == Reduction::Max ? max_f32(a, b) : min_f32(a, b));
  };
  F32 level[kParts];
  for_each_part([&](int part) {
    level[part] = blend(active_lanes<float>(mask, part), part_of<F32>(source, part), splat<F32>(kNeutral));
  });
#pragma GCC unroll 4
  for (int count = kParts / 2; count > 0; count /= 2) {
    for (int i = 0; i < count; ++i) level[i] = pairs(level[2 * i], level[2 * i + 1]);
  }
#pragma GCC unroll 4
  for (int count = kFloatLanes; count > 1; count /= 2) level[0] = pairs(level[0], level[0]);
  const U32 total = as<U32>(canonical(level[0]));
  U32 first = blend(1, total, U32{});
  if constexpr (reduction != Reduction::Sum) {
    uint64_t winners = 0;
    for_each_part([&](int part) {
      winners |= true_lanes(as<U32>(canonical(part_of<F32>(source, part))) == total) << part * kFloatLanes;
    });
    winners &= mask.lanes32;
    first = blend(2, splat<U32>(static_cast<uint32_t>(winners == 0 ? 0 : __builtin_ctzll(winners))), first);
  }
  auto& result = operand<Register>(frame, instruction, 0);
  for_each_part([&](int part) { set_part(result, part, part == 0 ? first : U32{}); });
  return instruction + 1;
}

Handler find_reduction(Reduction reduction) {
  if (reduction == Reduction::Sum) return reduce_f32<Reduction::Sum>;
  return reduction == Reduction::Max ? reduce_f32<Reduction::Max> : reduce_f32<Reduction::Min>;
}

}  // namespace

template <>
const vf::ComputeKernels& table_for<vf::ComputeKernels, kTarget>() {
  static constexpr ComputeKernels kTable{find_arithmetic, find_comparison, find_reduction};
  return kTable;
}

}  // namespace tilepipe::simd
