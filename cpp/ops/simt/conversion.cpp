// Conversions of a thread's scalars.

#include "numerics/convert.h"
#include "ops/simt/crowds.h"
#include "ops/simt/records.h"
#include "ops/vector/cast.h"

namespace tilepipe::simt {
namespace {

using namespace param;

enum : uint8_t { kValue, kDType, kMode };

struct Cast {
  explicit Cast(const Instruction& instruction)
      : from(operand_dtype(instruction)), to(result_dtype(instruction)), how(scalar_conversion(from, to)) {
    how.rounding = rounding_of(instruction.site->op->args[kMode]).value_or(how.rounding);
  }
  Slot operator()(const Operands& in) const { return convert_bits(in[0], from, to, how); }

  const DType from, to;
  ConvertMode how;
  const int arity = 1;
};

// As scalar code converts, but that a NaN of BF16 does not keep its bits.
bool cast_plainly(ThreadBlock& team, const Instruction& instruction) {
  if (operand_dtype(instruction) == result_dtype(instruction)) return copy_in_crowd(team, instruction);
  if (operand_dtype(instruction) != DType::BF16 || result_dtype(instruction) != DType::FP32)
    return convert_in_crowd(team, instruction);
  return map_crowd(team, instruction, 1, [](const Operands& in) { return bits_of_float(float_of(in[0] << 16)); });
}

CrowdHandler decode_cast(const Op& op) {
  const Rounding usual = scalar_conversion(op.args[kValue].dtype(), op.results[0]->type.dtype).rounding;
  return rounding_of(op.args[kMode]).value_or(usual) == usual ? cast_plainly : apply_in_crowd<Cast>;
}

void verify_cast(Call& call) {
  const DType to = call[kDType].as<DType>();
  if (rounding_of(call[kMode]) == Rounding::Odd && (call[kValue].dtype() != DType::FP32 || to != DType::FP16))
    call.fail(Code::InvalidArgument, "has CAST_ODD only from FP32 to FP16");
  call.returns(Type::scalar(to));
}

struct Reinterpretation {
  explicit Reinterpretation(const Instruction& instruction) : to(result_dtype(instruction)) {}
  Slot operator()(const Operands& in) const { return extend(in[0], to); }

  const DType to;
  const int arity = 1;
};

void verify_bitcast(Call& call) {
  const DType from = call[kValue].dtype();
  const DType to = call[kDType].as<DType>();
  if (bits_of(from) != bits_of(to))
    call.fail(Code::DTypeMismatch, cat("needs dtypes of one width, not ", from, " and ", to));
  call.returns(Type::scalar(to));
}

struct WholeNumber {
  explicit WholeNumber(const Instruction& instruction)
      : from(operand_dtype(instruction)),
        to(result_dtype(instruction)),
        rounding(static_cast<Rounding>(instruction.site->op->def->variant)) {}
  Slot operator()(const Operands& in) const {
    const double whole = whole_number(real_of(in[0], from), rounding);
    // As measured on boards, every zero is positive.
    return bits_of_real(whole == 0 ? 0 : whole, to);
  }

  const DType from, to;
  const Rounding rounding;
  const int arity = 1;
};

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
                .decode = always<apply<Cast>>,
                .decode_crowd = decode_cast});
  registry.add({.name = "simt.bitcast",
                .doc = "The same bits as another dtype of their width.",
                .params = {scalar("value"), target},
                .flow = Flow::Copy,
                .verify = verify_bitcast,
                .decode = always<apply<Reinterpretation>>,
                .decode_crowd = always<apply_in_crowd<Reinterpretation>>});
  auto add = [&](std::string_view name, Rounding rounding, std::string_view doc) {
    std::vector params{scalar("value")};
    if (rounding <= Rounding::NearestAway) params.push_back(target.keyword().optional());
    registry.add({.name = name,
                  .doc = doc,
                  .params = params,
                  .variant = static_cast<int>(rounding),
                  .verify = verify_round,
                  .decode = always<apply<WholeNumber>>,
                  .decode_crowd = always<apply_in_crowd<WholeNumber>>});
  };
  add("simt.rint", Rounding::NearestEven, "The nearest whole number; ties go to even.");
  add("simt.round", Rounding::NearestAway, "The nearest whole number; ties go away from zero.");
  add("simt.floor", Rounding::Floor, "Rounds down to a whole number.");
  add("simt.ceil", Rounding::Ceil, "Rounds up to a whole number.");
  add("simt.trunc", Rounding::TowardZero, "Rounds toward zero to a whole number.");
});

}  // namespace
}  // namespace tilepipe::simt
