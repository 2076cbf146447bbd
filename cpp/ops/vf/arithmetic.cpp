// Lane-wise arithmetic and logic on registers. A scalar operand becomes a register first, which loops then hoist.

#include "ops/vf/records.h"
#include "ops/vf/rules.h"

namespace tilepipe::vf {
namespace {

using namespace param;
using namespace lanewise;

Lanewise operation_of(const Op& op) { return static_cast<Lanewise>(op.def->variant); }

const Instruction* combine_masks(Frame& frame, const Instruction* instruction) {
  const Lanewise operation = operation_of(op_of(instruction));
  auto word = [&](int i) {
    auto of = [&](int slot) { return operand<Mask>(frame, instruction, slot).bits[i]; };
    return compute_lane(operation, DType::UInt64, of(1), of(2)) & of(sources_of(operation) + 1);
  };
  set_mask(operand<Mask>(frame, instruction, 0), {word(0), word(1), word(2), word(3)});
  return instruction + 1;
}

Handler decode_arithmetic(const Op& op) {
  if (op.args[0].is(Kind::Mask)) return combine_masks;
  const Handler fast = compute_kernels().arithmetic(operation_of(op), op.results[0]->type.dtype);
  return fast != nullptr ? fast : compute_lanes;
}

SweepForm sweep_arithmetic(const Op& op) {
  if (op.args[0].is(Kind::Mask)) return {};
  const DType dtype = op.results[0]->type.dtype;
  return {.kernel = sweep_kernels().arithmetic(operation_of(op), dtype),
          .sources = sources_of(operation_of(op)),
          .mask_width = width_of(dtype),
          .may_saturate_integers = !is_float(dtype) && kSaturating.has(operation_of(op))};
}

void verify_arithmetic(Call& call) {
  const Lanewise operation = operation_of(call.op);
  const std::vector<Param>& params = call.op.def->params;
  Type type = call[0].type();
  for (int i = 1; i < sources_of(operation); ++i) {
    if (call[i].is_scalar()) {
      // So that a large count does not wrap into range as it is narrowed.
      const Operand scalar = kShifts.has(operation) ? call.builder.call("min", {call[i], 64}) : call[i];
      call.op.args[i] = splat(call.builder, scalar, type.dtype);
    }
    require_alike(call, 0, i);
    if (!kBitwise.has(operation) && (is_float(type.dtype) || is_float(call[i].dtype()))) call.require_same_dtype(0, i);
  }
  for (int i = 0; i < std::ssize(params); ++i) {
    if (params[i].name == "dtype" && type.kind == Kind::Register) type.dtype = same_width_dtype(call, i, type.dtype);
  }
  call.returns(type);
}

// The forms of a multiply-add differ in which operand is the addend, and in whether the target supplies it.
enum class Form : uint8_t { AddsToFirst, MultipliesFirst };

template <Form form, bool reads_target>
Operand expand_multiply_add(Call& call) {
  constexpr int kFirst = reads_target ? 0 : 1;
  constexpr int kOld = reads_target ? 4 : 0;
  if (call[kFirst + 3].as<Merge>() == Merge::Merging)
    call.fail(Code::Unsupported, "has no MERGING mode on the device", "merge its result with vf.select");
  const Operand& old = required_target(call, kOld);
  const Operand& a = call[kFirst];
  Operand b = call[kFirst + 1];
  call.require_same_dtype(kOld, kFirst);
  if (b.is_scalar()) {
    b = splat(call.builder, b, a.dtype());
  } else {
    call.require_same_dtype(kFirst, kFirst + 1);
  }
  if (form == Form::MultipliesFirst) return call.builder.call("ir.vf_multiply_add", {old, a, b, call[kFirst + 2]});
  return call.builder.call("ir.vf_multiply_add", {a, b, old, call[kFirst + 2]});
}

template <Form form>
void add_multiply_add(Registry& registry, std::string_view name, std::string_view explicit_name, std::string_view doc,
                      const Param& first, const Param& second) {
  add_operation(registry, {.name = name,
                           .doc = doc,
                           .params = {first, second, mask(), merge_mode(), target(Implicit::Target)},
                           .expand = expand_multiply_add<form, true>,
                           .rules = {second.name == "scalar" ? &kTypedScalar : &kOneDType}});
  add_operation(registry, {.name = explicit_name,
                           .doc = doc,
                           .params = {reg("dst"), first, second, mask(), merge_mode()},
                           .expand = expand_multiply_add<form, false>});
}

Operand expand_exp_sub(Call& call) {
  enum : uint8_t { kFirst, kSecond, kMask, kLayout, kDType };
  call.require_same_dtype(kFirst, kSecond);
  if (dtype_or(call[kDType], DType::FP32) != DType::FP32) call.fail(Code::DTypeMismatch, "always gives FP32");
  Builder& builder = call.builder;
  if (call[kFirst].dtype() == DType::FP32)
    return builder.call("ir.vf_exp_sub", {call[kFirst], call[kSecond], call[kMask]});
  auto widened = [&](const Operand& source) {
    return builder.call("vf.astype", {source, call[kMask], DType::FP32, call[kLayout]});
  };
  const Operand first = widened(call[kFirst]);
  const Operand second = widened(call[kSecond]);
  // Widening a register of ones shows which results the mask reaches.
  const Operand ones = widened(splat(builder, 1, DType::FP16));
  const Operand reached = builder.call("vf.ne", {ones, 0, all_lanes(builder, DType::FP32)});
  return builder.call("ir.vf_exp_sub", {first, second, reached});
}

const Instruction* multiply_long(Frame& frame, const Instruction* instruction) {
  const DType dtype = op_of(instruction).args[0].dtype();
  Register low{};
  Register high{};
  for_each_active(operand<Mask>(frame, instruction, 4), 4, [&](int lane) {
    const uint64_t whole = get_lane(operand<Register>(frame, instruction, 2), lane, dtype) *
                           get_lane(operand<Register>(frame, instruction, 3), lane, dtype);
    set_lane(low, lane, dtype, whole);
    set_lane(high, lane, dtype, whole >> 32);
  });
  operand<Register>(frame, instruction, 0) = low;
  operand<Register>(frame, instruction, 1) = high;
  return instruction + 1;
}

// Subtraction adds the complement, so there a set carry means that nothing is borrowed.
template <bool subtracts>
const Instruction* add_with_carry(Frame& frame, const Instruction* instruction) {
  Register result{};
  uint64_t carries[4]{};
  for_each_active(operand<Mask>(frame, instruction, 5), 4, [&](int lane) {
    const uint64_t b = get_lane(operand<Register>(frame, instruction, 3), lane, DType::UInt32);
    const uint64_t sum = get_lane(operand<Register>(frame, instruction, 2), lane, DType::UInt32) +
                         (subtracts ? b ^ 0xFFFFFFFF : b) +
                         (has_bit(operand<Mask>(frame, instruction, 4), 4 * lane) ? 1 : 0);
    set_lane(result, lane, DType::UInt32, sum);
    carries[lane / 16] |= sum >> 32 << lane % 16 * 4;
  });
  set_mask(operand<Mask>(frame, instruction, 0), carries);
  operand<Register>(frame, instruction, 1) = result;
  return instruction + 1;
}

void verify_carry(Call& call) {
  call.returns(mask_type(call[0].dtype()));
  call.returns(call[0].type());
}

void define_lanewise(Registry& registry) {
  auto add = [&](std::string_view name, std::string_view doc, Lanewise operation, std::vector<Param> params,
                 std::initializer_list<Param> options = {}) {
    Rules rules;
    if (params.size() > 1 && params[1].accepts.has(Kind::Register) && !kShifts.has(operation)) rules = {&kOneDType};
    if (params.back().name == "scalar" && (operation == Mul || operation == Prelu)) rules = {&kTypedScalar};
    params.insert(params.end(), {mask(), merge_mode()});
    params.insert(params.end(), options);
    add_instruction(registry, {.name = name,
                               .doc = doc,
                               .params = std::move(params),
                               .flow = Flow::Lanewise,
                               .cost = cost_of(operation),
                               .variant = static_cast<int>(operation),
                               .verify = verify_arithmetic,
                               .decode = decode_arithmetic,
                               .decode_sweep = sweep_arithmetic,
                               .rules = std::move(rules)});
  };
  const Param precision = Param{"precision", {Kind::String, Kind::Bool}}.constant().optional().only_in(kToday);
  const Param view = dtype("dtype").optional().only_in(kAugust);
  const Param real = reg("src", kFloats).in_august(kWithoutBF16);
  const Param with_sign = reg("src", kFloats | kSignedIntegers).in_august(kWithoutBF16);
  add("vf.abs", "The absolute value of each lane.", Abs, {with_sign});
  add("vf.neg", "Each lane with its sign changed.", Neg, {with_sign});
  add("vf.relu", "The larger of each lane and zero.", Relu,
      {with_sign.in_august(kWithoutBF16 - DTypeSet{DType::Int8, DType::Int16})});
  add("vf.exp", "The exponential of each lane.", Exp, {real}, {precision});
  add("vf.ln", "The natural logarithm of each lane.", Log, {real}, {precision});
  add("vf.log", "The natural logarithm of each lane.", Log, {real}, {precision});
  add("vf.log2", "The natural logarithm of each lane, times 1 / ln 2.", Log2, {real}, {precision});
  add("vf.log10", "The natural logarithm of each lane, times 1 / ln 10.", Log10, {real}, {precision});
  add("vf.sqrt", "The square root of each lane.", Sqrt, {real}, {precision});

  const std::vector two{reg("src0", kArithmetic), reg("src1", kArithmetic)};
  const std::vector two_floats{reg("src0", kFloats), reg("src1", kFloats)};
  add("vf.add", "Adds two registers.", Add, two, {target()});
  add("vf.sub", "Subtracts the second register from the first.", Sub, two);
  add("vf.mul", "Multiplies two registers.", Mul, {two[0].in_august(kWideLanes), two[1]});
  add("vf.div", "Divides the first register by the second.", Div, {two[0].in_august(kWithoutBF16), two[1]},
      {precision});
  add("vf.max", "The larger of each pair of lanes.", Max, two, {target()});
  add("vf.min", "The smaller of each pair of lanes.", Min, two, {target()});
  add("vf.abs_sub", "The absolute difference of each pair of lanes.", AbsSub,
      {two_floats[0].in_august(kWithoutBF16), two_floats[1]});
  add("vf.prelu", "Multiplies each negative lane by its slope.", Prelu, {real, reg("slope", kFloats)});
  add("ir.vf_exp_sub", {}, ExpDif, two_floats);
  add("ir.vf_multiply_add", {}, MulAdd, {reg("src0"), reg("src1"), reg("addend")});

  const std::vector with_scalar{reg("src", kArithmetic).also_named("src0"), scalar("scalar").also_named("scaler")};
  add("vf.adds", "Adds a scalar to each lane.", Add, with_scalar);
  add("vf.subs", "Subtracts a scalar from each lane.", Sub, with_scalar);
  add("vf.muls", "Multiplies each lane by a scalar.", Mul, {with_scalar[0].in_august(kWithoutBF16), with_scalar[1]});
  add("vf.maxs", "The larger of each lane and a scalar.", Max, with_scalar);
  add("vf.mins", "The smaller of each lane and a scalar.", Min, with_scalar);
  add("vf.leaky_relu", "Multiplies each negative lane by a scalar.", Prelu, {real, scalar("scalar")});

  const std::vector bits{reg_or_mask("src0"), reg_or_mask("src1")};
  add("vf.not_", "Inverts the bits of a register or a mask.", Not,
      {reg_or_mask("src").in_august(kScalarTypes - DType::BF16)});
  add("vf.and_", "The bitwise and of two registers or masks.", And, bits);
  add("vf.or_", "The bitwise or of two registers or masks.", Or, bits);
  add("vf.xor", "The bitwise exclusive or of two registers or masks.", Xor, bits, {view});
  const std::vector shifted{reg("src", kIntegers),
                            reg("shift", kIntegers).in_august(kSignedIntegers).or_else(Kind::Integer)};
  add("vf.shift_left", "Shifts each lane left, by a scalar or by its own count.", Shl, shifted);
  add("vf.shift_right", "Shifts each lane right, keeping the sign of a signed dtype.", Shr, shifted,
      {view.of(kIntegers)});
}

const Family family(Scope::VectorFunction, [](Registry& registry) {
  define_lanewise(registry);
  add_multiply_add<Form::AddsToFirst>(
      registry, "vf.axpy", "vf.axpy_acc", "dst + src * scalar, rounded once.",
      reg("src", kArithmetic).in_august({DType::FP16, DType::FP32, DType::Int64, DType::UInt64}), scalar("scalar"));
  add_multiply_add<Form::AddsToFirst>(registry, "vf.mul_add_dst", "vf.mul_add_dst_acc",
                                      "dst + src0 * src1, rounded once.",
                                      reg("src0", kArithmetic).in_august(kWideLanes), reg("src1"));
  add_multiply_add<Form::MultipliesFirst>(registry, "vf.mul_dst_add", "vf.mul_dst_add_acc",
                                          "dst * src0 + src1, rounded once.",
                                          reg("src0", kArithmetic).in_august(kFloats), reg("src1"));
  const DTypeSet halves_or_floats{DType::FP16, DType::FP32};
  add_operation(registry,
                {.name = "vf.exp_sub",
                 .doc = "exp(src0 - src1) in FP32. Of FP16 sources, `layout` picks the even or the odd lanes.",
                 .params = {reg("src0", halves_or_floats), reg("src1", halves_or_floats), mask(), cast_layout(),
                            dtype("dtype").optional()},
                 .expand = expand_exp_sub,
                 .rules = {&kWideResult}});

  const Param first = reg("src0", {DType::Int32, DType::UInt32});
  const Param second = reg("src1", first.dtypes);
  add_instruction(registry, {.name = "vf.mull",
                             .doc = "The low and the high halves of each 64-bit product.",
                             .params = {first, second, mask(), merge_mode().only_in(kAugust)},
                             .traits = Trait::KeepsLanes,
                             .verify =
                                 [](Call& call) {
                                   call.returns(call[0].type());
                                   call.returns(call[0].type());
                                 },
                             .decode = always<multiply_long>});
  add_instruction(registry, {.name = "vf.addc",
                             .doc = "Adds two registers and a mask of carries. Gives the new carries and the sums.",
                             .params = {first, second, mask("carry_src"), mask(), merge_mode().only_in(kAugust)},
                             .traits = Trait::KeepsLanes,
                             .verify = verify_carry,
                             .decode = always<add_with_carry<false>>});
  add_instruction(registry,
                  {.name = "vf.subc",
                   .doc = "Subtracts with borrows, which are the clear bits of a mask. Gives the new mask and "
                          "the differences.",
                   .params = {first, second, mask("borrow_src"), mask(), merge_mode().only_in(kAugust)},
                   .traits = Trait::KeepsLanes,
                   .verify = verify_carry,
                   .decode = always<add_with_carry<true>>});
});

}  // namespace

const Instruction* compute_lanes(Frame& frame, const Instruction* instruction) {
  const Lanewise operation = operation_of(op_of(instruction));
  const DType dtype = op_of(instruction).results[0]->type.dtype;
  const int sources = sources_of(operation);
  return map_lanes(frame, instruction, operand<Mask>(frame, instruction, sources + 1), [&](int lane) {
    auto of = [&](int slot) {
      return slot > sources ? 0 : get_lane(operand<Register>(frame, instruction, slot), lane, dtype);
    };
    return compute_lane(operation, dtype, of(1), of(2), of(3), body_of(frame).saturates_integers);
  });
}

}  // namespace tilepipe::vf
