// Global memory as the cores share it: an L2 cache, and two bandwidths that are divided evenly among their users.
#pragma once

#include <functional>
#include <queue>
#include <utility>
#include <vector>

#include "target/rates.h"
#include "timing/trace.h"

namespace tilepipe::timing {

// Starts empty. A sector stays until as many others have come in as the cache holds, counted from its last use.
class L2Cache {
 public:
  struct Traffic {
    // In whole sectors: all bytes, and those that were not in the cache.
    int64_t bytes = 0, missed = 0;
  };

  // Accesses the run of transfers that starts at `transfer`.
  Traffic access(const Transfer* transfer);

 private:
  static constexpr uint32_t kSectors = rates::kL2Bytes / rates::kSectorBytes;

  // By buffer and sector, the value of `filled_` at its last use.
  std::vector<std::vector<uint32_t>> last_use_;
  // Starts so that a sector with no use yet has left the cache.
  uint32_t filled_ = kSectors;
};

class SharedBandwidth {
 public:
  explicit SharedBandwidth(double bytes_per_cycle) : rate_(bytes_per_cycle) {}

  // Times never go back, and never pass next_end().
  void start(double time, int64_t bytes, int user);
  // Infinite if it is idle.
  double next_end() const;
  // Moves on to next_end(), and returns the user that is done then.
  int finish();

 private:
  using Job = std::pair<double, int>;

  double rate_;
  double time_ = 0;
  // The bytes that a transfer would have moved if it had been running all along. A job ends when this reaches its key.
  double served_ = 0;
  std::priority_queue<Job, std::vector<Job>, std::greater<>> jobs_;
};

}  // namespace tilepipe::timing
