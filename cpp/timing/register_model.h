// The time of a vector function, from the instructions that it ran.
//
// The vector unit dispatches them in order into a window, and starts each when its operands and a port are ready. So
// independent chains hide each other's latencies, as far as the window reaches.
#pragma once

#include <cstdint>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "events/work.h"
#include "ir/cost.h"

namespace tilepipe::timing {

struct FunctionTime {
  double cycles = 0;
  // The part that bank conflicts cause, and an access that has them.
  double conflict_cycles = 0;
  const RegisterInstruction* conflicting = nullptr;
  // The time of each stretch, shared among its instructions by how much of their units they take up. The rest of
  // `cycles` starts and drains the function.
  std::vector<std::pair<const RegisterInstruction*, double>> shares;
};

// The cycles for which an access to blocks that lie `stride` blocks apart holds its port, and how many of them come
// from blocks that share a group of banks.
int strided_access_cycles(int64_t stride);
int conflict_cycles_of(int64_t stride);

// Calls mostly repeat, so a launch works out each path once. Any thread may use it.
class FunctionTimes {
 public:
  static uint64_t key_of(const RegisterWork& work);
  const FunctionTime& of(uint64_t key, const RegisterWork& work, const std::vector<Stretch>& stretches);

 private:
  std::mutex mutex_;
  std::unordered_map<uint64_t, FunctionTime> known_;
};

}  // namespace tilepipe::timing
