// Scalar operators. Operands are first promoted to one dtype; integers wrap; FP16 and BF16 are computed in FP32.
#include <bit>
#include <cmath>
#include <type_traits>

#include "ir/builder.h"
#include "machine/exec.h"
#include "numerics/convert.h"
#include "numerics/lanewise.h"
#include "ops/simt/crowds.h"

namespace tilepipe {
namespace {

using namespace param;

using namespace lanewise;

// `T` is the operands' type. A slot holds an integer extended to 64 bits, or the bits of a float.
template <Lanewise op, class T>
const Instruction* compute(Frame& frame, const Instruction* instruction) {
  using Number =
      std::conditional_t<std::is_floating_point_v<T>, T, std::conditional_t<std::is_signed_v<T>, int64_t, Slot>>;
  auto number = [](Slot bits) {
    if constexpr (std::is_floating_point_v<T>)
      return std::bit_cast<float>(static_cast<uint32_t>(bits));
    else
      return static_cast<Number>(bits);
  };
  const Slot a = frame.slots[instruction->slot[1]], b = frame.slots[instruction->slot[2]];
  Slot& result = frame.slots[instruction->slot[0]];
  if constexpr (kComparisons.has(op)) {
    result = holds(op, number(a) < number(b), number(a) == number(b), number(a) > number(b)) & 1;
  } else if constexpr (std::is_integral_v<T>) {
    if (kDivisions.has(op) && b == 0)
      halt_at(frame, instruction, Code::DivisionByZero, "an integer is divided by zero");
    result = Number{static_cast<T>(on_integers<op, Number, 64>(a, b, Slot{0}))};
  } else {
    const float real = on_floats<op, uint32_t>(number(a), number(b));
    // An operation of one source hands on the NaN that it was given.
    result = std::isnan(real) && sources_of(op) > 1 ? 0x7FFFFFFF : std::bit_cast<uint32_t>(real);
  }
  return instruction + 1;
}

Handler find_handler(Lanewise operation, DType dtype) {
  return with_constant(operation, [dtype]<Lanewise op>() -> Handler {
    switch (dtype) {
      case DType::Int8: return compute<op, int8_t>;
      case DType::Int16: return compute<op, int16_t>;
      case DType::Int32: return compute<op, int32_t>;
      case DType::Int64: return compute<op, int64_t>;
      case DType::UInt8: return compute<op, uint8_t>;
      case DType::UInt16: return compute<op, uint16_t>;
      case DType::UInt32: return compute<op, uint32_t>;
      case DType::UInt64: return compute<op, uint64_t>;
      default: return compute<op, float>;
    }
  });
}

// Operands of "ir.binary".
enum : uint8_t { kLhs, kRhs, kOperator };

// Runs the operator's own handler, so that a folded result cannot differ from a computed one.
Slot fold(Lanewise op, DType dtype, Slot lhs, Slot rhs) {
  std::array<Slot, 3> slots{0, lhs, rhs};
  Frame frame;
  frame.slots = slots.data();
  const Instruction instruction{.slot = {0, 1, 2}};
  find_handler(op, dtype)(frame, &instruction);
  return slots[0];
}

// Computes in `dtype`, or in FP32 for a narrower float. Constants are folded.
Operand emit_operator(Builder& builder, Lanewise op, DType dtype, const Operand& first, const Operand& second) {
  const DType computed = is_float(dtype) ? DType::FP32 : dtype;
  Value lhs = builder.cast(first, computed);
  Value rhs = builder.cast(second, computed);
  const bool compares = kComparisons.has(op);
  Operand result;
  const bool divides_by_zero = kDivisions.has(op) && !is_float(dtype) && rhs->constant == 0;
  if (lhs->constant && rhs->constant && !divides_by_zero) {
    result = builder.constant(compares ? DType::Bool : computed, fold(op, computed, *lhs->constant, *rhs->constant));
  } else {
    result = builder.call("ir.binary", {lhs, rhs, static_cast<int>(op)});
  }
  return compares ? result : builder.cast(result, dtype);
}

// The result has its operand's dtype, and a bool counts as INT64.
Operand expand_unary(Call& call) {
  Builder& builder = call.builder;
  const auto op = static_cast<Lanewise>(call.op.def->variant);
  const DType dtype = call[0].dtype() == DType::Bool ? DType::Int64 : call[0].dtype();
  if (is_float(dtype)) return emit_operator(builder, op, dtype, call[0], 0);
  Value value = builder.cast(call[0], dtype);
  return op != Abs || is_unsigned(dtype) ? value : builder.call("max", {value, builder.call("scalar.neg", {value})});
}

Operand expand_operator(Call& call) {
  auto op = static_cast<Lanewise>(call.op.def->variant);
  DType dtype = promote(call[kLhs].dtype(), call[kRhs].dtype());
  if ((kBitwise | kShifts).has(op) && is_float(dtype)) call.fail(Code::TypeMismatch, "needs integers, not floats");
  if (op == Div && !is_float(dtype)) dtype = DType::FP32;
  const bool floors = op == FloorMod || (op == FloorDiv && !is_float(dtype));
  if (floors && !call.has_todays_meaning("`//` and `%`, which rounded toward zero")) op = op == FloorMod ? Rem : Div;
  return emit_operator(call.builder, op, dtype, call[kLhs], call[kRhs]);
}

void verify_binary(Call& call) {
  const auto op = call[kOperator].as<Lanewise>();
  if (kDivisions.has(op) && call[kRhs].known_integer() == 0)
    call.builder.fail(Code::DivisionByZero, "an integer is divided by zero");
  if (Set{Add, Sub, Mul, Max, Min}.has(op)) call.op.traits = Trait::Pure;
  if (op == Mul || op == Shl) call.op.traits = call.op.traits | Trait::Multiplies;
  call.returns(Type::scalar(kComparisons.has(op) ? DType::Bool : call[kLhs].dtype()));
}

const Instruction* convert_integer(Frame& frame, const Instruction* instruction) {
  frame.slots[instruction->slot[0]] =
      extend(frame.slots[instruction->slot[1]], instruction->site->op->results[0]->type.dtype);
  return instruction + 1;
}

const Instruction* convert_any(Frame& frame, const Instruction* instruction) {
  const DType from = instruction->site->leaves[0].dtype;
  const DType to = instruction->site->op->results[0]->type.dtype;
  frame.slots[instruction->slot[0]] = convert_scalar_bits(frame.slots[instruction->slot[1]], from, to);
  return instruction + 1;
}

Handler decode_convert(const Op& op) {
  return !is_float(op.args[0].dtype()) && is_integer(op.args[1].as<DType>()) ? convert_integer : convert_any;
}

Operand expand_cast(Call& call) { return call.builder.cast(call[0], call[1].as<DType>()); }

// A unary operator as a binary one whose constant has the operand's dtype, so that nothing is promoted.
Operand with_minus_one(Call& call, std::string_view name) {
  return call.builder.call(name, {call[0], call.builder.cast(-1, promote(call[0].dtype(), call[0].dtype()))});
}

const Family family(kAnyScope, [](Registry& registry) {
  auto add = [&](std::string_view name, Lanewise op, std::string_view doc = {}) {
    registry.add({.name = name,
                  .doc = doc,
                  .params = op < Add ? std::vector{scalar("x")} : std::vector{scalar("lhs"), scalar("rhs")},
                  .variant = static_cast<int>(op),
                  .expand = op < Add ? expand_unary : expand_operator});
  };
  add("scalar.add", Add);
  add("scalar.sub", Sub);
  add("scalar.mul", Mul);
  add("scalar.truediv", Div);
  add("scalar.floordiv", FloorDiv);
  add("scalar.mod", FloorMod);
  add("scalar.and", And);
  add("scalar.or", Or);
  add("scalar.xor", Xor);
  add("scalar.lshift", Shl);
  add("scalar.rshift", Shr);
  add("scalar.eq", Eq);
  add("scalar.ne", Ne);
  add("scalar.lt", Lt);
  add("scalar.le", Le);
  add("scalar.gt", Gt);
  add("scalar.ge", Ge);
  add("ceildiv", CeilDiv, "The quotient of two scalars, rounded up.");
  add("min", Min, "The smaller of two scalars.");
  add("max", Max, "The larger of two scalars.");
  add("ceil", Ceil, "Rounds a scalar up, and keeps its dtype.");
  add("floor", Floor, "Rounds a scalar down, and keeps its dtype.");
  add("scalar_abs", Abs, "The magnitude of a scalar. Python's `abs` means this.");
  registry.add({.name = "scalar.neg", .params = {scalar("value")}, .expand = [](Call& call) {
                  return with_minus_one(call, "scalar.mul");
                }});
  registry.add({.name = "scalar.invert", .params = {scalar("value")}, .expand = [](Call& call) {
                  return with_minus_one(call, "scalar.xor");
                }});

  const Param target = dtype("dtype").of(kScalarTypes);
  registry.add({.name = "const",
                .doc = "A constant of the given dtype.",
                .params = {scalar("value").constant(), target},
                .expand = expand_cast});
  registry.add({.name = "astype",
                .doc = "Converts a scalar as C would.",
                .params = {scalar("x"), target},
                .expand = expand_cast});
  registry.add({.name = "ir.convert",
                .params = {scalar("value"), target},
                .construct = Construct::Convert,
                .traits = Trait::Pure,
                .verify = [](Call& call) { call.returns(Type::scalar(call[1].as<DType>())); },
                .decode = decode_convert,
                .decode_crowd = always<simt::convert_in_crowd>});
  registry.add(
      {.name = "ir.binary",
       .params = {scalar("lhs"), scalar("rhs"), integer("operator").constant()},
       .construct = Construct::Operator,
       .verify = verify_binary,
       .decode = [](const Op& op) { return find_handler(op.args[kOperator].as<Lanewise>(), op.args[kLhs].dtype()); },
       .decode_crowd =
           [](const Op& op) {
             return simt::operate_in_crowd(op.args[kOperator].as<Lanewise>(), op.args[kLhs].dtype());
           }});
});

}  // namespace
}  // namespace tilepipe
