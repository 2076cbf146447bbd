// Filling registers, and moving lanes within and between them.
#include <utility>

#include "machine/exec.h"
#include "ops/vf/records.h"
#include "ops/vf/rules.h"

namespace tilepipe::vf {
namespace {

using namespace param;

const EnumDef kPosition{"DuplicatePos", {"LOWEST", "HIGHEST"}};
const EnumDef kIndexOrder{"IndexOrder", {"INCREASE_ORDER", "DECREASE_ORDER"}};
const EnumDef kPackPart{"PackPart", {"LOWER", "UPPER"}};
const EnumDef kSqueezeMode{"SqueezeMode", {"NO_STORE_REG", "STORE_REG"}};

DType result_dtype(const Op& op) { return op.results[0]->type.dtype; }

// Writes the instruction's register: `lane(i)` in every lane.
template <class Lane>
const Instruction* fill_lanes(Frame& frame, const Instruction* instruction, Lane lane) {
  const DType dtype = result_dtype(op_of(instruction));
  Register result;
  auto fill = [&]<class T>(T /*zero*/) {
    for (int i = 0; i < static_cast<int>(kRegisterBytes / sizeof(T)); ++i) {
      const auto bits = static_cast<T>(lane(i));
      std::memcpy(result.bytes + i * sizeof(T), &bits, sizeof(T));
    }
  };
  with_width(width_of(dtype), fill);
  operand<Register>(frame, instruction, 0) = result;
  return instruction + 1;
}

// Writes one of the instruction's masks: `bit(i)` in each of its 256 bits.
template <class Bit>
void fill_bits(Mask& result, Bit bit) {
  uint64_t words[4]{};
  for (int i = 0; i < kRegisterBytes; ++i) words[i / 64] |= static_cast<uint64_t>(bit(i)) << i % 64;
  set_mask(result, words);
}

const Instruction* read_end_lane(Frame& frame, const Instruction* instruction) {
  const int width = width_of(op_of(instruction).args[0]);
  const uint8_t* bytes = operand<Register>(frame, instruction, 1).bytes;
  Slot bits = 0;
  std::memcpy(&bits, bytes + (operand<Slot>(frame, instruction, 2) != 0 ? kRegisterBytes - 8 : 0), sizeof(bits));
  operand<Slot>(frame, instruction, 0) =
      operand<Slot>(frame, instruction, 2) != 0 ? bits >> (64 - 8 * width) : bits & ~Slot{0} >> (64 - 8 * width);
  return instruction + 1;
}

Operand expand_full(Call& call) {
  enum : uint8_t { kSource, kMask, kDType, kMode, kEnd, kOld };
  Builder& builder = call.builder;
  Operand filled;
  if (call[kSource].is_scalar()) {
    DType usual = call[kSource].is_integer() ? DType::Int32 : DType::FP32;
    if (!call[kMask].is_none() && kArithmetic.has(call[kMask].dtype()) &&
        (call[kSource].is_integer() || is_float(call[kMask].dtype()))) {
      usual = call[kMask].dtype();
    }
    filled = splat(builder, call[kSource], dtype_or(call[kDType], usual));
  } else {
    const Operand bits = builder.call("ir.vf_end_lane", {call[kSource], call[kEnd].integer()});
    filled = builder.call("ir.vf_splat", {bits, same_width_dtype(call, kDType, call[kSource].dtype())});
  }
  if (call[kMask].is_none()) return filled;
  const bool merges = call[kMode].as<Merge>() == Merge::Merging;
  return merged(builder, merges ? call[kOld] : splat(builder, 0, DType::Int32), filled, call[kMask]);
}

Operand expand_move(Call& call) {
  enum : uint8_t { kSource, kMask, kMode, kOld };
  if (call[kMask].is_none()) return call.builder.call("ir.copy", {call[kSource]});
  if (call[kSource].is(Kind::Mask)) return call.builder.call("vf.and_", {call[kSource], call[kSource], call[kMask]});
  if (call[kMode].as<Merge>() == Merge::Zeroing)
    call.fail(Code::Unsupported, "has no ZEROING mode on the device", "use vf.select with a register of zeros");
  return merged(call.builder, call[kOld], call[kSource], call[kMask]);
}

Operand expand_move_merging(Call& call) {
  require_alike(call, 0, 1);
  if (call[3].as<Merge>() == Merge::Zeroing) call.fail(Code::Unsupported, "has no ZEROING mode on the device");
  return call.builder.call("ir.vf_merge", {call[1], call[0], call[2]});
}

const Instruction* select_mask_bits(Frame& frame, const Instruction* instruction) {
  auto word = [&](int i) {
    auto of = [&](int slot) { return operand<Mask>(frame, instruction, slot).bits[i]; };
    return (of(1) & of(3)) | (of(2) & ~of(3));
  };
  set_mask(operand<Mask>(frame, instruction, 0), {word(0), word(1), word(2), word(3)});
  return instruction + 1;
}

Handler decode_select(const Op& op) {
  return op.args[0].is(Kind::Mask) ? select_mask_bits : move_kernels().select(width_of(op.args[0]));
}

const Instruction* leave_lanes(Frame& frame, const Instruction* instruction) {
  const Op& op = op_of(instruction);
  const int width = width_of(op.args[0]);
  const auto& active = operand<Mask>(frame, instruction, 2);
  const bool is_unfilled = static_cast<LeftLanes>(op.def->variant) == LeftLanes::Unfilled;
  Register result = operand<Register>(frame, instruction, 1);
  // A mask that is whole for its own dtype shows no wish to leave lanes out of a store.
  const uint64_t wanted = lane_starts(is_unfilled ? width : std::max(width, width_of(op.args[1])));
  if ((~(active.bits[0] & active.bits[1] & active.bits[2] & active.bits[3]) & wanted) != 0) {
    meet_flagged(frame, instruction);
    for (int byte = 0; is_unfilled && byte < kRegisterBytes; byte += width) {
      if (!has_bit(active, byte)) std::memset(result.bytes + byte, static_cast<int>(fresh_byte), width);
    }
  }
  operand<Register>(frame, instruction, 0) = result;
  return after_load(frame, instruction);
}

void verify_select(Call& call) {
  require_alike(call, 0, 1);
  call.returns(call[0].type());
}

const Instruction* count_from(Frame& frame, const Instruction* instruction) {
  const Op& op = op_of(instruction);
  const DType dtype = result_dtype(op);
  const Slot start = operand<Slot>(frame, instruction, 1);
  // The falling order is the rising one reversed.
  const int flip = op.args[2].integer() != 0 ? kRegisterBytes / width_of(dtype) - 1 : 0;
  if (!is_float(dtype)) return fill_lanes(frame, instruction, [&](int lane) { return start + (lane ^ flip); });
  const double first = to_double(start, dtype);
  return fill_lanes(frame, instruction, [&](int lane) { return from_double(first + (lane ^ flip), dtype); });
}

void verify_arange(Call& call) {
  const DType dtype = dtype_or(call[1], call[0].is_integer() ? DType::Int32 : DType::FP32);
  call.cast(0, dtype);
  call.returns(register_type(dtype));
}

const Rule kDTypeFirst{
    .name = "arange-dtype-second",
    .evidence = "P",
    .statement = "`vf.arange` with its order as the second argument, where the device takes the dtype.",
    .help = "pass it as `index_order=`",
    .example = R"(# in a vector function
-s = vf.arange(0, pl.IndexOrder.DECREASE_ORDER, dtype=pl.DT_INT32)
+s = vf.arange(0, dtype=pl.DT_INT32, index_order=pl.IndexOrder.DECREASE_ORDER))",
    .at_call = [](const Call& call) -> Verdict {
      if (call.passed(2) != Passed::Early) return {};
      return Breach{"the device takes the second argument of `arange` as its dtype"};
    }};

template <bool joins>
const Instruction* route_mask_pair(Frame& frame, const Instruction* instruction) {
  const int width = width_of(result_dtype(op_of(instruction)));
  const int lanes = kRegisterBytes / width;
  const std::array sources{operand<Mask>(frame, instruction, 2), operand<Mask>(frame, instruction, 3)};
  for (int half = 0; half < 2; ++half) {
    fill_bits(operand<Mask>(frame, instruction, half), [&](int bit) {
      const int lane = bit / width;
      const int from = joins ? lane % 2 * lanes + (half * lanes + lane) / 2 : 2 * lane + half;
      return has_bit(sources[from / lanes], from % lanes * width + bit % width);
    });
  }
  return instruction + 1;
}

void verify_pair(Call& call) {
  require_alike(call, 0, 1);
  const Type type{call[0].type().kind, dtype_or(call[2], call[0].dtype())};
  call.returns(type);
  call.returns(type);
}

template <bool joins>
Handler decode_pair(const Op& op) {
  if (op.args[0].is(Kind::Mask)) return route_mask_pair<joins>;
  return (joins ? move_kernels().interleave : move_kernels().de_interleave)(width_of(result_dtype(op)));
}

// Packing fills one half of the result from the whole source, and unpacking the whole result from one half.
template <bool packs>
const Instruction* change_width(Frame& frame, const Instruction* instruction) {
  const Op& op = op_of(instruction);
  const auto half = static_cast<int>(op.args[2].integer());
  if (op.args[0].is(Kind::Mask)) {
    const Mask source = operand<Mask>(frame, instruction, 1);
    uint64_t words[4]{};
    for (int i = 0; i < 4; ++i) {
      if (packs) words[2 * half + i / 2] |= even_bits(source.bits[i]) << i % 2 * 32;
      if (!packs) words[i] = spread_bits(source.bits[2 * half + i / 2] >> i % 2 * 32);
    }
    set_mask(operand<Mask>(frame, instruction, 0), words);
    return instruction + 1;
  }
  const auto& source = operand<Register>(frame, instruction, 1);
  const DType from = op.args[0].dtype();
  const int count = kRegisterBytes / width_of(packs ? from : result_dtype(op));
  return fill_lanes(frame, instruction, [&](int lane) -> uint64_t {
    if (!packs) return get_lane(source, half * count + lane, from);
    return lane / count == half ? get_lane(source, lane % count, from) : 0;
  });
}

template <bool packs>
void verify_change_width(Call& call) {
  if (call[0].is(Kind::Mask)) {
    call.returns(mask_type(dtype_or(call[1], call[0].dtype())));
    return;
  }
  const int from = width_of(call[0]);
  const int to = width_of(dtype_or(call[1], call[0].dtype()));
  if (packs ? from != 2 * to : to != 2 * from)
    call.fail(Code::DTypeMismatch, cat("needs a `dtype` ", packs ? "half" : "twice", " as wide as ", call[0].dtype()));
  call.returns(register_type(call[1].as<DType>()));
}

const Instruction* squeeze(Frame& frame, const Instruction* instruction) {
  const Op& op = op_of(instruction);
  const auto& source = operand<Register>(frame, instruction, 1);
  const int width = width_of(op.args[0]);
  Register result{};
  int64_t bytes = 0;
  for_each_active(operand<Mask>(frame, instruction, 2), width, [&](int lane) {
    for (int i = 0; i < width; ++i) result.bytes[bytes++] = source.bytes[lane * width + i];
  });
  if (CoreState::Squeezed& state = frame.core->squeezed; op.args[2].integer() != 0) {
    state.waiting = bytes;
    state.skipped = std::exchange(state.squeeze, instruction->site);
  }
  operand<Register>(frame, instruction, 0) = result;
  return instruction + 1;
}

void verify_squeeze(Call& call) {
  // It is not pure, as it changes the AR register.
  call.op.traits = {};
  call.returns(register_type(same_width_dtype(call, 3, call[0].dtype())));
}

const Instruction* count_active_below(Frame& frame, const Instruction* instruction) {
  const int width = width_of(result_dtype(op_of(instruction)));
  const auto& active = operand<Mask>(frame, instruction, 1);
  int count = 0;
  return fill_lanes(frame, instruction, [&](int lane) { return has_bit(active, lane * width) ? count++ : count; });
}

void verify_unsqueeze(Call& call) {
  constexpr std::array kByWidth{DType::UInt8, DType::UInt16, DType::UInt32, DType::UInt64};
  call.returns(register_type(dtype_or(call[1], kByWidth.at(__builtin_ctz(width_of(call[0]))))));
}

template <class Element>
const Instruction* permute(Frame& frame, const Instruction* instruction) {
  using Elements = std::array<Element, kRegisterBytes / sizeof(Element)>;
  const auto source = std::bit_cast<Elements>(operand<Register>(frame, instruction, 1));
  const auto indices = std::bit_cast<Elements>(operand<Register>(frame, instruction, 2));
  Elements result;
  for (size_t lane = 0; lane < result.size(); ++lane) result[lane] = source[indices[lane] % source.size()];
  operand<Register>(frame, instruction, 0) = std::bit_cast<Register>(result);
  return instruction + 1;
}

const Instruction* clear_squeezed(Frame& frame, const Instruction* instruction) {
  frame.core->squeezed = {.is_known = true};
  return instruction + 1;
}

void run_get_count(Exec& exec) {
  const CoreState::Squeezed& state = exec.core.squeezed;
  if (!state.is_known) exec.give_junk();
  exec.set_result(state.stored + state.waiting);
}

void keep_type(Call& call) { call.returns(call[0].type()); }

void define_fills(Registry& registry) {
  registry.add({.name = "ir.vf_splat",
                .params = {scalar("value"), dtype("dtype")},
                .traits = Trait::Pure,
                .verify = [](Call& call) { call.returns(register_type(call[1].as<DType>())); },
                .decode = [](const Op& op) { return move_kernels().splat(width_of(result_dtype(op))); }});
  registry.add({.name = "ir.vf_end_lane",
                .params = {reg("src"), integer("highest")},
                .cost = Cost::Spread,
                .traits = Trait::Pure,
                .verify = [](Call& call) { call.returns(Type::scalar(DType::UInt64)); },
                .decode = always<read_end_lane>});
  add_operation(registry,
                {.name = "vf.full",
                 .doc = "A scalar, or the first or last lane of a register, in each active lane.",
                 .params = {scalar("src").or_else(Kind::Register), mask().optional(), dtype("dtype").optional(),
                            merge_mode(), choice("pos", kPosition).defaults_to(0), target()},
                 .expand = expand_full});
  add_instruction(
      registry,
      {.name = "vf.arange",
       .doc = "`start` and the numbers that follow it, rising or reversed.",
       .params = {scalar("start"),
                  dtype("dtype")
                      .of(kArithmetic)
                      .optional()
                      .needed_in(kEveryDialect)
                      .by_keyword(kAugust)
                      .in_august(kWithoutBF16),
                  choice("index_order", kIndexOrder).also_named("order").defaults_to(0).or_early().by_keyword(kAugust)},
       .verify = verify_arange,
       .decode = always<count_from>,
       .rules = {&kDTypeFirst}});
}

void define_selections(Registry& registry) {
  const Param first = reg_or_mask("src0");
  const Param second = reg_or_mask("src1");
  const Param merging = merge_mode().defaults_to(Merge::Merging);
  add_instruction(registry, {.name = "vf.select",
                             .doc = "The first source in the active lanes and the second elsewhere.",
                             .params = {first.in_august(kShortLanes), second, mask(), merge_mode().only_in(kAugust)},
                             .flow = Flow::Copy,
                             .cost = Cost::Quick,
                             .verify = verify_select,
                             .decode = decode_select});
  for (const auto& [name, left] :
       {std::pair{"ir.vf_fill_active", LeftLanes::Unfilled}, {"ir.vf_ignore_mask", LeftLanes::Unmasked}}) {
    registry.add({.name = name,
                  .params = {reg("src"), mask()},
                  .flow = Flow::Copy,
                  .traits = {Trait::Pure, Trait::LeavesLanes},
                  .variant = static_cast<int>(left),
                  .verify = keep_type,
                  .decode = always<leave_lanes>});
  }
  add_instruction(registry, {.name = "ir.vf_merge",
                             .params = {first, second, mask()},
                             .flow = Flow::Copy,
                             .verify = keep_type,
                             .decode = decode_select});
  add_operation(
      registry,
      {.name = "vf.move",
       .doc = "Copies the active lanes. The others keep what the assignment's target held; in a mask they are cleared.",
       .params = {reg_or_mask("src").in_august(kShortLanes), mask().optional(), merging, target(Implicit::Target)},
       .expand = expand_move});
  add_operation(registry, {.name = "vf.move_merg",
                           .doc = "`src` in the active lanes and `dst` elsewhere.",
                           .params = {reg_or_mask("dst"), reg_or_mask("src"), mask(), merging},
                           .expand = expand_move_merging});
  add_instruction(registry, {.name = "ir.vf_permute",
                             .params = {reg("src"), reg("index").steering()},
                             .flow = Flow::Copy,
                             .verify = keep_type,
                             .decode = [](const Op& op) {
                               return with_width(width_of(result_dtype(op)),
                                                 []<class T>(T) -> Handler { return permute<T>; });
                             }});
}

const Family family(Scope::VectorFunction, [](Registry& registry) {
  define_fills(registry);
  define_selections(registry);
  const Param lane_type = dtype("dtype").optional();
  const std::vector pair{reg_or_mask("src0"), reg_or_mask("src1"), lane_type};
  add_instruction(registry, {.name = "vf.interleave",
                             .doc = "The lanes of two registers or masks taken in turn, as two.",
                             .params = pair,
                             .flow = Flow::Copy,
                             .verify = verify_pair,
                             .decode = decode_pair<true>});
  add_instruction(registry, {.name = "vf.de_interleave",
                             .doc = "The even lanes of two registers or masks, and the odd ones.",
                             .params = pair,
                             .flow = Flow::Copy,
                             .verify = verify_pair,
                             .decode = decode_pair<false>});
  const std::vector halves{reg_or_mask("src"), lane_type, choice("part", kPackPart).defaults_to(0)};
  add_instruction(registry, {.name = "vf.pack",
                             .doc = "The low half of each lane, or the even bits of a mask, in one half of the result.",
                             .params = halves,
                             .flow = Flow::Copy,
                             .verify = verify_change_width<true>,
                             .decode = always<change_width<true>>});
  add_instruction(registry, {.name = "vf.unpack",
                             .doc = "Extends the lanes of one half, or spreads half a mask over the even bits.",
                             .params = halves,
                             .verify = verify_change_width<false>,
                             .decode = always<change_width<false>>});
  add_instruction(
      registry,
      {.name = "vf.squeeze",
       .doc = "Moves the active lanes to the front, and notes their bytes for the unaligned store that follows.",
       .params = {reg("src").in_august(kShortLanes - DType::BF16), mask(),
                  choice("gather_mode", kSqueezeMode).defaults_to(1), lane_type.only_in(kAugust)},
       .flow = Flow::Copy,
       .verify = verify_squeeze,
       .decode = always<squeeze>});
  add_instruction(registry,
                  {.name = "vf.unsqueeze",
                   .doc = "In each lane, the number of active lanes below it.",
                   .params = {mask("mask").also_named("preg"), lane_type.of(kIntegers).in_august(kShortLanes)},
                   .verify = verify_unsqueeze,
                   .decode = always<count_active_below>,
                   .rules = {&kIntegerCounts}});
  add_operation(registry,
                {.name = "vf.clear_spr",
                 .doc = "Resets the AR register, so that squeezed lanes are stored from the start of their tile again.",
                 .decode = always<clear_squeezed>});
  registry.add({.name = "get_spr",
                .doc = "The AR register: the bytes that vf.squeeze has selected since vf.clear_spr.",
                .scopes = Scope::Kernel,
                .verify = [](Call& call) { call.returns(Type::scalar(DType::Int64)); },
                .run = run_get_count});
});

}  // namespace
}  // namespace tilepipe::vf
