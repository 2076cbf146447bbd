// Cooperative groups. A group within a warp is the mask of its lanes, and its members are ranked in lane order. The
// front end holds the handles, and gives each operation here the mask as its last argument.
#include <algorithm>
#include <bit>

#include "engines/simt/thread.h"
#include "ops/simt/records.h"

namespace tilepipe::simt {
namespace {

using namespace param;

int rank_of(uint32_t group, int lane) { return count_bits(group & ((1U << lane) - 1)); }

template <Collective collective, Wait::Until until = Wait::Until::WarpMeets>
const Instruction* wait_for_group(Frame& frame, const Instruction* instruction) {
  return Thread::of(frame).wait({until, collective, true}, instruction);
}

void only_meet(const Warp& /*warp*/) {}

enum Shuffle : uint8_t { kByRank, kUp, kDown, kButterfly };

// `size` if there is no such member.
Slot source_rank(int kind, Slot rank, Slot selector, Slot size) {
  switch (kind) {
    case kByRank: return selector % size;
    case kUp: return selector <= rank ? rank - selector : rank;
    case kDown: return rank + selector < size ? rank + selector : rank;
    default: return std::min(rank ^ selector, size);
  }
}

void shuffle(const Warp& warp) {
  std::array<uint8_t, kWarpSize> members{};
  Slot size = 0;
  for_each_bit(warp.group, [&](int lane) { members[size++] = static_cast<uint8_t>(lane); });
  warp.shuffle([&, selectors = warp.operand(1), kind = warp.instruction.site->op->def->variant](int lane) -> Slot {
    const Slot rank = source_rank(kind, rank_of(warp.group, lane), selectors[warp.first + lane], size);
    return rank < size ? members[rank] : kWarpSize;
  });
}

void verify_shuffle(Call& call) {
  using enum DType;
  call.require_dtype(0, kFloats | DTypeSet{Int32, UInt32, Int64, UInt64});
  call.cast(1, UInt32);
  call.returns(Type::scalar(call[0].dtype()));
}

// `kAlike` gives the lanes whose predicate is that of the caller.
enum Vote : uint8_t { kBallot, kAlike, kAll, kAny };

void vote(const Warp& warp) {
  const uint32_t ayes = warp.ayes();
  uint32_t ranks = 0;
  for_each_bit(ayes, [&](int lane) { ranks |= 1U << rank_of(warp.group, lane); });
  for_each_bit(warp.lanes, [&, results = warp.results()](int lane) {
    const uint32_t alike = (ayes >> lane & 1) != 0 ? ayes : warp.lanes & ~ayes;
    results[lane] =
        std::array<Slot, 4>{ranks, alike, ayes == warp.lanes, ayes != 0}[warp.instruction.site->op->def->variant];
  });
}

void verify_vote(Call& call) {
  call.op.args[0] = call.builder.call("scalar.ne", {call[0], 0});
  call.returns(Type::scalar(call.op.def->variant >= kAll ? DType::Int32 : DType::UInt32));
}

enum : uint8_t { kSize, kParentSize, kIsNested };

// Empty if such a tile can be made. A size of 0 stands for a parent whose size is not known yet.
std::string partition_problem(int64_t size, int64_t parent, bool is_nested) {
  if (size < 1 || size > kWarpSize || !std::has_single_bit(static_cast<uint64_t>(size)))
    return cat("needs a size of 1, 2, 4, 8, 16 or 32, not ", size);
  if (parent % size != 0) return cat("needs a size that divides the parent's ", parent, " threads, not ", size);
  return is_nested && size == parent ? cat("needs a size below that of the parent tile, which is ", parent) : "";
}

void verify_partition(Call& call) {
  if (const auto size = call[kSize].known_integer()) {
    const std::string problem =
        partition_problem(*size, call[kParentSize].known_integer().value_or(0), call[kIsNested].integer() != 0);
    if (!problem.empty()) call.fail(Code::InvalidArgument, problem);
  }
  call.returns(Type::scalar(DType::UInt32));
}

const Instruction* partition(Frame& frame, const Instruction* instruction) {
  auto number = [&](int param) { return static_cast<int64_t>(operand(frame, *instruction, param)); };
  const int64_t size = number(kSize);
  if (const std::string problem = partition_problem(size, number(kParentSize), number(kIsNested) != 0);
      !problem.empty())
    halt_at(frame, instruction, Code::InvalidArgument, cat("`tiled_partition` ", problem));
  result(frame, *instruction) = ((Slot{1} << size) - 1) << (Thread::of(frame).lane() & -size);
  return instruction + 1;
}

const Instruction* wait_for_grid(Frame& frame, const Instruction* instruction) {
  return Thread::of(frame).wait({Wait::Until::GridBarrier}, instruction);
}

const Family family(Scope::SimtFunction, [](Registry& registry) {
  const Param group = integer("group");
  auto add_shuffle = [&](std::string_view name, Shuffle kind, std::string_view selector) {
    registry.add({.name = name,
                  .params = {scalar("value"), integer(selector), group},
                  .flow = Flow::Copy,
                  .traits = Trait::WarpCollective,
                  .variant = kind,
                  .verify = verify_shuffle,
                  .decode = always<wait_for_group<shuffle>>,
                  .decode_crowd = always<run_once>});
  };
  add_shuffle("ir.shfl", kByRank, "src_rank");
  add_shuffle("ir.shfl_up", kUp, "delta");
  add_shuffle("ir.shfl_down", kDown, "delta");
  add_shuffle("ir.shfl_xor", kButterfly, "lane_mask");
  auto add_vote = [&](std::string_view name, Vote kind) {
    registry.add({.name = name,
                  .params = {integer("predicate").or_else(Kind::Bool), group},
                  .traits = Trait::WarpCollective,
                  .variant = kind,
                  .verify = verify_vote,
                  .decode = always<wait_for_group<vote>>,
                  .decode_crowd = always<run_once>});
  };
  add_vote("ir.ballot", kBallot);
  add_vote("ir.binary_partition", kAlike);
  add_vote("ir.all", kAll);
  add_vote("ir.any", kAny);
  registry.add({.name = "ir.tiled_partition",
                .params = {integer("size"), integer("parent_size"), flag("is_nested")},
                .verify = verify_partition,
                .decode = always<partition>});
  registry.add({.name = "ir.group_sync",
                .params = {group},
                .traits = Trait::WarpCollective,
                .decode = always<wait_for_group<only_meet, Wait::Until::GroupBarrier>>,
                .decode_crowd = always<run_once>});
  registry.add({.name = "ir.grid_sync",
                .traits = Trait::MeetsGrid,
                .decode = always<wait_for_grid>,
                .decode_crowd = always<run_once>});
});

}  // namespace
}  // namespace tilepipe::simt
