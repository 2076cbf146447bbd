// Vector clocks over the pipes of all cores.
//
// A pipe starts its operations in order but need not finish them in order. A clock has an entry, called a lane, for
// each pipe. The value n says that the pipe's first n operations have all *finished*. Even for its own lane, a pipe
// learns that only by synchronising.
#pragma once

#include <cstring>

#include "check/launch_clock.h"
#include "events/event.h"

namespace tilepipe {

// Each core has one more lane, which counts the scalar accesses that have been issued. Later work on any pipe follows
// those accesses, but is not promised to see what they wrote.
constexpr int lane_of(int core, Pipe pipe) { return core * kLanesPerCore + static_cast<int>(pipe); }
constexpr int issue_lane(int core) { return core * kLanesPerCore + kPipeCount; }

struct TickedEvent : Event {
  // The operation's number among those of its pipe that touch memory, from 1.
  Tick tick = 0;

  int lane() const { return lane_of(core, pipe); }
};

inline void join_into(BlockClock& clock, const BlockClock& other) {
  using Ticks [[gnu::vector_size(16)]] = Tick;
  static_assert(sizeof clock % sizeof(Ticks) == 0);
#pragma GCC unroll 8
  for (size_t lane = 0; lane < kLanes; lane += sizeof(Ticks) / sizeof(Tick)) {
    Ticks own;
    Ticks theirs;
    std::memcpy(&own, &clock[lane], sizeof own);
    std::memcpy(&theirs, &other[lane], sizeof theirs);
    own = own < theirs ? theirs : own;
    std::memcpy(&clock[lane], &own, sizeof own);
  }
}

// Past the last block, a LaunchClock has a lane for each SIMT thread of each vector core, and one for all of a core's
// threads together. It holds the time before which their accesses have been released.
constexpr int kAllThreads = 2048;
constexpr int64_t thread_lane(const Event& launch, int thread) {
  return (int64_t{1} << 16) * kLanes + (int64_t{launch.block} * kCoresPerBlock + launch.core) * (kAllThreads + 1) +
         thread;
}
inline Tick thread_time_in(const LaunchClock& clock, const Event& launch, int thread) {
  return clock[thread_lane(launch, thread) / kLanes][thread_lane(launch, thread) % kLanes];
}

struct Clock {
  BlockClock own{};
  // Empty until the block has synchronised with others.
  LaunchClock others;

  void join(const Clock& other) {
    join_into(own, other.own);
    if (other.others && other.others != others) others = tilepipe::join(others, other.others);
  }
};

}  // namespace tilepipe
