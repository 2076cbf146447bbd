// The order that scalar atomics give: a core that sees another's update runs after all that the other's scalar unit had
// waited for by then. Transfers that it had not waited for stay unordered.
#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <unordered_map>

#include "check/clock.h"

namespace tilepipe {

// Shared by the blocks of a launch. The caller holds the element against other threads.
class AtomicOrder {
 public:
  void publish(const std::byte* element, int block, int lane, const Clock& finished);
  void observe(const std::byte* element, int block, int lane, int blocks, Clock& known);

 private:
  struct History {
    // By block, what each knew of itself, and what any knew of others.
    std::map<int, BlockClock> own;
    LaunchClock others;
    // Both together. Null until it is needed.
    LaunchClock all;
    // Blocks and lanes that know all of it, so that a spin costs nothing.
    std::vector<std::pair<int, int>> observers;
  };

  std::mutex mutex_;
  std::unordered_map<const std::byte*, History> histories_;
};

}  // namespace tilepipe
