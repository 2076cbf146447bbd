// Happens-before among the loads and stores of one call of a vector function, instruction by instruction.
//
// The executions of one access keep their order, so a clock says for each access how many of them have ended.
#pragma once

#include <unordered_map>
#include <vector>

#include "machine/frame.h"

namespace tilepipe {

class RegisterClocks {
 public:
  explicit RegisterClocks(size_t accesses)
      : latest_(accesses, Clock(accesses)), writes_(accesses), next_load_(accesses), next_store_(accesses) {}

  // After each instruction. `slots` are those of its frame.
  void advance(const Site& site, const Slot* slots);
  // How many executions of `other` have ended when the latest one of `access` has.
  int64_t ended_before(size_t access, size_t other) const { return latest_[access][other]; }

 private:
  using Clock = std::vector<int64_t>;

  static void join(Clock& into, const Clock& other);
  void pass_barrier(int orders);
  void run_access(const Site& site, Clock& clock);

  // By access.
  std::vector<Clock> latest_;
  std::vector<bool> writes_;
  // What the barriers so far put before each later load, and before each later store.
  Clock next_load_, next_store_;
  // By slot, what has ended once its value exists. Empty for nothing.
  std::unordered_map<int32_t, Clock> values_;
};

}  // namespace tilepipe
