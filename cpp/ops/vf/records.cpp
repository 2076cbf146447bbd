#include "ops/vf/records.h"

#include <algorithm>

#include "machine/exec.h"

namespace tilepipe::vf {
namespace {

// The enums here are made on first use, as other files ask for them while the library loads.
const EnumDef& merge_enum() {
  static const EnumDef kMergeMode{"MergeMode", {"ZEROING", "MERGING"}};
  return kMergeMode;
}

Operand expand_instruction(Call& call) {
  Op& op = call.op;
  bool merges = false;
  Operand old;
  Operand active;
  for (size_t i = 0; i < op.args.size(); ++i) {
    const Param& param = op.def->params[i];
    if (param.enum_type == &merge_enum()) merges = op.args[i].as<Merge>() == Merge::Merging;
    if (param.name == "preg") active = op.args[i];
    if (param.implicit == Implicit::TargetIfMerging) std::swap(old, op.args[i]);
  }
  if (merges && (op.def->params.back().implicit == Implicit::No || active.is_none()))
    call.fail(Code::Unsupported, "has no MERGING mode on the device", "merge its result with vf.select");
  call.builder.region->ops.push_back(op);
  if (op.results.size() > 1) return std::vector<Operand>(op.results.begin(), op.results.end());
  return merges ? merged(call.builder, old, op.results[0], active) : op.results[0];
}

}  // namespace

Param reg(std::string_view name, DTypeSet allowed) { return Param{name, Kind::Register}.of(allowed); }
Param reg_or_mask(std::string_view name) { return {name, {Kind::Register, Kind::Mask}}; }
Param mask(std::string_view name) { return Param{name, Kind::Mask}.steering(); }
Param merge_mode(std::string_view name) { return param::choice(name, merge_enum()).defaults_to(Merge::Zeroing); }
Param target(Implicit when) { return reg_or_mask("dst").keyword().optional().supplied(when); }

Param cast_layout() {
  static const EnumDef kCastLayout{"CastLayout", {"ZERO", "ONE", "TWO", "THREE"}};
  return param::choice("layout", kCastLayout).defaults_to(0);
}

Param round_mode() {
  // The first six are in the order of Rounding.
  static const EnumDef kRoundMode{
      "VFRoundMode", {"CAST_RINT", "CAST_ROUND", "CAST_FLOOR", "CAST_CEIL", "CAST_TRUNC", "CAST_ODD", "CAST_HYBRID"}};
  return param::choice("round_mode", kRoundMode).optional();
}

void add_operation(Registry& registry, OpDef def) {
  for (Param& param : def.params) {
    if (param.is_variadic || !param.by_keyword_in.empty()) continue;
    const bool is_option = param.is_constant || param.enum_type != nullptr;
    param = is_option ? param.by_keyword() : param.by_position(param.is_optional ? kAugust : kEveryDialect);
  }
  registry.add(std::move(def));
}

void add_instruction(Registry& registry, OpDef def) {
  def.expand = expand_instruction;
  def.traits = def.traits | Trait::Pure;
  if (def.cost == Cost::Scalar) def.cost = Cost::Vector;
  add_operation(registry, std::move(def));
}

const ComputeKernels& compute_kernels() { return simd::kernels<ComputeKernels>(); }
const MoveKernels& move_kernels() { return simd::kernels<MoveKernels>(); }

DType dtype_or(const Operand& argument, DType fallback) { return argument.is_none() ? fallback : argument.as<DType>(); }

DType same_width_dtype(const Call& call, int index, DType fallback) {
  const DType dtype = dtype_or(call[index], fallback);
  if (width_of(dtype) != width_of(fallback))
    call.fail(Code::DTypeMismatch, cat("needs a `dtype` as wide as ", fallback, ", not ", dtype));
  return dtype;
}

void require_alike(const Call& call, int first, int second) {
  if (call[first].type().kind != call[second].type().kind) {
    call.fail(Code::TypeMismatch,
              cat("needs two registers or two masks, not ", call[first].describe(), " and ", call[second].describe()));
  }
  if (call[first].is(Kind::Register) && width_of(call[first]) != width_of(call[second]))
    call.require_same_dtype(first, second);
}

Value splat(Builder& builder, const Operand& scalar, DType dtype) {
  if (!kScalarTypes.has(dtype)) builder.fail(Code::DTypeMismatch, cat("a scalar cannot be ", dtype));
  return builder.call("ir.vf_splat", {builder.cast(scalar, dtype), dtype}).value();
}

Value all_lanes(Builder& builder, DType dtype) {
  return builder.call("vf.create_mask", {}, {{"dtype", dtype}}).value();
}

Operand merged(Builder& builder, const Operand& old, const Operand& fresh, const Operand& active) {
  if (!old.is(Kind::Register) && fresh.is(Kind::Register)) return builder.call("ir.vf_fill_active", {fresh, active});
  const Operand kept = old.is(Kind::Register) ? old : splat(builder, -1, DType::Int32);
  return builder.call("ir.vf_merge", {fresh, kept, active});
}

const Operand& required_target(const Call& call, int index) {
  if (!call[index].is(Kind::Register)) {
    call.fail(Code::UndefinedName, "adds to the register that it is assigned to, and that holds nothing yet",
              cat("give the name a value first, as in `total = vf.full(0, ...)`, then write `total = vf.",
                  call.op.short_name(), "(...)`"));
  }
  return call[index];
}

}  // namespace tilepipe::vf
