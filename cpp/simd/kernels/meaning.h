// Lane-wise operations as the vector unit computes them, on tiles and on registers alike.
#pragma once

#include "simd/kernels/division.h"
#include "simd/kernels/math.h"
#include "simd/kernels/rows.h"

namespace tilepipe::simd {
namespace {

using namespace lanewise;

// For operands so short that their product is exact. Rounding the sum to odd lets narrowing round as if once.
inline F32 multiply_add_to_odd(F32 a, F32 b, F32 c) {
  const F32 product = a * b;
  const F32 sum = fused_multiply_add(a, b, c);
  const F32 from_c = sum - product;
  const F32 lost = (product - (sum - from_c)) + (c - from_c);
  // Unsigned, as the step from -0 overflows, in a lane that is then left out.
  const U32 cut = as<U32>(sum) + as<U32>((as<I32>(lost) ^ as<I32>(sum)) < 0);
  return abs_f32(lost) > 0.0F ? as<F32>(cut | 1) : sum;
}

template <Lanewise operation, class Lanes>
inline F32 compute_floats(F32 a, F32 b, F32 c) {
  constexpr bool kIsNarrow = !__is_same(Lanes, F32Lanes);
  if constexpr (operation == Relu) return extreme_f32<Max>(a, F32{});
  if constexpr (operation == Max || operation == Min) return extreme_f32<operation>(a, b);
  if constexpr (operation == Exp) return exp_f32(a);
  if constexpr (operation == Log) return log_f32(a);
  if constexpr (operation == Log2) return log_f32(a) * 0x1.715476p0F;
  if constexpr (operation == Log10) return log_f32(a) * 0x1.bcb7b2p-2F;
  if constexpr (operation == Sqrt) return sqrt_f32(a);
  if constexpr (operation == Rsqrt) return rsqrt_f32(a);
  if constexpr (operation == Recip) return divide_f32(splat<F32>(1.0F), a);
  if constexpr (operation == Div) return divide_f32(a, b);
  if constexpr (operation == AbsSub) return abs_f32(a - b);
  if constexpr (operation == ExpDif) return exp_f32(kIsNarrow ? Lanes::widen(Lanes::narrow(a - b)) : a - b);
  if constexpr (operation == Prelu) return a >= 0.0F ? a : a * b;
  if constexpr (operation == MulAdd) return kIsNarrow ? multiply_add_to_odd(a, b, c) : fused_multiply_add(a, b, c);
  return on_floats<operation, U32>(a, b);
}

// One step of a reduction, which makes a NaN canonical only at its end.
template <Lanewise operation>
inline F32 combine(F32 a, F32 b) {
  return compute_floats<operation, F32Lanes>(a, b, a);
}

// A running result of many steps of Add, Mul, Max, Min or MulAdd, each as cheap as it can be.
template <Lanewise operation>
class Fold {
 public:
  void start(F32 x) { state_ = kByRank ? as<F32>(rank_of(x)) : x; }
  void take(F32 x, F32 factor = F32{}) {
    if constexpr (kByRank) {
      const U32 rank = rank_of(x), best = as<U32>(state_);
      state_ = as<F32>(rank > best ? rank : best);
    } else if constexpr (operation == MulAdd) {
      state_ = fused_multiply_add(x, factor, state_);
    } else {
      state_ = combine<operation>(state_, x);
    }
  }
  F32 result() const {
    if constexpr (!kByRank) return canonical(state_);
    const U32 ordered = as<U32>(state_) + kNaNs;
    return canonical(as<F32>(ordered ^ (as<U32>(~as<I32>(ordered) >> 31) | kSign) ^ kTurn));
  }

 private:
  static constexpr bool kByRank = (operation == Max || operation == Min) && kTarget != Target::Avx512 && !kIsNeon;
  static constexpr uint32_t kSign = 0x80000000, kNaNs = 0x7FFFFF, kTurn = operation == Min ? kSign : 0;

  // Numbers floats in the order in which they win. The NaNs that would come first wrap around to the end.
  static U32 rank_of(F32 x) {
    const U32 bits = as<U32>(x) ^ kTurn;
    return (bits ^ (as<U32>(as<I32>(bits) >> 31) | kSign)) - kNaNs;
  }

  F32 state_;
};

// Most CPUs shift only 32-bit lanes by counts of their own, so each part of a word takes a turn as a whole word.
template <Lanewise operation, class Element>
inline U32 shift_parts(U32 words, U32 counts) {
  constexpr int kBits = 8 * sizeof(Element);
  constexpr uint32_t kPart = (1U << kBits) - 1;
  using Words = std::conditional_t<std::is_signed_v<Element>, I32, U32>;
  U32 result{};
#pragma GCC unroll 4
  for (int low = 0; low < 32; low += kBits) {
    const auto part = U32(Words(words << (32 - kBits - low)) >> (32 - kBits));
    result |= (on_integers<operation, Words, 32>(part, counts >> low & kPart, U32{}) & kPart) << low;
  }
  return result;
}

// One vector of lanes, as they lie in memory.
template <Lanewise operation, class Lanes, class Stored = typename Lanes::Stored>
[[gnu::always_inline]] inline Stored compute(Stored a, Stored b = Stored{}, Stored c = Stored{}) {
  constexpr Set kGiveCanonicalNaN{Relu, Max, Min, Exp, Log, Sqrt, Recip, Div, ExpDif};
  using Element = typename Lanes::Element;
  if constexpr (__is_same(Lanes, F32Lanes) && kGiveCanonicalNaN.has(operation)) {
    return compute_floats<operation, Lanes>(a, b, c);
  } else if constexpr (__is_same(decltype(Lanes::widen(a)), F32)) {
    return Lanes::narrow(compute_floats<operation, Lanes>(Lanes::widen(a), Lanes::widen(b), Lanes::widen(c)));
  } else if constexpr (kDivisions.has(operation)) {
    return divide_lanes<operation>(a, b);
  } else if constexpr (kShifts.has(operation) && sizeof(Element) < 4) {
    return Stored(shift_parts<operation, Element>(U32(a), U32(b)));
  } else {
    using Bits = Vector<std::make_unsigned_t<Element>>;
    return Stored(on_integers<operation, Stored, 8 * sizeof(Element)>(Bits(a), Bits(b), Bits(c)));
  }
}

// `Kernel<operation>::of<Lanes>` for the lanes of the dtype. Null if there is no such kernel.
template <class Pointer, template <Lanewise> class Kernel>
Pointer find_kernel(Lanewise operation, DType dtype) {
  constexpr static Set kOnBoth{Neg, Abs, Relu, Add, Sub, Mul, Max, Min, MulAdd};
  constexpr static Set kOnFloats = kOnBoth | Set{Exp, Log, Log2, Log10, Sqrt, Rsqrt, Recip, Div, AbsSub, ExpDif, Prelu};
  return with_constant(operation, [dtype]<Lanewise op>() {
    Pointer found = nullptr;
    if constexpr (kOnFloats.has(op)) found = for_floats<Pointer, Kernel<op>>(dtype);
    // For the others, signed and unsigned integers give the same bits.
    if constexpr (Set{Abs, Relu, Max, Min, Shr}.has(op))
      found = first_of(found, for_signed<Pointer, Kernel<op>>(dtype));
    if constexpr ((kOnBoth | kBitwise | kShifts).has(op)) found = first_of(found, for_bits<Pointer, Kernel<op>>(dtype));
    if constexpr (op == Div || op == Rem) {
      if (is_integer(dtype))
        found = first_of(for_signed<Pointer, Kernel<op>>(dtype), for_bits<Pointer, Kernel<op>>(dtype));
    }
    return found;
  });
}

}  // namespace
}  // namespace tilepipe::simd
