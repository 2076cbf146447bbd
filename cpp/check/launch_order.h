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
  // Once the blocks have ended.
  bool has_had_meetings() const { return has_had_meetings_; }

  // A core that sees another core's atomic update runs after all that the other had waited for by then. Transfers that
  // it had not waited for stay unordered. The caller holds the element against other threads. A SIMT thread's `lane` is
  // -1.
  void release(const std::byte* element, int block, int lane, const Clock& finished);
  void acquire(const std::byte* element, int block, int lane, Clock& known);
  // Counts an atomic of a SIMT thread, and returns its number among those on that granule, from 1.
  int32_t count_atomic(const std::byte* granule);

 private:
  struct Round {
    int arrived = 0, left = 0;
    // By block, the clocks of the cores that have arrived. `clock` joins them all once the round is complete.
    std::vector<BlockClock> gathering;
    LaunchClock clock;
  };
  // The clocks that have been released on one element.
  struct History {
    LaunchClock all;
    // A block and lane that has acquired all of it but its own releases. It need not learn those, and a core that
    // uses an element alone then keeps one clock.
    std::pair<int, int> up_to_date{-1, -1};
  };

  const int blocks_;
  std::mutex mutex_;
  std::map<Meeting, Round> rounds_;
  bool has_had_meetings_ = false;
  std::unordered_map<const std::byte*, History> histories_;
  std::unordered_map<const std::byte*, int32_t> atomics_;
};

}  // namespace tilepipe
