#include "check/launch_order.h"

#include <utility>

namespace tilepipe {

void LaunchOrder::arrive(const Meeting& meeting, int block, const Clock& finished) {
  const std::scoped_lock lock(mutex_);
  has_had_meetings_ = true;
  Round& round = rounds_[meeting];
  round.gathering.resize(blocks_);
  join_into(round.gathering[block], finished.own);
  if (round.clock != finished.others) round.clock = join(round.clock, finished.others);
  if (++round.arrived == meeting.members) round.clock = join(round.clock, LaunchClock(round.gathering));
}

void LaunchOrder::leave(const Meeting& meeting, int block, Clock& known) {
  const std::scoped_lock lock(mutex_);
  Round& round = rounds_.at(meeting);
  known.join({round.clock[block], round.clock});
  if (++round.left == meeting.members) rounds_.erase(meeting);
}

void LaunchOrder::release(const std::byte* element, int block, int lane, const Clock& finished) {
  const std::scoped_lock lock(mutex_);
  History& history = histories_[element];
  history.all = join(join(history.all, finished.others), LaunchClock(block, finished.own));
  if (history.up_to_date != std::pair(block, lane)) history.up_to_date = {-1, -1};
}

void LaunchOrder::acquire(const std::byte* element, int block, int lane, Clock& known) {
  const std::scoped_lock lock(mutex_);
  History& history = histories_[element];
  if (lane >= 0 && std::exchange(history.up_to_date, {block, lane}) == std::pair(block, lane)) return;
  known.join({history.all[block], history.all});
}

int32_t LaunchOrder::count_atomic(const std::byte* granule) {
  const std::scoped_lock lock(mutex_);
  int32_t& count = atomics_[granule];
  return count < INT32_MAX ? ++count : count;
}

}  // namespace tilepipe
