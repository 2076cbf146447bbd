// Where cores of different blocks meet. Round k is complete when every member has arrived k + 1 times.
#pragma once

#include <cstdint>
#include <deque>
#include <mutex>
#include <vector>

#include "check/clock.h"

namespace tilepipe {

class Rendezvous {
 public:
  // `clocked_blocks` is 0 if nobody needs the clocks.
  Rendezvous(int members, int clocked_blocks) : members_(members), clocked_blocks_(clocked_blocks) {}

  // Returns whether that completed the round.
  bool arrive(int64_t round, int block, const Clock& finished);
  int arrivals(int64_t round);
  int members() const { return members_; }
  // Of a complete round, once for each member. Adds what all members had finished to `known`.
  void leave(int64_t round, int block, Clock& known);

 private:
  struct Round {
    int arrived = 0, left = 0;
    std::vector<BlockClock> gathering;
    LaunchClock clock;
  };

  const int members_;
  const int clocked_blocks_;
  std::mutex mutex_;
  std::deque<Round> rounds_;
  int64_t first_round_ = 0;
};

}  // namespace tilepipe
