// What a launch issued, and who waited for whom: all that the simulation needs, and no time yet.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "events/step.h"
#include "layout/span.h"

namespace tilepipe::timing {

constexpr int32_t kNone = -1;

struct TracedStep {
  const Site* site = nullptr;
  std::array<int32_t, kShownLoops> loops{};
  // The scalar unit's time since the core's previous step.
  float issue_cycles = 0;
  // Work: its time on the chip, apart from global memory.
  float cycles = 0;
  // The steps of its block that it waits for. For Work: the step that holds the unit flags.
  std::array<int32_t, 2> awaits{kNone, kNone};
  // Work: its entry in `transfers`. Arrive and Depart: in `meetings`. Otherwise the id of the flag, event or mutex.
  int32_t subject = kNone;
  // Work: the declarations that it accesses.
  int16_t writes = kNone;
  std::array<int16_t, 2> reads{kNone, kNone};
  Step::Action action = Step::Action::Work;
  Pipe pipe = Pipe::S;
  uint8_t core = 0;
  // False if the block halted or the trace ended first.
  bool ran : 1 = false;
  // Whether the checker learned no order from it.
  bool orders_nothing : 1 = false;
  bool crosses_cores : 1 = false;

  bool is_work() const { return action == Step::Action::Work; }
  bool is_signal() const {
    return action == Step::Action::Set || action == Step::Action::Unlock || action == Step::Action::Arrive;
  }
  bool is_wait() const { return !is_work() && !is_signal(); }
};

// Bytes of global memory. A step has a run of these, up to one that `is_last`.
struct Transfer {
  Span span;
  int32_t buffer = 0;
  bool is_last = true;
};

struct BlockTrace {
  // The steps of each core are in its program order.
  std::vector<TracedStep> steps;
  std::vector<Transfer> transfers;
  std::vector<Meeting> meetings;
  // By core, the scalar unit's time after the last step.
  std::array<float, kCoresPerBlock> trailing_cycles{};
  // Steps beyond the block's share of kMaxTraced.
  int64_t dropped = 0;
  // Whether it ran a loop that only polls.
  bool has_polled = false;
};

// Steps and transfers in one launch. Each block has an equal share, so that threads do not decide what is kept.
constexpr int64_t kMaxTraced = 5'000'000;

struct Trace {
  // The program must outlive the trace.
  const Program* program = nullptr;
  const Chip* chip = nullptr;
  std::vector<BlockTrace> blocks;
  bool halted = false;
};

}  // namespace tilepipe::timing
