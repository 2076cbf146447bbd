// What a launch issued, and who waited for whom: all that the simulation needs, and no time yet.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "events/step.h"
#include "events/work.h"
#include "layout/span.h"
#include "timing/arena.h"
#include "timing/register_model.h"

namespace tilepipe::timing {

constexpr int32_t kNone = -1;

// A step waits for another of its block. Auto mutex has no steps: one operation waits for the other itself.
struct Edge {
  enum class Kind : uint8_t { Signal, Mutex, UnitFlags };

  // kNone once a change of the trace has cut it.
  int32_t source;
  Kind kind;
  uint8_t mutex = 0;
};

// What a step touches through one declaration. On the chip, its bytes lie between the two addresses.
struct Use {
  int32_t begin, end, declaration;
  uint8_t memory;
  bool writes;

  bool is_global() const { return memory == kOnChipMemories; }
};

// Bytes of global memory. A step has a run of these, up to one that `is_last`.
struct Transfer {
  Span span;
  // The argument from whose start the span counts.
  int32_t buffer = 0;
  bool writes = false, is_last = true;
};

struct TracedStep {
  const Site* site = nullptr;
  std::array<int32_t, kShownLoops> loops{};
  // The scalar unit's time since the core's previous step.
  float issue_cycles = 0;
  // Work: its time on the chip, as far as no fitted figure and no other step decides it, and the part of that time that
  // comes from bank conflicts in UB.
  float cycles = 0, conflict_cycles = 0;
  // Work: its entry in `transfers`. Arrive and Depart: in `meetings`. Otherwise the id of the flag, event or mutex.
  int32_t subject = kNone;
  // Work on S: how many accesses it stands for. With a body: its entry in `functions` or in `threads`.
  int32_t detail = kNone;
  int32_t first_edge = 0, first_use = 0;
  uint8_t edge_count = 0, use_count = 0;
  Step::Action action = Step::Action::Work;
  Pipe pipe = Pipe::S;
  uint8_t core = 0;
  // A bit for each half of L1 that it touches.
  uint8_t l1_halves : 2 = 0;
  // False if the block halted or the trace ended first.
  bool ran : 1 = false;
  bool crosses_cores : 1 = false;
  bool makes_fractals : 1 = false;
  bool is_atomic : 1 = false;
  // Whether other blocks may order themselves by it, or it by them.
  bool meets_others : 1 = false;

  bool is_work() const { return action == Step::Action::Work; }
  bool is_signal() const {
    return action == Step::Action::Set || action == Step::Action::Unlock || action == Step::Action::Arrive;
  }
  bool is_wait() const { return !is_work() && !is_signal(); }
  bool runs(Scope body) const { return is_work() && site->op->def->body == body; }
  // Numbers the pipes of a block.
  int lane() const { return core * kPipeCount + static_cast<int>(pipe); }
};
constexpr int kBlockLanes = kCoresPerBlock * kPipeCount;

struct BlockTrace {
  explicit BlockTrace(Arena* arena = nullptr) : steps(arena), edges(arena), uses(arena), transfers(arena) {}

  // The steps of each core are in its program order.
  ArenaVector<TracedStep> steps;
  ArenaVector<Edge> edges;
  ArenaVector<Use> uses;
  ArenaVector<Transfer> transfers;
  std::vector<Meeting> meetings;
  std::vector<const FunctionTime*> functions;
  std::vector<ThreadWork> threads;
  // The steps in the order in which Tilepipe ran them, so that each comes after all that it waits for.
  std::vector<int32_t> order;
  // By core, the scalar unit's time after the last step.
  std::array<float, kCoresPerBlock> trailing_cycles{};
  // Steps beyond the block's share of kMaxTraced.
  int64_t dropped = 0;
  // Whether it ran a loop that only polls.
  bool has_polled = false;

  std::span<const Edge> edges_of(const TracedStep& step) const {
    return {edges.data() + step.first_edge, step.edge_count};
  }
  std::span<const Use> uses_of(const TracedStep& step) const { return {uses.data() + step.first_use, step.use_count}; }
  std::span<const Transfer> transfers_of(const TracedStep& step) const {
    if (!step.is_work() || step.subject == kNone) return {};
    const Transfer* last = &transfers[step.subject];
    while (!last->is_last) ++last;
    return {&transfers[step.subject], last + 1};
  }
};

// Steps and transfers in one launch. Each block has an equal share, so that threads do not decide what is kept.
constexpr int64_t kMaxTraced = 5'000'000;

struct Trace {
  Trace(const Program& program, const Chip& chip, int block_count) : program(&program), chip(&chip) {
    blocks.reserve(block_count);
    for (int block = 0; block < block_count; ++block) blocks.emplace_back(arena.get());
  }

  // The program must outlive the trace.
  const Program* program;
  const Chip* chip;
  std::shared_ptr<Arena> arena = std::make_shared<Arena>();
  std::vector<BlockTrace> blocks;
  bool halted = false;
  std::shared_ptr<FunctionTimes> function_times = std::make_shared<FunctionTimes>();

  // How many blocks the chip runs at once.
  int seats() const { return program->uses(CoreKind::Cube) ? chip->cube_cores : chip->vector_cores; }
};

}  // namespace tilepipe::timing
