// Gives each step of a trace its predicted time. The result depends on its scenario alone.
#pragma once

#include <cstdint>
#include <vector>

#include "timing/l2_cache.h"

namespace tilepipe::timing {

struct Scenario {
  std::shared_ptr<const Trace> trace;
  std::vector<ArgumentPlace> arguments;
  // As the launch finds it.
  L2Contents l2;
  rates::Fitted fitted;
};

// What a step waited for last.
enum class Delay : uint8_t {
  // The earlier steps of its own pipe.
  Pipe,
  // The scalar unit, which was busy or waiting, or was held up by the full queue of some pipe.
  Issue,
  Queue,
  // Its `source`.
  Source,
};

// In cycles from the launch. Steps are numbered through the whole launch here.
struct StepTime {
  // A wait lasts from when its pipe reaches it, and a signal ends when it can be seen. Negative until it is known.
  double start = 0, end = -1;
  // For how long after `start` the pipe's earlier work was still under way.
  float overlap = 0;
  // For work: how long its pipe stood idle before `start`, waiting for `source`.
  float waited = 0;
  // The step before it on the longest path that leads to it.
  int32_t cause = kNone;
  // For a wait: the signal or work that it waited for. For a signal: the work that held it back. For work: the step
  // that held its mutex or its unit flags.
  int32_t source = kNone;
  Delay delay = Delay::Issue;
  bool has_started = false;
  // Whether it read a half of L1 that a load was writing.
  bool met_load = false;

  bool is_known() const { return end >= 0; }
  // A track shows one step at a time, from here to `end`.
  double shown_start() const { return start + overlap; }
};

struct Schedule {
  // By block: the number of its first step, and its seat, which is the set of cores that it ran on.
  std::vector<int32_t> first_step;
  std::vector<int> seats;
  int seat_count = 0;
  ArenaVector<StepTime> times;

  double start = 0, end = 0;
  // The step that ends last, or kNone.
  int32_t last_step = kNone;
  int64_t l2_bytes = 0, memory_bytes = 0;
  // Whether it could go on only by ignoring the depth of the queues, or the blocks that are missing at a rendezvous.
  bool was_stuck = false;
  // Whether blocks that meet were given more cores than the chip has.
  bool exceeds_chip = false;
};

// `l2_after` may be null.
Schedule simulate(const Scenario& scenario, L2Contents* l2_after = nullptr);

}  // namespace tilepipe::timing
