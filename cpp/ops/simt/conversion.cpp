// Conversions of a thread's scalars.

#include "numerics/convert.h"
#include "ops/simt/records.h"
#include "ops/vector/cast.h"

namespace tilepipe::simt {
namespace {

using namespace param;

enum : uint8_t { kValue, kDType, kMode };

const Instruction* cast(Frame& frame, const Instruction* instruction) {
  const DType from = operand_dtype(*instruction);
  const DType to = result_dtype(*instruction);

  ConvertMode how = scalar_conversion(from, to);
  how.rounding = rounding_of(instruction->site->op->args[kMode]).value_or(how.rounding);
  result(frame, *instruction) = convert_bits(operand(frame, *instruction, 0), from, to, how);
  return instruction + 1;
}

void verify_cast(Call& call) {
  const DType to = call[kDType].as<DType>();
  if (rounding_of(call[kMode]) == Rounding::Odd && (call[kValue].dtype() != DType::FP32 || to != DType::FP16))
    call.fail(Code::InvalidArgument, "has CAST_ODD only from FP32 to FP16");
  call.returns(Type::scalar(to));
}

const Instruction* reinterpret(Frame& frame, const Instruction* instruction) {
  result(frame, *instruction) = extend(operand(frame, *instruction, 0), result_dtype(*instruction));
  return instruction + 1;
}

void verify_bitcast(Call& call) {
  const DType from = call[kValue].dtype();
  const DType to = call[kDType].as<DType>();
  if (bits_of(from) != bits_of(to))
    call.fail(Code::DTypeMismatch, cat("needs dtypes of one width, not ", from, " and ", to));
  call.returns(Type::scalar(to));
}

const Instruction* round_to_whole(Frame& frame, const Instruction* instruction) {
  const double whole = whole_number(real_of(operand(frame, *instruction, 0), operand_dtype(*instruction)),
                                    static_cast<Rounding>(instruction->site->op->def->variant));
  // As measured on boards, every zero is positive.
  result(frame, *instruction) = bits_of_real(whole == 0 ? 0 : whole, result_dtype(*instruction));
  return instruction + 1;
}

void verify_round(Call& call) {
  const DType dtype = unify(call, 1, kFloats);
  const bool converts = call.op.args.size() > kDType && !call[kDType].is_none();
  call.returns(Type::scalar(converts ? call[kDType].as<DType>() : dtype));
}

const Family family(Scope::SimtFunction, [](Registry& registry) {
  const Param target = dtype("dtype").of(kArithmetic);
  registry.add({.name = "simt.cast",
                .doc = "Converts a scalar. Without a mode it rounds as C does.",
                .params = {scalar("value"), target, choice("mode", round_mode_enum()).keyword().defaults_to(0)},
                .verify = verify_cast,
                .decode = always<cast>});
  registry.add({.name = "simt.bitcast",
                .doc = "The same bits as another dtype of their width.",
                .params = {scalar("value"), target},
                .verify = verify_bitcast,
                .decode = always<reinterpret>});
  auto add = [&](std::string_view name, Rounding rounding, std::string_view doc) {
    std::vector params{scalar("value")};
    if (rounding <= Rounding::NearestAway) params.push_back(target.keyword().optional());
    registry.add({.name = name,
                  .doc = doc,
                  .params = params,
                  .variant = static_cast<int>(rounding),
                  .verify = verify_round,
                  .decode = always<round_to_whole>});
  };
  add("simt.rint", Rounding::NearestEven, "The nearest whole number; ties go to even.");
  add("simt.round", Rounding::NearestAway, "The nearest whole number; ties go away from zero.");
  add("simt.floor", Rounding::Floor, "Rounds down to a whole number.");
  add("simt.ceil", Rounding::Ceil, "Rounds up to a whole number.");
  add("simt.trunc", Rounding::TowardZero, "Rounds toward zero to a whole number.");
});

}  // namespace
}  // namespace tilepipe::simt
