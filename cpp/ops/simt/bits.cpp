// Functions that are exact on a scalar's bits: those of integers, and abs, min and max.
#include <algorithm>
#include <bit>
#include <cmath>

#include "numerics/convert.h"
#include "numerics/lanewise.h"
#include "ops/simt/crowds.h"
#include "ops/simt/records.h"
#include "ops/storage/atomics.h"
#include "simd/dispatch.h"

namespace tilepipe::simt {
namespace {

__extension__ using Wide = __int128;

struct Bits {
  // Extended to 64 bits as the dtype asks.
  Slot x, y, z;
  DType dtype;

  int width() const { return bits_of(dtype); }
  Slot raw() const { return x & ~Slot{0} >> (64 - width()); }
  Wide exact(Slot bits) const { return is_signed(dtype) ? Wide{static_cast<int64_t>(bits)} : Wide{bits}; }
};

constexpr DTypeSet kWords{DType::Int32, DType::UInt32};
constexpr DTypeSet kLongWords = kWords | DType::Int64 | DType::UInt64;

// The dtype of the result.
enum class Gives : uint8_t { Same, Count, Word, Double };

struct BitFunction {
  std::string_view name;
  int arity;
  DTypeSet dtypes;
  std::string_view doc;
  Slot (*compute)(const Bits& a);
  Gives gives = Gives::Same;
  std::string_view third = "addend";
};

using A = const Bits&;

template <Lanewise operation>
Slot shared(A a) {
  return compute_lane(operation, a.dtype, a.x, a.y);
}

// A NaN loses, and -0 is below +0.
Slot extreme(A a, bool larger) {
  if (a.dtype == DType::FP32 && std::islessgreater(float_of(a.x), float_of(a.y)))
    return bits_of_float(larger ? std::max(float_of(a.x), float_of(a.y)) : std::min(float_of(a.x), float_of(a.y)));
  if (is_integer(a.dtype)) return (a.exact(a.x) > a.exact(a.y)) == larger ? a.x : a.y;
  const Slot bits = atomic_result(larger ? Atomic::Max : Atomic::Min, a.dtype, a.x, a.y);
  return is_float(a.dtype) ? bits_of_real(real_of(bits, a.dtype), a.dtype) : bits;
}

Slot reversed(A a) {
  Slot bits = 0;
  for (int i = 0; i < a.width(); ++i) bits = bits << 1 | (a.x >> i & 1);
  return bits;
}

Slot high_product(A a) {
  __extension__ using Unsigned = unsigned __int128;
  return static_cast<Slot>(static_cast<Unsigned>(a.exact(a.x)) * static_cast<Unsigned>(a.exact(a.y)) >> a.width());
}

Slot product_of_24_bits(A a) {
  auto low = [&](Slot bits) { return static_cast<Slot>(a.exact(bits << 40) >> 40); };
  return low(a.x) * low(a.y);
}

Slot permuted_bytes(A a) {
  const Slot bytes = a.y << 32 | (a.x & 0xFFFFFFFF);
  Slot word = 0;
  for (int i = 0; i < 4; ++i) word |= (bytes >> 8 * (a.z >> 4 * i & 7) & 0xFF) << 8 * i;
  return word;
}

// The first three.
enum : uint8_t { kAbs, kMin, kMax };
constexpr auto kFunctions = std::to_array<BitFunction>({
    {"simt.abs", 1, kArithmetic, "The magnitude.", shared<Lanewise::Abs>},
    {"simt.min", 2, kArithmetic, "The smaller; a NaN is ignored.", [](A a) { return extreme(a, false); }},
    {"simt.max", 2, kArithmetic, "The larger; a NaN is ignored.", [](A a) { return extreme(a, true); }},
    {"simt.min_nan", 2, kFloats, "The smaller, or NaN if either is.", shared<Lanewise::Min>},
    {"simt.max_nan", 2, kFloats, "The larger, or NaN if either is.", shared<Lanewise::Max>},
    {"simt.popcount", 1, kLongWords, "The number of set bits.", [](A a) -> Slot { return std::popcount(a.raw()); },
     Gives::Count},
    {"simt.clz", 1, kLongWords, "The number of leading zero bits.",
     [](A a) -> Slot { return a.width() - std::bit_width(a.raw()); }, Gives::Count},
    {"simt.ffs", 1, kLongWords, "The place of the lowest set bit, from 1, or 0 if there is none.",
     [](A a) -> Slot { return std::bit_width(a.x & -a.x); }, Gives::Count},
    {"simt.brev", 1, kLongWords, "The bits in reverse order.", reversed},
    {"simt.mul_hi", 2, kLongWords, "The upper half of the product.", high_product},
    {"simt.mul24", 2, kWords, "The product of the low 24 bits of each.", product_of_24_bits},
    {"simt.mul_i32_to_i64", 2, kWords, "The product in 64 bits.", [](A a) { return a.x * a.y; }, Gives::Double},
    {"simt.hadd", 2, kWords, "The mean, rounded down.", [](A a) { return (a.x + a.y) >> 1; }},
    {"simt.rhadd", 2, kWords, "The mean, rounded up.", [](A a) { return (a.x + a.y + 1) >> 1; }},
    {"simt.sad", 3, kWords, "abs(lhs - rhs) + addend.",
     [](A a) { return (a.exact(a.x) < a.exact(a.y) ? a.y - a.x : a.x - a.y) + a.z; }, Gives::Word},
    {"simt.byte_perm", 3, kWords, "Four of the eight bytes of lhs and rhs, chosen by the low nibbles of selector.",
     permuted_bytes, Gives::Word, "selector"},
});

void verify_function(Call& call) {
  const BitFunction& function = kFunctions[call.op.def->variant];
  // The third operand is always an unsigned word.
  DType dtype = unify(call, std::min(function.arity, 2), function.dtypes);
  if (function.gives == Gives::Count) dtype = DType::Int32;
  if (function.gives == Gives::Word) dtype = DType::UInt32;
  if (function.gives == Gives::Double) dtype = is_signed(dtype) ? DType::Int64 : DType::UInt64;
  call.returns(Type::scalar(dtype));
}

struct Meaning {
  explicit Meaning(const Instruction& instruction)
      : function(kFunctions[instruction.site->op->def->variant]),
        from(operand_dtype(instruction)),
        to(result_dtype(instruction)) {}
  Slot operator()(const Operands& in) const { return extend(function.compute({in[0], in[1], in[2], from}), to); }

  const BitFunction& function;
  const DType from, to;
  const int arity = function.arity;
};

template <bool larger>
bool extreme_in_crowd(ThreadBlock& team, const Instruction& instruction) {
  return map_crowd(team, instruction, 2,
                   [](const Operands& in) { return extreme({in[0], in[1], 0, DType::FP32}, larger); });
}

bool magnitude_in_crowd(ThreadBlock& team, const Instruction& instruction) {
  return run_kernel(team, instruction, simd::kernels<simd::ColumnKernels>().operation(Lanewise::Abs, DType::FP32), 1);
}

CrowdHandler decode_in_crowd(const Op& op) {
  const DType dtype = op.args[0].dtype();
  if (dtype == DType::FP32 && op.def->variant == kAbs) return magnitude_in_crowd;
  if (op.def->variant != kMin && op.def->variant != kMax) return apply_in_crowd<Meaning>;
  const bool larger = op.def->variant == kMax;
  if (is_integer(dtype)) return operate_in_crowd(larger ? Lanewise::Max : Lanewise::Min, dtype);
  if (dtype != DType::FP32) return apply_in_crowd<Meaning>;
  return larger ? extreme_in_crowd<true> : extreme_in_crowd<false>;
}

const Family family(Scope::SimtFunction, [](Registry& registry) {
  for (int i = 0; i < std::ssize(kFunctions); ++i) {
    const BitFunction& function = kFunctions[i];
    std::vector<Param> params = operands_named(function.arity);
    if (function.arity == 3) params[2] = param::integer(function.third).also_named("z");
    registry.add({.name = function.name,
                  .doc = function.doc,
                  .params = params,
                  .variant = i,
                  .verify = verify_function,
                  .decode = always<apply<Meaning>>,
                  .decode_crowd = decode_in_crowd});
  }
});

}  // namespace
}  // namespace tilepipe::simt
