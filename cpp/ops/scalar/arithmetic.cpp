// Scalar operators. Operands are first promoted to one dtype; integers wrap; FP16 and BF16 are computed in FP32.
#include <bit>
#include <cmath>
#include <type_traits>

#include "ir/builder.h"
#include "machine/handlers.h"
#include "numerics/convert.h"

namespace tilepipe {
namespace {

using namespace param;

enum class Operator : uint8_t {
  Add,
  Sub,
  Mul,
  Min,
  Max,
  Div,
  FloorDiv,
  FloorMod,
  CeilDiv,
  TruncDiv,
  TruncMod,
  And,
  Or,
  Xor,
  ShiftLeft,
  ShiftRight,
  Eq,
  Ne,
  Lt,
  Le,
  Gt,
  Ge,
};
using enum Operator;

constexpr bool divides(Operator op) { return op >= FloorDiv && op <= TruncMod; }
constexpr bool is_bitwise(Operator op) { return op >= And && op <= ShiftRight; }
constexpr bool compares(Operator op) { return op >= Eq; }

template <Operator op, class T>
bool compare(T a, T b) {
  if constexpr (op == Eq) return a == b;
  if constexpr (op == Ne) return a != b;
  if constexpr (op == Lt) return a < b;
  if constexpr (op == Le) return a <= b;
  if constexpr (op == Gt) return a > b;
  return a >= b;
}

template <Operator op, class T>
Slot divide(T a, T b) {
  constexpr bool is_quotient = op == FloorDiv || op == CeilDiv || op == TruncDiv;
  if constexpr (std::is_signed_v<T>) {
    // The lowest value divided by -1 traps on x86.
    if (b == -1) return is_quotient ? 0 - static_cast<Slot>(a) : 0;
    if ((op == FloorDiv || op == FloorMod) && a % b != 0 && (a < 0) != (b < 0))
      return is_quotient ? a / b - 1 : a % b + b;
  }
  if (op == CeilDiv && a % b != 0 && (a > 0) == (b > 0)) return a / b + 1;
  return is_quotient ? a / b : a % b;
}

// A signed value keeps its sign in all 64 bits.
template <class T>
Slot extended(T value) {
  return static_cast<Slot>(value);  // NOLINT(bugprone-signed-char-misuse)
}

template <Operator op, class T>
T integer_result(T a, T b) {
  const Slot x = extended(a);
  const Slot y = extended(b);
  if constexpr (op == Add) return static_cast<T>(x + y);
  if constexpr (op == Sub) return static_cast<T>(x - y);
  if constexpr (op == Mul) return static_cast<T>(x * y);
  if constexpr (op == Min) return b < a ? b : a;
  if constexpr (op == Max) return b > a ? b : a;
  if constexpr (op == And) return static_cast<T>(x & y);
  if constexpr (op == Or) return static_cast<T>(x | y);
  if constexpr (op == Xor) return static_cast<T>(x ^ y);
  if constexpr (op == ShiftLeft) return static_cast<T>(y < 64 ? x << y : 0);
  if constexpr (op == ShiftRight) return static_cast<T>(y < 8 * sizeof(T) ? a >> y : a >> (8 * sizeof(T) - 1) >> 1);
  return static_cast<T>(divide<op>(a, b));
}

template <Operator op>
float float_result(float a, float b) {
  if constexpr (op == Add) return a + b;
  if constexpr (op == Sub) return a - b;
  if constexpr (op == Mul) return a * b;
  if constexpr (op == Div) return a / b;
  if constexpr (op == Min || op == Max) {
    // As measured on boards: NaN wins, and -0 ranks below +0.
    if (std::isnan(a) || std::isnan(b)) return a + b;
    return (a == b ? std::signbit(a) : a < b) == (op == Min) ? a : b;
  }
  if constexpr (op == FloorDiv || op == TruncDiv) return std::floor(a / b);
  if constexpr (op == CeilDiv) return std::ceil(a / b);
  const float rest = std::fmod(a, b);
  return op == FloorMod && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

template <class T>
T value_of(Slot slot) {
  if constexpr (std::is_integral_v<T>)
    return static_cast<T>(slot);
  else
    return std::bit_cast<float>(static_cast<uint32_t>(slot));
}

template <Operator op, class T>
const Instruction* binary(Frame& frame, const Instruction* instruction) {
  const T a = value_of<T>(frame.slots[instruction->slot[1]]);
  const T b = value_of<T>(frame.slots[instruction->slot[2]]);
  Slot& result = frame.slots[instruction->slot[0]];
  if constexpr (compares(op)) {
    result = compare<op>(a, b) ? 1 : 0;
  } else if constexpr (std::is_integral_v<T>) {
    if (divides(op) && b == 0) halt_at(frame, instruction, Code::DivisionByZero, "an integer is divided by zero");
    result = extended(integer_result<op>(a, b));
  } else {
    const float real = float_result<op>(a, b);
    result = std::isnan(real) ? 0x7FFFFFFF : std::bit_cast<uint32_t>(real);
  }
  return instruction + 1;
}

template <Operator op>
Handler handler_for(DType dtype) {
  switch (dtype) {
    case DType::Int8: return binary<op, int8_t>;
    case DType::Int16: return binary<op, int16_t>;
    case DType::Int32: return binary<op, int32_t>;
    case DType::Int64: return binary<op, int64_t>;
    case DType::UInt8: return binary<op, uint8_t>;
    case DType::UInt16: return binary<op, uint16_t>;
    case DType::UInt32: return binary<op, uint32_t>;
    case DType::UInt64: return binary<op, uint64_t>;
    default: return binary<op, float>;
  }
}

template <int... ops>
Handler find_handler(Operator op, DType dtype, std::integer_sequence<int, ops...> /*all*/) {
  return std::array{handler_for<static_cast<Operator>(ops)>...}.at(static_cast<int>(op))(dtype);
}

Handler find_handler(Operator op, DType dtype) {
  return find_handler(op, dtype, std::make_integer_sequence<int, static_cast<int>(Ge) + 1>());
}

// Operands of "ir.binary".
enum : uint8_t { kLhs, kRhs, kOperator };

// Runs the operator's own handler, so that a folded result cannot differ from a computed one.
Slot fold(Operator op, DType dtype, Slot lhs, Slot rhs) {
  std::array<Slot, 3> slots{0, lhs, rhs};
  Frame frame;
  frame.slots = slots.data();
  const Instruction instruction{.slot = {0, 1, 2}};
  find_handler(op, dtype)(frame, &instruction);
  return slots[0];
}

Operand expand_operator(Call& call) {
  Builder& builder = call.builder;
  auto op = static_cast<Operator>(call.op.def->variant);
  // Releases before September 2026 divide as C does.
  if (call.dialect() == Dialect::August2026 && (op == FloorDiv || op == FloorMod))
    op = op == FloorDiv ? TruncDiv : TruncMod;
  DType dtype = promote(call[kLhs].dtype(), call[kRhs].dtype());
  if (is_bitwise(op) && is_float(dtype)) call.fail(Code::TypeMismatch, "needs integers, not floats");
  if (op == Div && !is_float(dtype)) dtype = DType::FP32;
  const DType computed = is_float(dtype) ? DType::FP32 : dtype;
  Value lhs = builder.cast(call[kLhs], computed);
  Value rhs = builder.cast(call[kRhs], computed);
  const DType result_type = compares(op) ? DType::Bool : computed;
  Operand result;
  if (lhs->constant && rhs->constant && !(divides(op) && rhs->constant == 0)) {
    result = builder.constant(result_type, fold(op, computed, *lhs->constant, *rhs->constant));
  } else {
    result = builder.call("ir.binary", {lhs, rhs, static_cast<int>(op)});
  }
  return compares(op) ? result : builder.cast(result, dtype);
}

void verify_binary(Call& call) {
  const auto op = call[kOperator].as<Operator>();
  if (divides(op) && call[kRhs].known_integer() == 0)
    call.builder.fail(Code::DivisionByZero, "an integer is divided by zero");
  if (op <= Max) call.op.traits = Trait::Pure;
  call.returns(Type::scalar(compares(op) ? DType::Bool : call[kLhs].dtype()));
}

const Instruction* convert_integer(Frame& frame, const Instruction* instruction) {
  frame.slots[instruction->slot[0]] =
      extend(frame.slots[instruction->slot[1]], instruction->site->op->results[0]->type.dtype);
  return instruction + 1;
}

const Instruction* convert_any(Frame& frame, const Instruction* instruction) {
  const DType from = instruction->site->leaves[0].dtype;
  const DType to = instruction->site->op->results[0]->type.dtype;
  frame.slots[instruction->slot[0]] =
      convert_bits(frame.slots[instruction->slot[1]], from, to, scalar_conversion(from, to));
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
  auto add = [&](std::string_view name, Operator op, std::string_view doc = {}) {
    registry.add({.name = name,
                  .doc = doc,
                  .params = {scalar("lhs"), scalar("rhs")},
                  .variant = static_cast<int>(op),
                  .expand = expand_operator});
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
  add("scalar.lshift", ShiftLeft);
  add("scalar.rshift", ShiftRight);
  add("scalar.eq", Eq);
  add("scalar.ne", Ne);
  add("scalar.lt", Lt);
  add("scalar.le", Le);
  add("scalar.gt", Gt);
  add("scalar.ge", Ge);
  add("ceildiv", CeilDiv, "The quotient of two scalars, rounded up.");
  add("min", Min, "The smaller of two scalars.");
  add("max", Max, "The larger of two scalars.");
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
                .decode = decode_convert});
  registry.add(
      {.name = "ir.binary",
       .params = {scalar("lhs"), scalar("rhs"), integer("operator").constant()},
       .construct = Construct::Operator,
       .verify = verify_binary,
       .decode = [](const Op& op) { return find_handler(op.args[kOperator].as<Operator>(), op.args[kLhs].dtype()); }});
});

}  // namespace
}  // namespace tilepipe
