// Happens-before among the loads and stores of one call of a vector function, instruction by instruction.
//
// The accesses that use one register keep their order, and so do the executions of an access without any. Each of these
// sequences is a lane, and a clock says for each lane how many of its accesses have ended.
#pragma once

#include <string_view>
#include <unordered_map>
#include <vector>

#include "check/launch_clock.h"
#include "machine/frame.h"

namespace tilepipe {

class RegisterClocks {
 public:
  // One execution of an access.
  struct Stamp {
    int lane = 0;
    Tick tick = 0;
  };

  explicit RegisterClocks(size_t accesses) : lanes_by_access_(accesses) {}

  // After each instruction. `slots` are those of its frame.
  void advance(const Site& site, const Slot* slots);
  Stamp latest() const { return latest_; }
  // Whether that execution has ended when the latest one has.
  bool has_ended(Stamp stamp) const { return stamp.tick <= tick_in(by_lane_[latest_.lane], stamp.lane); }

 private:
  // Clocks share what they agree in, so a function with thousands of registers stays cheap.
  using Clock = LaunchClock;

  static Tick tick_in(const Clock& clock, int lane) { return clock[lane / kLanes][lane % kLanes]; }
  const std::vector<int>& lanes_of(const Op& access);
  void pass_barrier(int orders);
  void run_access(const Site& site, Clock& clock);

  std::unordered_map<std::string_view, int> lanes_by_register_;
  std::vector<std::vector<int>> lanes_by_access_;
  // That of the lane's latest access.
  std::vector<Clock> by_lane_;
  Stamp latest_;
  // What has ended when all loads so far have, and all stores.
  Clock loads_, stores_;
  // What the barriers so far put before each later load, and before each later store.
  Clock next_load_, next_store_;
  // By slot, what has ended once its value exists.
  std::unordered_map<int32_t, Clock> values_;
};

}  // namespace tilepipe
