// The one meaning of each lane-wise operation. Tiles, registers, SIMT threads, scalars and atomics all compute with it.
//
// The templates take plain numbers or the compiler's vectors of them. simd/kernels/meaning.h adds what only the vector
// unit has: its elementary functions, and its division, which has no subnormals.
#pragma once

#include <utility>

#include "numerics/dtype.h"

namespace tilepipe {

// clang-format off
enum class Lanewise : uint8_t {
  // Of one source.
  Copy, Neg, Abs, Relu, Not, Exp, Log, Log2, Log10, Sqrt, Rsqrt, Recip, Floor, Ceil,
  // Of two. Div and Rem cut integers toward zero. ExpDif is exp(a - b), and Prelu multiplies a negative `a` by `b`.
  Add, Sub, Mul, Max, Min, Div, Rem, FloorDiv, FloorMod, CeilDiv, And, Or, Xor, Shl, Shr, AbsSub, ExpDif, Prelu,
  Eq, Ne, Lt, Le, Gt, Ge,
  // a * b + c, rounded once.
  MulAdd,
};
// clang-format on

namespace lanewise {
using enum Lanewise;
using Set = EnumSet<Lanewise>;

constexpr int sources_of(Lanewise operation) { return operation < Add ? 1 : (operation < MulAdd ? 2 : 3); }
constexpr Set kBitwise{Copy, Not, And, Or, Xor}, kShifts{Shl, Shr}, kComparisons{Eq, Ne, Lt, Le, Gt, Ge};
constexpr Set kDivisions{Div, Rem, FloorDiv, FloorMod, CeilDiv};
// On integers these wrap, unless the control register asks for saturation.
constexpr Set kSaturating{Neg, Abs, Add, Sub, Mul, MulAdd};

// Gives `visit.operator()<operation>()`, which turns a run-time operation into a template argument.
template <class Visit>
static auto with_constant(Lanewise operation, Visit visit) {
  return [&]<int... each>(std::integer_sequence<int, each...>) {
    decltype(visit.template operator()<Copy>()) result {};
    (void)((operation == Lanewise{each} && (result = visit.template operator()<Lanewise{each}>(), true)) || ...);
    return result;
  }(std::make_integer_sequence<int, static_cast<int>(MulAdd) + 1>());
}

// For which lanes a comparison holds, given a bit for each lane in which a < b, a == b and a > b. NaN is in none.
static constexpr uint64_t holds(Lanewise comparison, uint64_t less, uint64_t equal, uint64_t greater) {
  if (comparison == Eq || comparison == Ne) return comparison == Eq ? equal : ~equal;
  return (comparison <= Le ? less : greater) | (comparison == Le || comparison == Ge ? equal : 0);
}

// For plain numbers only. A divisor of zero sets every bit.
template <Lanewise operation, class Bits, class Number>
static Bits divided(Number a, Number b) {
  constexpr bool kGivesRest = operation == Rem || operation == FloorMod;
  if (b == 0) return ~Bits{0};
  // The lowest value divided by -1 traps on x86.
  if (b < 0 && b + 1 == 0) return kGivesRest ? 0 : -Bits(a);
  if ((operation == FloorDiv || operation == FloorMod) && a % b != 0 && (a < 0) != (b < 0))
    return kGivesRest ? a % b + b : a / b - 1;
  if (operation == CeilDiv && a % b != 0 && (a > 0) == (b > 0)) return a / b + 1;
  return kGivesRest ? a % b : a / b;
}

// `Bits` is unsigned, so that sums wrap. `Number` has the same lanes, of `kWidth` bits, with the dtype's signedness.
template <Lanewise operation, class Number, int kWidth, class Bits>
static Bits on_integers(Bits a, Bits b, Bits c) {
  constexpr int kTop = kWidth - 1;
  const auto x = Number(a), y = Number(b);
  if constexpr (operation == Neg) return -a;
  if constexpr (operation == Abs) return x < 0 ? -a : a;
  if constexpr (operation == Relu) return x < 0 ? Bits{} : a;
  if constexpr (operation == Not) return ~a;
  if constexpr (operation == Add) return a + b;
  if constexpr (operation == Sub) return a - b;
  if constexpr (operation == Mul) return a * b;
  if constexpr (operation == MulAdd) return a * b + c;
  if constexpr (operation == Max) return x > y ? a : b;
  if constexpr (operation == Min) return x < y ? a : b;
  if constexpr (operation == And) return a & b;
  if constexpr (operation == Or) return a | b;
  if constexpr (operation == Xor) return a ^ b;
  // A count that is negative or not below the width shifts every bit out.
  if constexpr (operation == Shl) return (b & kTop) == b ? a << (b & kTop) : Bits{};
  if constexpr (operation == Shr) return Bits((b & kTop) == b ? x >> (y & kTop) : x >> kTop >> 1);
  if constexpr (kDivisions.has(operation)) return divided<operation, Bits>(x, y);
  return a;
}

// On FP32, whose bits `Bits` holds. Narrower floats are widened first, and the caller makes a NaN canonical.
template <Lanewise operation, class Bits, class Real>
static Real on_floats(Real a, Real b) {
  const auto x = __builtin_bit_cast(Bits, a), y = __builtin_bit_cast(Bits, b);
  auto real = [](Bits bits) { return __builtin_bit_cast(Real, bits); };
  if constexpr (operation == Neg) return -a;
  if constexpr (operation == Abs) return real(x & 0x7FFFFFFF);
  if constexpr (operation == Add) return a + b;
  if constexpr (operation == Sub) return a - b;
  if constexpr (operation == Mul) return a * b;
  if constexpr (operation == Div) return a / b;
  if constexpr (operation == Max || operation == Min) {
    // As measured on boards: NaN wins, and -0 ranks below +0. So the order of the operands never matters.
    const Real chosen = a == b ? real(operation == Max ? x & y : x | y) : ((operation == Max ? a > b : a < b) ? a : b);
    return ((a == a) & (b == b)) ? chosen : real(Bits{} + 0x7FFFFFFF);
  }
  // The rest are for plain numbers only.
  if constexpr (operation == Floor || operation == FloorDiv) return __builtin_floorf(operation == Floor ? a : a / b);
  if constexpr (operation == Ceil || operation == CeilDiv) return __builtin_ceilf(operation == Ceil ? a : a / b);
  if constexpr (operation == Rem || operation == FloorMod) {
    const float rest = __builtin_fmodf(a, b);
    return operation == FloorMod && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
  }
  return a;
}

}  // namespace lanewise

// One lane of any arithmetic dtype, passed as numerics/convert.h passes values. For an operation that on_integers() or
// on_floats() has for that dtype.
uint64_t compute_lane(Lanewise operation, DType dtype, uint64_t a, uint64_t b = 0, uint64_t c = 0,
                      bool saturates = false);

}  // namespace tilepipe
