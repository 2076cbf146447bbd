// Making masks: from patterns, counts, bits and comparisons.

#include <algorithm>

#include "machine/exec.h"
#include "ops/vf/records.h"
#include "ops/vf/rules.h"

namespace tilepipe::vf {
namespace {

using namespace param;

const EnumDef kPattern{
    "MaskPattern",
    {"ALL", "ALLF", "VL1", "VL2", "VL3", "VL4", "VL8", "VL16", "VL32", "VL64", "VL128", "M3", "M4", "H", "Q"}};
enum class Pattern : uint8_t { All, M3 = 11, M4, Half, Quarter };
const EnumDef kMaskWidth{"MaskWidth", {"B32", "B16"}};

int mask_width(const Instruction* instruction) { return width_of(op_of(instruction).results[0]->type.dtype); }

void report_negative_count(Frame& frame, const Instruction* instruction, int64_t count) {
  // As an unsigned number, a count of the widest dtype is only large.
  if (is_unsigned(op_of(instruction).args[0].dtype())) return;
  frame.owner->report(kNegativeCount, negative_count_text(count), instruction->site);
}

void verify_first_lanes(Call& call) {
  if (call[0].known_integer().value_or(-1) < 0) call.op.traits = {Trait::Pure, Trait::MayWarn};
  call.returns(mask_type(call[1].as<DType>()));
}

template <int width>
const Instruction* first_lanes(Frame& frame, const Instruction* instruction) {
  const auto count = static_cast<int64_t>(operand<Slot>(frame, instruction, 1));
  if (count < 0) [[unlikely]]
    report_negative_count(frame, instruction, count);
  if (count >= kRegisterBytes / width) {
    constexpr uint64_t kAll = lane_starts(width), kHalves = lane_starts(std::max(width / 2, 1));
    operand<Mask>(frame, instruction, 0) = {
        {kAll, kAll, kAll, kAll}, {kHalves, kHalves}, lane_starts(std::max(width / 4, 1))};
    return instruction + 1;
  }
  const int64_t bytes = std::clamp<int64_t>(count, 0, 256) * width;
  auto word = [&](int i) {
    const int64_t left = std::max<int64_t>(bytes - int64_t{64} * i, 0);
    return lane_starts(width) & (left >= 64 ? ~uint64_t{0} : (uint64_t{1} << left) - 1);
  };
  set_mask(operand<Mask>(frame, instruction, 0), {word(0), word(1), word(2), word(3)});
  return instruction + 1;
}

Handler decode_first_lanes(const Op& op) {
  const int width = width_of(op.results[0]->type.dtype);
  if (width <= 2) return width == 1 ? first_lanes<1> : first_lanes<2>;
  return width == 4 ? first_lanes<4> : first_lanes<8>;
}

const Instruction* constant_mask(Frame& frame, const Instruction* instruction) {
  auto word = [&](int i) { return operand<Slot>(frame, instruction, 1 + i); };
  set_mask(operand<Mask>(frame, instruction, 0), {word(0), word(1), word(2), word(3)});
  return instruction + 1;
}

// Leaves the pattern as its four words.
void verify_pattern(Call& call) {
  const DType dtype = call[1].as<DType>();
  const int width = width_of(dtype);
  const int lanes = kRegisterBytes / width;
  const auto pattern = call[0].as<Pattern>();
  const std::array counts{lanes, 0, 1, 2, 3, 4, 8, 16, 32, 64, 128, lanes, lanes, lanes / 2, lanes / 4};
  const int step = pattern == Pattern::M3 ? 3 : (pattern == Pattern::M4 ? 4 : 1);
  std::array<uint64_t, 4> words{};
  for (int lane = 0; lane < std::min(lanes, counts.at(call[0].integer())); lane += step)
    words[lane * width / 64] |= uint64_t{1} << lane * width % 64;
  std::vector<Operand> items;
  items.reserve(words.size());
  for (const uint64_t word : words) items.emplace_back(static_cast<int64_t>(word));
  call.op.args[0] = std::move(items);
  call.returns(mask_type(dtype));
}

// One bit for each lane of 2 or 4 bytes, which goes to the first bit of the lane, or to all of them.
void expand_bitmap(Mask& result, const uint8_t* bitmap, int width, bool fills) {
  uint64_t words[4];
  for (int word = 0; word < 4; ++word) {
    uint64_t bits = 0;
    std::memcpy(&bits, bitmap + word * 8 / width, 8 / width);
    bits = width == 2 ? spread_bits(bits) : spread_bits(spread_bits(bits));
    words[word] = fills ? bits * ((1U << width) - 1) : bits;
  }
  set_mask(result, words);
}

const Instruction* read_vector_mask(Frame& frame, const Instruction* instruction) {
  const std::array words{frame.core->mask.low, frame.core->mask.high};
  expand_bitmap(operand<Mask>(frame, instruction, 0), reinterpret_cast<const uint8_t*>(words.data()),
                mask_width(instruction), true);
  return instruction + 1;
}

const Instruction* mask_from_register(Frame& frame, const Instruction* instruction) {
  const int width = mask_width(instruction);
  const auto first = operand<Slot>(frame, instruction, 2) * kBlockBytes / width;
  expand_bitmap(operand<Mask>(frame, instruction, 0), operand<Register>(frame, instruction, 1).bytes + first, width,
                false);
  return instruction + 1;
}

void verify_from_register(Call& call) {
  call.require_range(1, 0, kBlocks * width_of(call[0]) - 1, Code::OutOfBounds);
  call.returns(mask_type(call[0].dtype()));
}

void verify_comparison(Call& call) {
  const DType dtype = dtype_or(call[3], call[0].dtype());
  if (call[1].is_scalar()) call.op.args[1] = splat(call.builder, call[1], dtype);
  if (call[3].is_none()) {
    require_alike(call, 0, 1);
    if (is_float(dtype) || is_float(call[1].dtype())) call.require_same_dtype(0, 1);
  }
  call.returns(mask_type(dtype));
}

Handler decode_comparison(const Op& op) {
  return compute_kernels().compare(static_cast<Lanewise>(op.def->variant), op.results[0]->type.dtype);
}

const Family family(Scope::VectorFunction, [](Registry& registry) {
  const Param lane_type = dtype("dtype").defaults_to(DType::FP32);
  add_instruction(registry, {.name = "vf.create_mask",
                             .doc = "A mask with a fixed pattern of active lanes.",
                             .params = {choice("pattern", kPattern).defaults_to(Pattern::All), lane_type},
                             .verify = verify_pattern,
                             .decode = always<constant_mask>});
  add_instruction(registry, {.name = "vf.update_mask",
                             .doc = "A mask whose first `scalar` lanes are active.",
                             .params = {integer("scalar"), lane_type},
                             .verify = verify_first_lanes,
                             .decode = decode_first_lanes,
                             .decode_sweep = [](const Op& /*op*/) { return SweepForm{.stops_at_negative = true}; },
                             .rules = {&kNegativeCount}});
  add_instruction(
      registry,
      {.name = "vf.get_mask_spr",
       .doc = "The bits that set_vec_mask wrote, one for each lane.",
       .params = {choice("width", kMaskWidth).defaults_to(0)},
       .verify = [](Call& call) { call.returns(mask_type(call[0].integer() == 0 ? DType::FP32 : DType::FP16)); },
       .decode = always<read_vector_mask>});
  const DTypeSet words{DType::Int16, DType::UInt16, DType::Int32, DType::UInt32};
  add_instruction(registry, {.name = "vf.mask_gen_with_reg_tensor",
                             .doc = "A mask from a run of a register's bits, one for each lane.",
                             .params = {reg("src", words | kFloats), integer("offset").constant().defaults_to(0)},
                             .verify = verify_from_register,
                             .decode = always<mask_from_register>});

  auto compare = [&](std::string_view name, std::string_view doc, Lanewise comparison) {
    add_instruction(registry, {.name = name,
                               .doc = doc,
                               .params = {reg("a", kArithmetic), reg("b").or_else({Kind::Integer, Kind::Float}), mask(),
                                          dtype("cmp_dtype").of(kArithmetic).optional().only_in(kAugust)},
                               .flow = Flow::ToBits,
                               .variant = static_cast<int>(comparison),
                               .verify = verify_comparison,
                               .decode = decode_comparison});
  };
  compare("vf.eq", "The mask of the active lanes where a == b.", Lanewise::Eq);
  compare("vf.ne", "The mask of the active lanes where a != b.", Lanewise::Ne);
  compare("vf.lt", "The mask of the active lanes where a < b.", Lanewise::Lt);
  compare("vf.le", "The mask of the active lanes where a <= b.", Lanewise::Le);
  compare("vf.gt", "The mask of the active lanes where a > b.", Lanewise::Gt);
  compare("vf.ge", "The mask of the active lanes where a >= b.", Lanewise::Ge);
});

}  // namespace

}  // namespace tilepipe::vf
