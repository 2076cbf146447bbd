// Vector clocks over the pipes of all cores.
//
// A pipe starts its operations in order but need not finish them in order. So a clock's entry n for a pipe says that
// the pipe's first n operations have all *finished*, and a pipe knows that of itself only through synchronisation.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "events/event.h"

namespace tilepipe {

// Each core has a lane for each pipe, and one that counts the scalar accesses that have been issued: later work on
// any pipe follows those, but is not promised to see what they wrote.
constexpr int kLanesPerCore = kPipeCount + 1;
constexpr int kLanes = kLanesPerCore * kCoresPerBlock;
constexpr int lane_of(int core, Pipe pipe) { return core * kLanesPerCore + static_cast<int>(pipe); }
constexpr int issue_lane(int core) { return core * kLanesPerCore + kPipeCount; }

using Tick = int32_t;

struct TickedEvent : Event {
  // Its number among the operations of its pipe that touch memory, from 1.
  Tick tick = 0;

  int lane() const { return lane_of(core, pipe); }
};

using BlockClock = std::array<Tick, kLanes>;
// By block. It changes only where blocks meet, so clocks share it.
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
