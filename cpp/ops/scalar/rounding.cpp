// Whole numbers and magnitudes of scalars. Each result has its operand's dtype, and a bool counts as INT64.
#include <bit>
#include <cmath>

#include "ir/builder.h"
#include "machine/handlers.h"

namespace tilepipe {
namespace {

using namespace param;

enum class Unary : uint8_t { Ceil, Floor, Abs };

Slot applied(Unary unary, Slot bits) {
  const auto value = std::bit_cast<float>(static_cast<uint32_t>(bits));
  if (unary == Unary::Abs) return std::bit_cast<uint32_t>(std::fabs(value));
  return std::bit_cast<uint32_t>(unary == Unary::Ceil ? std::ceil(value) : std::floor(value));
}

const Instruction* apply_to_float(Frame& frame, const Instruction* instruction) {
  frame.slots[instruction->slot[0]] =
      applied(static_cast<Unary>(frame.slots[instruction->slot[2]]), frame.slots[instruction->slot[1]]);
  return instruction + 1;
}

Operand expand_unary(Call& call) {
  Builder& builder = call.builder;
  const auto unary = static_cast<Unary>(call.op.def->variant);
  const DType dtype = call[0].dtype() == DType::Bool ? DType::Int64 : call[0].dtype();
  Value value = builder.cast(call[0], is_float(dtype) ? DType::FP32 : dtype);
  if (!is_float(dtype)) {
    if (unary != Unary::Abs || is_unsigned(dtype)) return value;
    return builder.call("max", {value, builder.call("scalar.neg", {value})});
  }
  if (value->constant) return builder.cast(builder.constant(DType::FP32, applied(unary, *value->constant)), dtype);
  return builder.cast(builder.call("ir.unary", {value, static_cast<int>(unary)}), dtype);
}

const Family family(kAnyScope, [](Registry& registry) {
  auto add = [&](std::string_view name, Unary unary, std::string_view doc) {
    registry.add({.name = name,
                  .doc = doc,
                  .params = {scalar("x")},
                  .variant = static_cast<int>(unary),
                  .expand = expand_unary});
  };
  add("ceil", Unary::Ceil, "Rounds a scalar up, and keeps its dtype.");
  add("floor", Unary::Floor, "Rounds a scalar down, and keeps its dtype.");
  add("scalar_abs", Unary::Abs, "The magnitude of a scalar. Python's `abs` means this.");
  registry.add({.name = "ir.unary",
                .params = {scalar("value"), integer("operator").constant()},
                .verify = [](Call& call) { call.returns(Type::scalar(DType::FP32)); },
                .decode = always<apply_to_float>});
});

}  // namespace
}  // namespace tilepipe
