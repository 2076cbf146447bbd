// The order between blocks, which rendezvous and atomics give. The blocks of a launch share it.
#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <unordered_map>

#include "check/clock.h"
#include "events/step.h"

namespace tilepipe {

class LaunchOrder {
 public:
  explicit LaunchOrder(int blocks) : blocks_(blocks) {}

  void arrive(const Meeting& meeting, int block, const Clock& finished);
  // Once the meeting is complete: adds to `known` what all its members had finished.
  void leave(const Meeting& meeting, int block, Clock& known);

  // A core that sees another core's atomic update runs after all that the other had waited for by then. Transfers that
  // it had not waited for stay unordered. The caller holds the element against other threads.
  void release(const std::byte* element, int block, int lane, const Clock& finished);
  void acquire(const std::byte* element, int block, int lane, Clock& known);

 private:
  struct Round {
    int arrived = 0, left = 0;
    // By block, the clocks of the cores that have arrived. `clock` joins them all once the round is complete.
    std::vector<BlockClock> gathering;
    LaunchClock clock;
  };
  // The clocks that have been released on one element.
  struct History {
    // Each releasing block's clock for itself, and the join of their clocks for other blocks.
    std::map<int, BlockClock> own;
    LaunchClock others;
    // Both together. Null until it is needed.
    LaunchClock all;
    // The blocks and lanes that have acquired all of it already, so that a spin costs nothing.
    std::vector<std::pair<int, int>> observers;
  };

  const int blocks_;
  std::mutex mutex_;
  std::map<Meeting, Round> rounds_;
  std::unordered_map<const std::byte*, History> histories_;
};

}  // namespace tilepipe
