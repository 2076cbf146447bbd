#include "simd/kernels/math.h"
#include "simd/kernels/rows.h"

namespace tilepipe::simd {
namespace {

template <class Lanes, class Operation, int... source>
void map_rows(const Rows& problem) {
  using Stored = typename Lanes::Stored;
  constexpr int64_t kStep = sizeof(Stored);
  const Rows rows = problem;
  const int64_t bytes = rows.cols * static_cast<int64_t>(sizeof(typename Lanes::Element));
  const int64_t rest = bytes % kStep;
  Stored repeated[sizeof...(source)];
  for (int64_t row = 0; row < rows.rows; ++row) {
    RowReader<Lanes> in[] = {{rows.sources[source], row, repeated[source]}...};
    std::byte* out = rows.dst + row * rows.dst_pitch;
    for (const std::byte* end = out + (bytes - rest); out != end; out += kStep) {
      store(out, Lanes::narrow(Operation::template apply<Lanes>(Lanes::widen(in[source].whole())...)));
    }
    if (rest == 0) continue;
    store_part(out, Lanes::narrow(Operation::template apply<Lanes>(Lanes::widen(in[source].part(rest))...)), rest);
  }
}

template <class V>
constexpr int kLaneBits = sizeof(V{}[0]) * 8;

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

template <Lanewise operation>
struct Meaning {
  using enum Lanewise;

  template <class Lanes, class V>
  static V apply(V a, V b = V{}, V c = V{}) {
    if constexpr (__is_same(V, F32)) {
      return of_floats<Lanes>(a, b, c);
    } else {
      return of_integers(a, b);
    }
  }

  template <class Lanes>
  static F32 of_floats(F32 a, F32 b, F32 c) {
    if constexpr (operation == Neg) return -a;
    if constexpr (operation == Abs) return abs_f32(a);
    if constexpr (operation == Relu) return max_f32(a, F32{});
    if constexpr (operation == Exp) return exp_f32(a);
    if constexpr (operation == Log) return log_f32(a);
    if constexpr (operation == Sqrt) return sqrt_f32(a);
    if constexpr (operation == Rsqrt) return rsqrt_f32(a);
    if constexpr (operation == Recip) return divide_f32(splat<F32>(1.0F), a);
    if constexpr (operation == Add) return a + b;
    if constexpr (operation == Sub) return a - b;
    if constexpr (operation == Mul) return a * b;
    if constexpr (operation == Div) return divide_f32(a, b);
    if constexpr (operation == Max) return max_f32(a, b);
    if constexpr (operation == Min) return min_f32(a, b);
    if constexpr (operation == ExpDif)
      return exp_f32(__is_same(Lanes, F32Lanes) ? a - b : Lanes::widen(Lanes::narrow(a - b)));
    if constexpr (operation == MulAdd)
      return __is_same(Lanes, F32Lanes) ? fused_multiply_add(a, b, c) : multiply_add_to_odd(a, b, c);
  }

  template <class V>
  static V of_integers(V a, V b) {
    constexpr int kTop = kLaneBits<V> - 1;
    if constexpr (operation == Copy) return a;
    if constexpr (operation == Neg) return -a;
    if constexpr (operation == Abs) return (a >> kTop) != 0 ? -a : a;
    if constexpr (operation == Relu) return (a >> kTop) != 0 ? V{} : a;
    if constexpr (operation == Not) return ~a;
    if constexpr (operation == Add) return a + b;
    if constexpr (operation == Sub) return a - b;
    if constexpr (operation == Mul) return a * b;
    if constexpr (operation == Max) return a > b ? a : b;
    if constexpr (operation == Min) return a < b ? a : b;
    if constexpr (operation == And) return a & b;
    if constexpr (operation == Or) return a | b;
    if constexpr (operation == Xor) return a ^ b;
    // A count that is negative or not below the width shifts every bit out.
    if constexpr (operation == Shl) return (b & kTop) == b ? a << (b & kTop) : V{};
    if constexpr (operation == Shr) return (b & kTop) == b ? a >> (b & kTop) : a >> kTop >> 1;
  }

  template <class Lanes>
  static void of(const Rows& problem) {
    if constexpr (operation < Add) {
      map_rows<Lanes, Meaning, 0>(problem);
    } else if constexpr (operation < MulAdd) {
      map_rows<Lanes, Meaning, 0, 1>(problem);
    } else {
      map_rows<Lanes, Meaning, 0, 1, 2>(problem);
    }
  }
};

template <Lanewise operation>
constexpr auto on_floats = for_floats<RowKernel, Meaning<operation>>;
template <Lanewise operation>
constexpr auto on_bits = for_bits<RowKernel, Meaning<operation>>;
template <Lanewise operation>
constexpr auto on_signed = for_signed<RowKernel, Meaning<operation>>;

// Where signed and unsigned integers give the same bits.
template <Lanewise operation>
RowKernel wrapping(DType dtype) {
  return first_of(on_floats<operation>(dtype), on_bits<operation>(dtype));
}

template <Lanewise operation>
RowKernel ordering(DType dtype) {
  return first_of(on_signed<operation>(dtype), wrapping<operation>(dtype));
}

RowKernel find_lanewise(Lanewise operation, DType dtype) {
  using enum Lanewise;
  const bool is_unsigned = dtype >= DType::UInt4 && dtype <= DType::UInt64;
  switch (operation) {
    case Copy: return on_bits<Copy>(dtype);
    case Neg: return wrapping<Neg>(dtype);
    case Abs: return is_unsigned ? nullptr : wrapping<Abs>(dtype);
    case Relu: return is_unsigned ? nullptr : wrapping<Relu>(dtype);
    case Not: return on_bits<Not>(dtype);
    case Exp: return on_floats<Exp>(dtype);
    case Log: return on_floats<Log>(dtype);
    case Sqrt: return on_floats<Sqrt>(dtype);
    case Rsqrt: return on_floats<Rsqrt>(dtype);
    case Recip: return on_floats<Recip>(dtype);
    case Add: return wrapping<Add>(dtype);
    case Sub: return wrapping<Sub>(dtype);
    case Mul: return wrapping<Mul>(dtype);
    case Div: return on_floats<Div>(dtype);
    case Rem: return nullptr;
    case Max: return ordering<Max>(dtype);
    case Min: return ordering<Min>(dtype);
    case And: return on_bits<And>(dtype);
    case Or: return on_bits<Or>(dtype);
    case Xor: return on_bits<Xor>(dtype);
    case Shl: return on_bits<Shl>(dtype);
    case Shr: return first_of(on_signed<Shr>(dtype), on_bits<Shr>(dtype));
    case ExpDif: return on_floats<ExpDif>(dtype);
    case MulAdd: return on_floats<MulAdd>(dtype);
  }
  return nullptr;
}

}  // namespace

template <>
const ElementwiseKernels& table_for<ElementwiseKernels, kTarget>() {
  static constexpr ElementwiseKernels kTable{.lanewise = find_lanewise};
  return kTable;
}

}  // namespace tilepipe::simd
