#include "check/launch_order.h"

#include <algorithm>

namespace tilepipe {

void LaunchOrder::arrive(const Meeting& meeting, int block, const Clock& finished) {
  const std::scoped_lock lock(mutex_);
  Round& round = rounds_[meeting];
  round.gathering.resize(blocks_);
  join_into(round.gathering[block], finished.own);
  if (round.clock != finished.others) round.clock = join(round.clock, finished.others);
  if (++round.arrived == meeting.members)
    round.clock = join(round.clock, std::make_shared<const std::vector<BlockClock>>(std::move(round.gathering)));
}

void LaunchOrder::leave(const Meeting& meeting, int block, Clock& known) {
  const std::scoped_lock lock(mutex_);
  Round& round = rounds_.at(meeting);
  known.join({(*round.clock)[block], round.clock});
  if (++round.left == meeting.members) rounds_.erase(meeting);
}

void LaunchOrder::release(const std::byte* element, int block, int lane, const Clock& finished) {
  const std::scoped_lock lock(mutex_);
  History& history = histories_[element];
  join_into(history.own[block], finished.own);
  if (history.others != finished.others) history.others = join(history.others, finished.others);
  history.all = nullptr;
  // A pipe learns nothing from its own update.
  std::erase_if(history.observers, [&](const auto& observer) { return observer != std::pair(block, lane); });
}

void LaunchOrder::acquire(const std::byte* element, int block, int lane, Clock& known) {
  const std::scoped_lock lock(mutex_);
  const auto found = histories_.find(element);
  if (found == histories_.end()) return;
  History& history = found->second;
  if (std::ranges::find(history.observers, std::pair(block, lane)) != history.observers.end()) return;
  history.observers.emplace_back(block, lane);
  if (!history.all) {
    std::vector<BlockClock> all = history.others ? *history.others : std::vector<BlockClock>(blocks_);
    for (const auto& [publisher, clock] : history.own) join_into(all[publisher], clock);
    history.all = std::make_shared<const std::vector<BlockClock>>(std::move(all));
  }
  known.join({(*history.all)[block], history.all});
}

}  // namespace tilepipe
