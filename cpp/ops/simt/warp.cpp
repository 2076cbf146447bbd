// Where a thread stands, and what threads do together: the barrier, votes, shuffles and reductions.
#include <algorithm>
#include <bit>

#include "engines/simt/thread.h"
#include "machine/exec.h"
#include "ops/simt/records.h"
#include "ops/storage/atomics.h"

namespace tilepipe::simt {
namespace {

using namespace param;

template <Triple (*query)(const Thread&)>
const Instruction* give_triple(Frame& frame, const Instruction* instruction) {
  const Triple triple = query(Thread::of(frame));
  for (int axis = 0; axis < 3; ++axis) frame.slots[instruction->slot[axis]] = triple[axis];
  return instruction + 1;
}

Triple thread_index(const Thread& thread) { return coordinates(thread.team->extents(), thread.id); }
Triple block_extents(const Thread& thread) { return thread.team->extents(); }
Triple grid_extents(const Thread& thread) {
  const Grid& grid = *thread.core->grid;
  return grid.program.module->kind == KernelKind::Simt ? grid.options.grid_extents
                                                       : Triple{grid.cores(CoreKind::Vector), 1, 1};
}
Triple block_index(const Thread& thread) { return coordinates(grid_extents(thread), thread.core->rank()); }

bool index_threads(ThreadBlock& team, const Instruction& instruction) {
  const Crowd crowd = team.crowd();
  int below = 1;
  for (int axis = 0; axis < 3; below *= team.extents()[axis++]) {
    const int extent = team.extents()[axis];
    if (extent == 1 || extent == team.size()) {
      team.set_line(instruction.slot[axis], 0, extent == 1 ? 0 : 1);
      continue;
    }
    Slot* all = team.buffer(0);
    for (int thread = 0, index = 0; thread < team.size(); thread += below, index = index + 1 < extent ? index + 1 : 0)
      std::fill_n(all + thread, below, index);
    team.set(instruction.slot[axis], [&](Slot* results) {
      for (int position = 0; position < crowd.count; ++position) results[position] = all[crowd[position]];
      return true;
    });
  }
  return true;
}

template <uint32_t (*query)(int)>
bool number_threads(ThreadBlock& team, const Instruction& instruction) {
  return team.set(instruction.slot[0], [crowd = team.crowd()](Slot* results) {
    for (int position = 0; position < crowd.count; ++position) results[position] = query(crowd[position]);
    return true;
  });
}

bool count_threads(ThreadBlock& team, const Instruction& instruction) {
  team.set_line(instruction.slot[0], 0, 1);
  return true;
}

template <uint32_t (*query)(int)>
const Instruction* give_number(Frame& frame, const Instruction* instruction) {
  result(frame, *instruction) = query(Thread::of(frame).id);
  return instruction + 1;
}

uint32_t linear_index(int id) { return id; }
uint32_t lane_index(int id) { return id % kWarpSize; }
uint32_t own_lane(int id) { return 1U << lane_index(id); }
uint32_t lanes_below(int id) { return own_lane(id) - 1; }
uint32_t lanes_up_to(int id) { return lanes_below(id) | own_lane(id); }
uint32_t lanes_from(int id) { return ~lanes_below(id); }
uint32_t lanes_above(int id) { return ~lanes_up_to(id); }

const Instruction* wait_for_block(Frame& frame, const Instruction* instruction) {
  return Thread::of(frame).wait({Wait::Until::Barrier}, instruction);
}

template <Collective collective>
const Instruction* wait_for_warp(Frame& frame, const Instruction* instruction) {
  return Thread::of(frame).wait({Wait::Until::WarpMeets, collective}, instruction);
}

int variant_of(const Instruction& instruction) { return instruction.site->op->def->variant; }

void give_all(const Warp& warp, Slot value) {
  for_each_bit(warp.lanes, [value, results = warp.results()](int lane) { results[lane] = value; });
}

enum Vote : uint8_t { kActive, kBallot, kAll, kAny };

void vote(const Warp& warp) {
  const int kind = variant_of(warp.instruction);
  const uint32_t ayes = kind == kActive ? 0 : warp.ayes();
  give_all(warp, std::array<Slot, 4>{warp.lanes, ayes, ayes == warp.lanes, ayes != 0}[kind]);
}

void verify_vote(Call& call) {
  const int kind = call.op.def->variant;
  if (kind != kActive) call.op.args[0] = call.builder.call("scalar.ne", {call[0], 0});
  call.returns(Type::scalar(kind >= kAll ? DType::Int32 : DType::UInt32));
}

enum Shuffle : uint8_t { kByIndex, kUp, kDown, kButterfly };

bool is_width(Slot width) { return width <= kWarpSize && width != 0 && (width & (width - 1)) == 0; }

// A lane that would reach beyond its group of `width` keeps its own value, except that an index wraps.
Slot source_lane(int kind, Slot lane, Slot selector, Slot width) {
  const Slot first = lane & -width;
  switch (kind) {
    case kByIndex: return first + (selector & (width - 1));
    case kUp: return selector <= lane - first ? lane - selector : lane;
    case kDown: return selector < first + width - lane ? lane + selector : lane;
    default: return (lane ^ selector) < first + width ? lane ^ selector : lane;
  }
}

void shuffle(const Warp& warp) {
  const Column selectors = warp.operand(1), widths = warp.operand(2);
  warp.shuffle([&, kind = variant_of(warp.instruction)](int lane) -> Slot {
    const Slot width = widths[warp.first + lane];
    if (is_width(width)) return source_lane(kind, lane, selectors[warp.first + lane], width);
    warp.report(lane, Severity::Error, Code::InvalidArgument,
                cat("a shuffle needs `width` to be a power of two up to 32, not ", width));
    return lane;
  });
}

void verify_shuffle(Call& call) {
  if (const auto width = call[2].known_integer(); width && !is_width(*width))
    call.fail(Code::InvalidArgument, cat("needs `width` to be a power of two up to 32, not ", *width));
  call.returns(Type::scalar(call[0].dtype()));
}

// Neighbours are combined first, then pairs of them, and so on.
void reduce(const Warp& warp) {
  const auto kind = static_cast<Atomic>(variant_of(warp.instruction));
  const DType dtype = operand_dtype(warp.instruction);
  std::array<Slot, kWarpSize> parts{};
  for_each_bit(warp.lanes, [&, values = warp.operand(0)](int lane) { parts[lane] = values[warp.first + lane]; });
  uint32_t present = warp.lanes;
  for (int step = 1; step < kWarpSize; present |= present >> step, step *= 2) {
    for (int lane = 0; lane < kWarpSize; lane += 2 * step) {
      if ((present >> (lane + step) & 1) == 0) continue;
      const Slot right = parts[lane + step];
      parts[lane] = (present >> lane & 1) != 0 ? atomic_result(kind, dtype, parts[lane], right) : right;
    }
  }
  give_all(warp, parts[0]);
}

template <int count>
void returns_words(Call& call) {
  for (int i = 0; i < count; ++i) call.returns(Type::scalar(DType::UInt32));
}

template <uint32_t (*query)(int), CrowdHandler in_crowd = number_threads<query>>
void add_number(Registry& registry, std::string_view name, std::string_view doc) {
  registry.add({.name = name,
                .doc = doc,
                .verify = returns_words<1>,
                .decode = always<give_number<query>>,
                .decode_crowd = always<in_crowd>});
}

void add_queries(Registry& registry) {
  auto triple = [&](std::string_view name, Handler (*decode)(const Op&), std::string_view doc,
                    CrowdHandler (*decode_crowd)(const Op&) = always<run_once>) {
    registry.add(
        {.name = name, .doc = doc, .verify = returns_words<3>, .decode = decode, .decode_crowd = decode_crowd});
  };
  triple("simt.thread_idx", always<give_triple<thread_index>>, "The thread's place in its launch, as x, y and z.",
         always<index_threads>);
  triple("simt.block_dim", always<give_triple<block_extents>>, "The launch's threads along x, y and z.");
  triple("simt.block_idx", always<give_triple<block_index>>,
         "The block's place in the grid of a SIMT kernel; elsewhere, in x, the index of this vector core.");
  triple("simt.grid_dim", always<give_triple<grid_extents>>,
         "The grid of a SIMT kernel; elsewhere, in x, the number of vector cores.");
  add_number<linear_index, count_threads>(registry, "simt.linear_thread_idx", "The thread's number; x varies fastest.");
  add_number<lane_index>(registry, "simt.lane_id", "The thread's place in its warp.");
  add_number<own_lane>(registry, "simt.lanemask_eq", "The bit of this lane.");
  add_number<lanes_below>(registry, "simt.lanemask_lt", "The bits of the lanes below this one.");
  add_number<lanes_up_to>(registry, "simt.lanemask_le", "The bits of this lane and those below.");
  add_number<lanes_from>(registry, "simt.lanemask_ge", "The bits of this lane and those above.");
  add_number<lanes_above>(registry, "simt.lanemask_gt", "The bits of the lanes above this one.");
  registry.add({.name = "simt.warp_size",
                .doc = "The threads in a warp: 32.",
                .scopes = kAnyScope,
                .expand = [](Call& call) -> Operand { return call.builder.constant(DType::Int32, kWarpSize); }});
}

void add_collectives(Registry& registry) {
  auto add_vote = [&](std::string_view name, Vote kind, std::string_view doc) {
    registry.add({.name = name,
                  .doc = doc,
                  .params = kind == kActive ? std::vector<Param>{} : std::vector{scalar("predicate")},
                  .traits = Trait::WarpCollective,
                  .variant = kind,
                  .verify = verify_vote,
                  .decode = always<wait_for_warp<vote>>,
                  .decode_crowd = always<run_once>});
  };
  add_vote("simt.warp_active_mask", kActive, "The bits of the lanes that run this line together.");
  add_vote("simt.warp_ballot", kBallot, "The bits of the active lanes whose predicate is true.");
  add_vote("simt.warp_all", kAll, "1 if the predicate is true in every active lane, else 0.");
  add_vote("simt.warp_any", kAny, "1 if the predicate is true in some active lane, else 0.");
  auto add_shuffle = [&](std::string_view name, Shuffle kind, std::string_view selector, std::string_view doc) {
    registry.add({.name = name,
                  .doc = doc,
                  .params = {scalar("value"), integer(selector), integer("width").defaults_to(kWarpSize)},
                  .flow = Flow::Copy,
                  .traits = Trait::WarpCollective,
                  .variant = kind,
                  .verify = verify_shuffle,
                  .decode = always<wait_for_warp<shuffle>>,
                  .decode_crowd = always<run_once>});
  };
  add_shuffle("simt.warp_shfl", kByIndex, "src_lane", "The value of a lane in this one's group of `width`.");
  add_shuffle("simt.warp_shfl_up", kUp, "delta", "The value of the lane `delta` below, or its own.");
  add_shuffle("simt.warp_shfl_down", kDown, "delta", "The value of the lane `delta` above, or its own.");
  add_shuffle("simt.warp_shfl_xor", kButterfly, "lane_mask", "The value of the lane that differs in these bits.");
  auto add_reduction = [&](std::string_view name, Atomic kind, std::string_view doc) {
    registry.add({.name = name,
                  .doc = doc,
                  .params = {scalar("value")},
                  .traits = Trait::WarpCollective,
                  .variant = static_cast<int>(kind),
                  .verify = [](Call& call) { call.returns(Type::scalar(unify(call, 1, kArithmetic))); },
                  .decode = always<wait_for_warp<reduce>>,
                  .decode_crowd = always<run_once>});
  };
  add_reduction("simt.warp_reduce_add", Atomic::Add, "The sum over the active lanes.");
  add_reduction("simt.warp_reduce_max", Atomic::Max, "The largest value among the active lanes.");
  add_reduction("simt.warp_reduce_min", Atomic::Min, "The smallest value among the active lanes.");
}

const Family family(Scope::SimtFunction, [](Registry& registry) {
  add_queries(registry);
  add_collectives(registry);
  registry.add({.name = "ir.simt_meet", .decode = always<wait_for_warp<nullptr>>, .decode_crowd = always<run_once>});
  registry.add({.name = "simt.syncthreads",
                .doc = "Waits for all threads of the launch, and orders their accesses.",
                .decode = always<wait_for_block>,
                .decode_crowd = always<run_once>});
  registry.add({.name = "simt.nop",
                .doc = "Delays the thread, which changes no result and orders nothing.",
                .params = {integer("n").constant()},
                .expand = [](Call& call) {
                  call.require_range(0, 0, INT32_MAX, Code::InvalidArgument);
                  return Operand();
                }});
});

}  // namespace
}  // namespace tilepipe::simt
