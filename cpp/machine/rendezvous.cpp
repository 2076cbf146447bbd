#include "machine/rendezvous.h"

namespace tilepipe {

bool Rendezvous::arrive(int64_t round, int block, const Clock& finished) {
  const std::scoped_lock lock(mutex_);
  if (round - first_round_ == std::ssize(rounds_))
    rounds_.push_back({.gathering = std::vector<BlockClock>(clocked_blocks_)});
  Round& state = rounds_[round - first_round_];
  const bool complete = ++state.arrived == members_;
  if (clocked_blocks_ > 0) {
    join_into(state.gathering[block], finished.own);
    if (state.clock != finished.others) state.clock = join(state.clock, finished.others);
    if (complete)
      state.clock = join(state.clock, std::make_shared<const std::vector<BlockClock>>(std::move(state.gathering)));
  }
  return complete;
}

int Rendezvous::arrivals(int64_t round) {
  const std::scoped_lock lock(mutex_);
  return round - first_round_ < std::ssize(rounds_) ? rounds_[round - first_round_].arrived : 0;
}

void Rendezvous::leave(int64_t round, int block, Clock& known) {
  const std::scoped_lock lock(mutex_);
  Round& state = rounds_[round - first_round_];
  if (state.clock) known.join({(*state.clock)[block], state.clock});
  ++state.left;
  for (; !rounds_.empty() && rounds_.front().left == members_; ++first_round_) rounds_.pop_front();
}

}  // namespace tilepipe
