#include "check/thread_order.h"

#include <algorithm>
#include <bit>

namespace tilepipe {

void ThreadOrder::barrier() {
  barrier_ = ++now_;
  known_.clear();
  fenced_.clear();
  published_.clear();
}

void ThreadOrder::join(Clock& clock, const Clock& other) {
  if (!other || clock == other) return;
  if (!clock || std::ranges::equal(*clock, *other, std::less_equal())) {
    clock = other;
  } else if (!std::ranges::equal(*other, *clock, std::less_equal())) {
    Times both(other->size());
    std::ranges::transform(*clock, *other, both.begin(), std::ranges::max);
    clock = std::make_shared<const Times>(std::move(both));
  }
}

ThreadOrder::Times ThreadOrder::times_of(int thread) {
  known_.resize(threads_);
  return known_[thread] ? *known_[thread] : Times(threads_);
}

void ThreadOrder::meet(int first, uint32_t lanes) {
  auto for_each_member = [&](auto visit) {
    for (uint32_t rest = lanes; rest != 0; rest &= rest - 1) visit(first + std::countr_zero(rest));
  };
  known_.resize(threads_);
  const int leader = first + std::countr_zero(lanes);
  for_each_member([&](int thread) { join(known_[leader], known_[thread]); });
  Times times = times_of(leader);
  ++now_;
  for_each_member([&](int thread) { times[thread] = now_; });
  const Clock shared = std::make_shared<const Times>(std::move(times));
  for_each_member([&](int thread) { known_[thread] = shared; });
}

void ThreadOrder::fence(int thread) {
  Times times = times_of(thread);
  times[thread] = ++now_;
  fenced_.resize(threads_);
  fenced_[thread] = std::make_shared<const Times>(std::move(times));
}

void ThreadOrder::atomic(int thread, size_t granule) {
  if (fenced_.empty()) return;
  if (fenced_[thread]) join(published_[granule], fenced_[thread]);
  if (const auto found = published_.find(granule); found != published_.end()) join(known_[thread], found->second);
}

}  // namespace tilepipe
