// A bandwidth that the cores share. It serves whole transfers in the order in which they start.
//
// Even shares would keep cores that start together in step for ever, so that all load at once and then all compute.
// The published times of single-buffered kernels show that they drift apart.
#pragma once

#include <algorithm>

namespace tilepipe::timing {

class SharedBandwidth {
 public:
  explicit SharedBandwidth(double bytes_per_cycle) : cycles_per_byte_(1 / bytes_per_cycle) {}

  // Gives the time at which the bytes have been served. Times never go back.
  double serve(double time, double bytes) {
    const double cycles = bytes * cycles_per_byte_, idle = std::max(time - free_, 0.0);
    load_ = (load_ * kRecentCycles + cycles) / (kRecentCycles + idle + cycles);
    free_ += idle + cycles;
    return free_;
  }
  // The part of the recent time for which it has been busy.
  double load() const { return load_; }

 private:
  // A few latencies of the memory.
  static constexpr double kRecentCycles = 2000;

  double cycles_per_byte_;
  double free_ = 0, load_ = 0;
};

}  // namespace tilepipe::timing
