#include "ops/vf/kernels/whole_registers.h"

namespace tilepipe::simd {
namespace {

template <Lanewise operation>
struct Compute {
  template <class Lanes>
  static const Instruction* of(Frame& frame, const Instruction* instruction) {
    constexpr int kSources = sources_of(operation);
    if (kSaturating.has(operation) && __is_same(Lanes, IntegerLanes<typename Lanes::Element>) &&
        body_of(frame).saturates_integers)
      return compute_lanes(frame, instruction);
    auto& result = operand<Register>(frame, instruction, 0);
    const auto& a = operand<Register>(frame, instruction, 1);
    const auto& b = operand<Register>(frame, instruction, kSources > 1 ? 2 : 1);
    const auto& c = operand<Register>(frame, instruction, kSources);
    const auto& mask = operand<Mask>(frame, instruction, kSources + 1);
    compute_register<operation, Lanes>(result.bytes, a.bytes, b.bytes, c.bytes);
    return finish<typename Lanes::Element>(result, mask, instruction);
  }
};

template <Lanewise comparison>
struct Compare {
  template <class Lanes>
  static const Instruction* of(Frame& frame, const Instruction* instruction) {
    using Stored = typename Lanes::Stored;
    constexpr int kWidth = sizeof(typename Lanes::Element);
    const auto& first = operand<Register>(frame, instruction, 1);
    const auto& second = operand<Register>(frame, instruction, 2);
    uint64_t bits[4];
    for (int word = 0; word < 4; ++word) {
      uint64_t lanes = 0;
      for (int byte = 0; byte < 64; byte += sizeof(Stored)) {
        const auto a = Lanes::widen(load<Stored>(first.bytes + 64 * word + byte));
        const auto b = Lanes::widen(load<Stored>(second.bytes + 64 * word + byte));
        const uint64_t found = holds(comparison, true_lanes(a < b), true_lanes(a == b), true_lanes(a > b));
        lanes |= (found & ~uint64_t{0} >> (64 - kLanesOf<Stored>)) << byte / kWidth;
      }
      for (int width = 1; width < kWidth; width *= 2) lanes = spread_bits(lanes);
      bits[word] = lanes & operand<Mask>(frame, instruction, 3).bits[word];
    }
    set_mask(operand<Mask>(frame, instruction, 0), bits);
    return instruction + 1;
  }
};

Handler find_comparison(Lanewise comparison, DType dtype) {
  return with_constant(comparison, [dtype]<Lanewise op>() -> Handler {
    if constexpr (kComparisons.has(op)) return for_numbers<Handler, Compare<op>>(dtype);
    return nullptr;
  });
}

// A tree that combines neighbours, so that the order is the same at every vector width.
template <Lanewise reduction>
struct Reduce {
  template <class Lanes>
  static const Instruction* of(Frame& frame, const Instruction* instruction) {
    using Stored = typename Lanes::Stored;
    constexpr int kVectors = kRegisterBytes / sizeof(Stored);
    constexpr float kNeutral = reduction == Add ? 0 : (reduction == Max ? -kInfinity : kInfinity);
    const auto& source = operand<Register>(frame, instruction, 1);
    const auto& mask = operand<Mask>(frame, instruction, 2);
    const uint64_t* active = kVectors == kParts ? &mask.lanes32 : mask.lanes16;
    auto lanes_of = [&](int part) { return Lanes::widen(part_of<Stored>(source, part)); };
    auto bits_of = [&](int part) { return active[part * kFloatLanes / 64] >> part * kFloatLanes % 64; };
    auto pairs = [](F32 low, F32 high) { return combine<reduction>(alternate<0>(low, high), alternate<1>(low, high)); };
    F32 level[kVectors];
#pragma GCC unroll 16
    for (int part = 0; part < kVectors; ++part)
      level[part] = blend(bits_of(part), lanes_of(part), splat<F32>(kNeutral));
#pragma GCC unroll 5
    for (int count = kVectors / 2; count > 0; count /= 2) {
      for (int i = 0; i < count; ++i) level[i] = pairs(level[2 * i], level[2 * i + 1]);
    }
#pragma GCC unroll 4
    for (int count = kFloatLanes; count > 1; count /= 2) level[0] = pairs(level[0], level[0]);
    const F32 total = canonical(level[0]);
    uint64_t winner = 0;
    for (int part = 0; reduction != Add && part < kVectors; ++part) {
      const uint64_t found = true_lanes(as<U32>(canonical(lanes_of(part))) == as<U32>(total)) & bits_of(part);
      if (found == 0) continue;
      winner = part * kFloatLanes + __builtin_ctzll(found);
      break;
    }
    const uint64_t value = kVectors == kParts ? as<U32>(total)[0] : static_cast<uint64_t>(Lanes::narrow(total)[0]);
    const Vector<uint64_t> first{value | winner << 8 * sizeof(typename Lanes::Element)};
    auto& result = operand<Register>(frame, instruction, 0);
    for_each_part([&](int part) { set_part(result, part, part == 0 ? first : Vector<uint64_t>{}); });
    return instruction + 1;
  }
};

Handler find_reduction(Lanewise reduction, DType dtype) {
  if (reduction == Add) return for_floats<Handler, Reduce<Add>>(dtype);
  return reduction == Max ? for_floats<Handler, Reduce<Max>>(dtype) : for_floats<Handler, Reduce<Min>>(dtype);
}

}  // namespace

template <>
const vf::ComputeKernels& table_for<vf::ComputeKernels, kTarget>() {
  static constexpr ComputeKernels kTable{find_kernel<Handler, Compute>, find_comparison, find_reduction};
  return kTable;
}

}  // namespace tilepipe::simd
