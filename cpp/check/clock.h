// Vector clocks over the pipes of all cores.
//
// A pipe starts its operations in order but need not finish them in order. A clock has an entry, called a lane, for
// each pipe. The value n says that the pipe's first n operations have all *finished*. Even for its own lane, a pipe
// learns that only by synchronising.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "events/event.h"

namespace tilepipe {

// Each core has one more lane, which counts the scalar accesses that have been issued. Later work on any pipe follows
// those accesses, but is not promised to see what they wrote.
constexpr int kLanesPerCore = kPipeCount + 1;
constexpr int kLanes = kLanesPerCore * kCoresPerBlock;
constexpr int lane_of(int core, Pipe pipe) { return core * kLanesPerCore + static_cast<int>(pipe); }
constexpr int issue_lane(int core) { return core * kLanesPerCore + kPipeCount; }

using Tick = int32_t;

struct TickedEvent : Event {
  // The operation's number among those of its pipe that touch memory, from 1.
  Tick tick = 0;

  int lane() const { return lane_of(core, pipe); }
};

using BlockClock = std::array<Tick, kLanes>;
// One entry for each block. It changes only where blocks synchronise, so clocks share it.
using LaunchClock = std::shared_ptr<const std::vector<BlockClock>>;

inline void join_into(BlockClock& clock, const BlockClock& other) {
  for (int lane = 0; lane < kLanes; ++lane) clock[lane] = clock[lane] < other[lane] ? other[lane] : clock[lane];
}

LaunchClock join(const LaunchClock& a, const LaunchClock& b);

struct Clock {
  BlockClock own{};
  // Null until the block has met others.
  LaunchClock others;

  void join(const Clock& other) {
    join_into(own, other.own);
    if (other.others && other.others != others) others = tilepipe::join(others, other.others);
  }
};

}  // namespace tilepipe
