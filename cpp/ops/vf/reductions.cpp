// Operations that combine the lanes of one register: sums, extremes and histograms.
#include <cmath>
#include <limits>

#include "ops/vf/records.h"

namespace tilepipe::vf {
namespace {

using namespace param;

const EnumDef kBinType{"BinType", {"BIN0", "BIN1"}};
const EnumDef kHistType{"HistType", {"ACCUMULATE", "FREQUENCY"}};

// Lanes `first` and on of a register, under its mask. No dtype here is wider than 32 bits.
struct Lanes {
  const Register& source;
  const Mask& active;
  DType dtype;
  int first, count;

  bool has(int i) const { return has_bit(active, (first + i) * width_of(dtype)); }
  uint64_t bits(int i) const { return get_lane(source, first + i, dtype); }
};

// Floats are added in FP32, neighbour to neighbour.
uint64_t sum_of(const Lanes& lanes) {
  if (!is_float(lanes.dtype)) {
    uint64_t sum = 0;
    for (int i = 0; i < lanes.count; ++i) sum += lanes.has(i) ? lanes.bits(i) : 0;
    return sum;
  }
  std::array<float, kRegisterBytes / 2> level{};
  for (int i = 0; i < lanes.count; ++i)
    level[i] = lanes.has(i) ? static_cast<float>(to_double(lanes.bits(i), lanes.dtype)) : 0;
  for (size_t count = lanes.count / 2; count > 0; count /= 2) {
    for (size_t i = 0; i < count; ++i) level[i] = level[2 * i] + level[2 * i + 1];
  }
  return from_double(level[0], lanes.dtype);
}

// The value, and the first lane that has it.
std::pair<uint64_t, int> extreme_of(const Lanes& lanes, bool largest) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  double best = largest ? -kInfinity : kInfinity;
  int winner = -1;
  for (int i = 0; i < lanes.count && !std::isnan(best); ++i) {
    if (!lanes.has(i)) continue;
    const double value = to_double(lanes.bits(i), lanes.dtype);
    const bool wins_by_sign = value == best && std::signbit(best) == largest && std::signbit(value) != largest;
    if (winner >= 0 && !wins_by_sign && (largest ? value <= best : value >= best)) continue;
    best = value;
    winner = i;
  }
  return {from_double(best, lanes.dtype), std::max(winner, 0)};
}

// Group g of `group_bytes` goes to lane g. Pairs are the groups of 0 bytes.
template <int group_bytes>
const Instruction* reduce_groups(Frame& frame, const Instruction* instruction) {
  const Op& op = op_of(instruction);
  const auto reduction = static_cast<Lanewise>(op.def->variant);
  const DType dtype = op.args[0].dtype();
  const int count = group_bytes == 0 ? 2 : group_bytes / width_of(dtype);
  Register result{};
  for (int group = 0; group < kRegisterBytes / width_of(dtype) / count; ++group) {
    const Lanes lanes{operand<Register>(frame, instruction, 1), operand<Mask>(frame, instruction, 2), dtype,
                      group * count, count};
    if (reduction == Lanewise::Add) {
      set_lane(result, group, dtype, sum_of(lanes));
      continue;
    }
    const auto [bits, winner] = extreme_of(lanes, reduction == Lanewise::Max);
    set_lane(result, group, dtype, bits);
    if (group_bytes == kRegisterBytes) set_lane(result, 1, dtype, winner);
  }
  operand<Register>(frame, instruction, 0) = result;
  return instruction + 1;
}

Handler decode_reduction(const Op& op) {
  if (op.args[2].known_integer() != 0) return reduce_groups<kBlockBytes>;
  if (!is_float(op.args[0].dtype())) return reduce_groups<kRegisterBytes>;
  return compute_kernels().reduce(static_cast<Lanewise>(op.def->variant), op.args[0].dtype());
}

const Instruction* count_bytes(Frame& frame, const Instruction* instruction) {
  constexpr int kBins = kRegisterBytes / 2;
  const Op& op = op_of(instruction);
  const auto first = op.args[3].integer() * kBins;
  const auto& source = operand<Register>(frame, instruction, 2);
  std::array<uint16_t, kRegisterBytes> counts{};
  for_each_active(operand<Mask>(frame, instruction, 3), 1, [&](int lane) { ++counts[source.bytes[lane]]; });
  if (op.args[4].integer() == 0) {
    uint16_t total = 0;
    for (int value = 0; value < first + kBins; ++value) counts[value] = total += counts[value];
  }
  std::array<uint16_t, kBins> bins;
  std::memcpy(bins.data(), &operand<Register>(frame, instruction, 1), kRegisterBytes);
  for (int bin = 0; bin < kBins; ++bin) bins[bin] += counts[first + bin];
  std::memcpy(&operand<Register>(frame, instruction, 0), bins.data(), kRegisterBytes);
  return instruction + 1;
}

void keep_type(Call& call) { call.returns(call[0].type()); }

const Family family(Scope::VectorFunction, [](Registry& registry) {
  const DTypeSet words{DType::Int16, DType::UInt16, DType::Int32, DType::UInt32};
  auto add = [&](std::string_view name, std::string_view doc, Lanewise reduction) {
    add_instruction(registry, {.name = name,
                               .doc = doc,
                               .params = {reg("src", words | kFloats).in_august(kWithoutBF16), mask(),
                                          flag("datablock").defaults_to(false), merge_mode("merge_mode")},
                               .flow = Flow::Reduce,
                               .cost = Cost::Fold,
                               .variant = static_cast<int>(reduction),
                               .verify = keep_type,
                               .decode = decode_reduction});
  };
  add("vf.reduce_sum", "The sum of the active lanes in lane 0, or of each 32 bytes in lanes 0 to 7.", Lanewise::Add);
  add("vf.reduce_max", "The largest active lane in lane 0 and its number in lane 1, or that of each 32 bytes.",
      Lanewise::Max);
  add("vf.reduce_min", "The smallest active lane in lane 0 and its number in lane 1, or that of each 32 bytes.",
      Lanewise::Min);
  add_instruction(registry, {.name = "vf.pair_reduce_sum",
                             .doc = "The sum of each two neighbouring lanes, in the lower half.",
                             .params = {reg("src", kFloats).in_august(kWithoutBF16), mask(), merge_mode()},
                             .variant = static_cast<int>(Lanewise::Add),
                             .verify = keep_type,
                             .decode = always<reduce_groups<0>>});

  const Param bins = choice("bin_type", kBinType).defaults_to(0);
  const Param counting = choice("hist_type", kHistType).defaults_to(0);
  add_instruction(registry, {.name = "vf.histogram_acc",
                             .doc = "Adds to 128 bins how many active bytes equal each value, or do not exceed it.",
                             .params = {reg("dst", {DType::UInt16, DType::Int16}), reg("src"), mask(), bins, counting},
                             .flow = Flow::Custom,
                             .cost = Cost::Indexed,
                             .verify = keep_type,
                             .decode = always<count_bytes>});
  add_operation(registry,
                {.name = "vf.histograms",
                 .doc = "vf.histogram_acc on the bins that the assignment's target holds.",
                 .params = {reg("src").in_august(DType::UInt8), mask(), bins, counting, target(Implicit::Target)},
                 .expand = [](Call& call) {
                   return call.builder.call("vf.histogram_acc",
                                            {required_target(call, 4), call[0], call[1], call[2], call[3]});
                 }});
});

}  // namespace
}  // namespace tilepipe::vf
