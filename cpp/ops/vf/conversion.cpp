// Conversions between the dtypes of registers.
//
// The wider dtype fills its register. Each of its lanes has room for several of the narrower, and `layout` picks one.

#include "layout/transfer.h"
#include "machine/exec.h"
#include "ops/vf/records.h"
#include "ops/vf/rules.h"

namespace tilepipe::vf {
namespace {

using namespace param;
using enum DType;

const EnumDef kSaturateMode{"SaturateMode", {"OFF", "ON"}};

enum : uint8_t { kSource, kMask, kDType, kLayout, kRounding, kSaturate };

DTypeSet conversions_from(DType dtype) {
  switch (dtype) {
    case Int4: return {Int16, FP16, BF16};
    case Int8: return {Int16, FP16, Int32};
    case UInt8: return {UInt16, FP16, UInt32};
    case FP4:
    case FP4E2M1:
    case FP4E1M2:
    case FP8E8M0: return BF16;
    case HF8: return {FP16, FP32};
    case FP8E5M2:
    case FP8E4M3FN: return FP32;
    case Int16: return {Int4, UInt8, FP16, Int32, UInt32, FP32};
    case UInt16: return {UInt8, UInt32};
    case FP16: return {Int4, Int8, UInt8, HF8, Int16, BF16, Int32, FP32};
    case BF16: return {FP4, FP4E2M1, FP4E1M2, FP8E8M0, FP16, Int32, FP32};
    case Int32: return {UInt8, Int16, UInt16, FP32, Int64};
    case UInt32: return {UInt8, Int16, UInt16};
    case FP32: return {HF8, FP8E5M2, FP8E4M3FN, Int16, FP16, BF16, Int32, Int64};
    case Int64: return {Int32, FP32};
    default: return {};
  }
}

// The narrower lanes that one wider lane has room for.
int layouts_of(DType from, DType to) { return std::max(bits_of(from) / bits_of(to), bits_of(to) / bits_of(from)); }

void require_layout(const Call& call, int index, DType from, DType to) {
  const int layouts = layouts_of(from, to);
  if (layouts > 1 && call[index].integer() >= layouts)
    call.fail(Code::InvalidArgument, cat("from ", from, " to ", to, " has only the layouts ZERO and ONE"));
}

Rounding rounding_of(const Call& call, int index, Rounding fallback) {
  if (call[index].is_none()) return fallback;
  if (call[index].integer() > static_cast<int>(Rounding::Odd))
    call.fail(Code::Unsupported, "cannot round with CAST_HYBRID, whose rule is not published");
  return call[index].as<Rounding>();
}

void verify_astype(Call& call) {
  const DType from = call[kSource].dtype();
  const auto to = call[kDType].as<DType>();
  if (const DTypeSet targets = conversions_from(from); !targets.has(to)) {
    call.fail(Code::DTypeMismatch, cat("cannot convert ", from, " to ", to),
              targets.empty() ? "" : cat("the device converts ", from, " only to ", targets.text()));
  }
  require_layout(call, kLayout, from, to);
  // These are the only roundings that the device has for the two.
  const Rounding usual =
      to == HF8 ? Rounding::NearestAway : (to == FP8E8M0 ? Rounding::TowardZero : Rounding::NearestEven);
  call.op.args[kRounding] = static_cast<int>(rounding_of(call, kRounding, usual));
  call.returns(register_type(to));
}

// What one `astype` does.
struct Cast {
  explicit Cast(const Op& op)
      : from(op.args[kSource].dtype()),
        to(op.args[kDType].as<DType>()),
        layout(layouts_of(from, to) > 1 ? static_cast<int>(op.args[kLayout].integer()) : 0) {}

  bool widens() const { return bits_of(to) > bits_of(from); }
  int wide_bytes() const { return std::max(bits_of(from), bits_of(to)) / 8; }
  int narrow_bits() const { return std::min(bits_of(from), bits_of(to)); }

  DType from, to;
  int layout;
};

ConvertMode mode_of(const Frame& frame, const Op& op) {
  const Cast cast(op);
  ConvertMode mode{op.args[kRounding].as<Rounding>(),
                   frame.owner->control.overflow(cast.to, op.args[kSaturate].integer() != 0)};
  // Widening has one mode: a negative number saturates to an unsigned zero, and floats keep infinities and NaN.
  if (cast.to == FP32 || (cast.widens() && (is_float(cast.to) || !is_float(cast.from))))
    mode.overflow = Overflow::Default;
  if (cast.to == FP8E8M0) mode.overflow = Overflow::SaturateKeepingNaN;
  return mode;
}

// Converts the registers as one row of a tile. Each lane of `Wide` holds the narrow element in the part that the layout
// names.
template <class Wide, class Narrow>
void convert_registers(const Strided* operands, int count, const Frame& frame, const Op& op) {
  constexpr size_t kLanes = kRegisterBytes / sizeof(Wide);
  using Wides = std::array<Wide, kLanes>;
  const Cast cast(op);
  const int shift = 8 * cast.layout * static_cast<int>(sizeof(Narrow));
  alignas(64) std::array<Wides, Sweep::kMaxIterations> wide;
  alignas(64) std::array<std::array<Narrow, kLanes>, Sweep::kMaxIterations> narrow;
  for (int i = 0; i < count; ++i) {
    std::memcpy(&wide[i], operands[1].data + i * operands[1].step, kRegisterBytes);
    if (!cast.widens()) continue;
    for (size_t lane = 0; lane < kLanes; ++lane) narrow[i][lane] = static_cast<Narrow>(wide[i][lane] >> shift);
  }
  auto row = [&](bool is_wide, DType dtype) {
    return Matrix::dense(is_wide ? static_cast<void*>(&wide) : &narrow, dtype, 1, count * int64_t{kLanes});
  };
  convert(row(cast.widens(), cast.to), row(!cast.widens(), cast.from), mode_of(frame, op));
  for (int i = 0; i < count; ++i) {
    if (!cast.widens()) {
      for (size_t lane = 0; lane < kLanes; ++lane) wide[i][lane] = static_cast<Wide>(Wide{narrow[i][lane]} << shift);
    }
    std::memcpy(operands[0].data + i * operands[0].step, &wide[i], kRegisterBytes);
  }
}

// Null for 4-bit elements.
SweepKernel converter_of(const Cast& cast) {
  const int wide = cast.wide_bytes();
  switch (cast.narrow_bits()) {
    case 8: return wide == 2 ? convert_registers<uint16_t, uint8_t> : convert_registers<uint32_t, uint8_t>;
    case 16: return wide == 2 ? convert_registers<uint16_t, uint16_t> : convert_registers<uint32_t, uint16_t>;
    case 32: return wide == 4 ? convert_registers<uint32_t, uint32_t> : convert_registers<uint64_t, uint32_t>;
    default: return nullptr;
  }
}

// These two return whether the mask selects any of the source's lanes.
bool clear_unselected(Register& result, const Cast& cast, const Mask& active) {
  const uint64_t starts = lane_starts(cast.wide_bytes());
  bool reached = false;
  for (int word = 0; word < 4; ++word) {
    const uint64_t chosen = active.bits[word] >> (cast.widens() ? cast.layout * cast.narrow_bits() / 8 : 0) & starts;
    reached = reached || chosen != 0;
    for (uint64_t others = chosen ^ starts; others != 0; others &= others - 1)
      std::memset(result.bytes + 64 * word + std::countr_zero(others), 0, cast.wide_bytes());
  }
  return reached;
}

// 4-bit elements go in pairs.
bool convert_pairs(Register& result, const Register& source, const Cast& cast, ConvertMode mode, const Mask& active) {
  bool reached = false;
  for (int wide = 0; wide < kRegisterBytes / cast.wide_bytes(); wide += 2) {
    const int narrow = wide * layouts_of(cast.from, cast.to) + 2 * cast.layout;
    const int first = cast.widens() ? narrow : wide;
    if (!has_bit(active, first * bits_of(cast.from) / 8)) continue;
    reached = true;
    for (int i = 0; i < 2; ++i) {
      set_lane(result, (cast.widens() ? wide : narrow) + i, cast.to,
               convert_bits(get_lane(source, first + i, cast.from), cast.from, cast.to, mode));
    }
  }
  return reached;
}

Handler decode_astype(const Op& op) {
  const Cast cast(op);
  const auto rounding = op.args[kRounding].as<Rounding>();
  const Handler fast = move_kernels().convert(cast.from, cast.to, cast.layout, rounding == Rounding::NearestAway);
  return fast != nullptr && (rounding <= Rounding::NearestAway || cast.to == FP32) ? fast : convert_lanes;
}

SweepForm sweep_astype(const Op& op) {
  const Cast cast(op);
  if (converter_of(cast) == nullptr) return {};
  SweepForm form{.kernel = converter_of(cast),
                 .sources = 1,
                 .mask_width = cast.widens() && cast.layout > 0 ? cast.narrow_bits() / 8 : cast.wide_bytes()};
  if (decode_astype(op) == convert_lanes) return form;
  form.kernel = sweep_kernels().convert(cast.from, cast.to, cast.layout,
                                        op.args[kRounding].as<Rounding>() == Rounding::NearestAway);
  form.may_saturate_floats = cast.to != FP32;
  return form;
}

const Instruction* multiply_and_narrow(Frame& frame, const Instruction* instruction) {
  const double factor = to_double(operand<Slot>(frame, instruction, 2), FP32);
  const auto layout = static_cast<int>(op_of(instruction).args[4].integer());
  const ConvertMode mode{Rounding::NearestAway, frame.owner->control.overflow(FP16)};
  Register result{};
  for_each_active(operand<Mask>(frame, instruction, 3), 4, [&](int lane) {
    const double exact = to_double(get_lane(operand<Register>(frame, instruction, 1), lane, FP32), FP32) * factor;
    set_lane(result, 2 * lane + layout, FP16, from_double(exact, FP16, mode));
  });
  operand<Register>(frame, instruction, 0) = result;
  return instruction + 1;
}

void verify_muls_cast(Call& call) {
  call.cast(1, FP32);
  require_layout(call, 4, FP32, FP16);
  call.returns(register_type(FP16));
}

const Instruction* round_to_whole(Frame& frame, const Instruction* instruction) {
  const DType dtype = op_of(instruction).args[0].dtype();
  const auto rounding = op_of(instruction).args[3].as<Rounding>();
  return map_lanes(frame, instruction, operand<Mask>(frame, instruction, 2), [&](int lane) {
    const double value = to_double(get_lane(operand<Register>(frame, instruction, 1), lane, dtype), dtype);
    return from_double(whole_number(value, rounding), dtype);
  });
}

void verify_truncate(Call& call) {
  const bool to_nearest = call[3].is_none() && call.has_todays_meaning("`vf.truncate`, which rounded toward zero");
  const Rounding usual = to_nearest ? Rounding::NearestEven : Rounding::TowardZero;
  call.op.args[3] = static_cast<int>(rounding_of(call, 3, usual));
  call.returns(call[0].type());
}

const Family family(Scope::VectorFunction, [](Registry& registry) {
  add_instruction(registry, {.name = "vf.astype",
                             .doc = "Converts the lanes that the mask selects in the source.",
                             .params = {reg("src"), mask(), dtype("dtype"), cast_layout(), round_mode(),
                                        choice("saturate", kSaturateMode).defaults_to(0), merge_mode()},
                             .traits = Trait::MayWarn,
                             .verify = verify_astype,
                             .decode = decode_astype,
                             .decode_sweep = sweep_astype,
                             .rules = {&kConversionOptions}});
  add_instruction(registry,
                  {.name = "vf.muls_cast",
                   .doc = "Multiplies by a scalar and rounds the exact product to FP16, ties away from zero.",
                   .params = {reg("src", FP32), scalar("scalar"), mask(),
                              dtype("dtype").of(FP16).defaults_to(FP16).needed_in(kEveryDialect), cast_layout()},
                   .verify = verify_muls_cast,
                   .decode = always<multiply_and_narrow>,
                   .rules = {&kTypedScalar}});
  add_instruction(registry,
                  {.name = "vf.truncate",
                   .doc = "Rounds each lane to a whole number of its own dtype.",
                   .params = {reg("src", kFloats), mask(), merge_mode(), round_mode().keyword().only_in(kToday)},
                   .flow = Flow::Lanewise,
                   .verify = verify_truncate,
                   .decode = always<round_to_whole>});
  add_operation(registry, {.name = "vf.bit_cast",
                           .doc = "The same bytes as a register of another dtype.",
                           .params = {reg("src"), dtype("dtype").defaults_to(FP32).needed_in(kAugust)},
                           .flow = Flow::Copy,
                           .traits = Trait::Pure,
                           .verify = [](Call& call) { call.returns(register_type(call[1].as<DType>())); },
                           .decode = [](const Op& /*op*/) { return move_kernels().copy(slot_count(Kind::Register)); }});
});

}  // namespace

const Instruction* convert_lanes(Frame& frame, const Instruction* instruction) {
  const Op& op = op_of(instruction);
  const Cast cast(op);
  auto& source = operand<Register>(frame, instruction, 1);
  const auto& active = operand<Mask>(frame, instruction, 2);
  Register result{};
  bool reached = false;
  if (const SweepKernel convert_all = converter_of(cast)) {
    const std::array<Strided, 2> operands{{{result.bytes}, {source.bytes}}};
    convert_all(operands.data(), 1, frame, op);
    reached = clear_unselected(result, cast, active);
  } else {
    reached = convert_pairs(result, source, cast, mode_of(frame, op), active);
  }
  if (!reached && cast.widens()) report_unreached_lanes(frame, instruction, 2);
  operand<Register>(frame, instruction, 0) = result;
  return instruction + 1;
}

void report_unreached_lanes(Frame& frame, const Instruction* instruction, int mask_slot) {
  const Op& op = op_of(instruction);
  const auto& active = operand<Mask>(frame, instruction, mask_slot);
  const bool is_empty = (active.bits[0] | active.bits[1] | active.bits[2] | active.bits[3]) == 0;
  if (is_empty || width_of(op.args[kMask]) <= width_of(op.args[kSource])) return;
  report_at(frame, instruction, Severity::Warning, Code::VectorMask,
            cat("the mask selects none of the source lanes of this layout, so the result is all zeros: ",
                op.args[kMask].name_or("it"), " was made for ", op.args[kMask].dtype(), " and the source is ",
                op.args[kSource].dtype()),
            cat("the mask of a conversion follows its source; make it with dtype=pl.DT_", op.args[kSource].dtype()));
}

}  // namespace tilepipe::vf
