#include "check/thread_order.h"

#include <algorithm>
#include <bit>

#include "engines/simt/thread.h"

namespace tilepipe {
namespace {

static_assert(kAllThreads == simt::kMaxThreads && kMaxBlocks < 1 << 16);

bool covers(const Clock& clock, const Clock& other) {
  return std::ranges::equal(other.own, clock.own, std::less_equal()) &&
         join(clock.others, other.others) == clock.others;
}

void add_thread_time(Clock& clock, const Event& launch, int thread, Tick time) {
  if (thread_time_in(clock.others, launch, thread) >= time) return;
  BlockClock lanes{};
  lanes[thread_lane(launch, thread) % kLanes] = time;
  clock.others = join(clock.others, LaunchClock(thread_lane(launch, thread) / kLanes, lanes));
}

}  // namespace

void ThreadOrder::Knowledge::join(const Knowledge& other) {
  if (other.times && times != other.times) {
    if (!times || std::ranges::equal(*times, *other.times, std::less_equal())) {
      times = other.times;
    } else if (!std::ranges::equal(*other.times, *times, std::less_equal())) {
      Times both(times->size());
      std::ranges::transform(*times, *other.times, both.begin(), std::ranges::max);
      times = std::make_shared<const Times>(std::move(both));
    }
  }
  if (!other.outside || outside == other.outside) return;
  Outside both = *other.outside;
  if (outside) {
    both.acquired.join(outside->acquired);
    both.fenced.join(outside->fenced);
  }
  outside = std::make_shared<const Outside>(std::move(both));
}

void ThreadOrder::thread_accessed(Exec& launch, const ThreadAccess& access) {
  if (!common_.outside || access.memory < kOnChipMemories) return;
  const std::byte* granule = launch.core.grid->arguments[access.memory - kOnChipMemories].data + access.bytes.offset;
  if (access.mode == Mode::Atomic) {
    atomics_seen_ = launch_->count_atomic(granule);
    if (access.is_used()) sightings_[granule] = {launch.event.core, access.thread, now_, atomics_seen_};
    return;
  }
  const auto found = sightings_.find(granule);
  const Sighting* seen =
      found != sightings_.end() && found->second.core == launch.event.core ? &found->second : nullptr;
  atomics_seen_ = seen != nullptr && precedes(seen->thread, seen->time, access.thread) ? seen->number : 0;
}

void ThreadOrder::threads_synchronised(Exec& launch, const ThreadSync& sync) {
  using enum ThreadSync::Action;
  if (sync.action == Meet) {
    const bool stays_in_warp = !launch.site.body->plan->has_fence && !common_.outside;
    return stays_in_warp ? meet_in_warp(sync.thread, sync.lanes) : meet(sync.thread, sync.lanes);
  }
  if (sync.action == Fence || sync.action == FenceAllCores)
    return fence(launch.event, sync.thread, sync.action == FenceAllCores);
  barrier();
  if (sync.action == ArriveInGrid || sync.action == LeaveGrid) return meet_grid(launch.event, sync);
  if (sync.action == End && common_.outside) pipes_.before_next(launch.event).join(common_.outside->acquired);
  if (sync.action != Start) return;
  const auto [x, y, z] = simt::extents_of(launch);
  running_ = launch.event;
  threads_ = x * y * z;
  common_ = {};
  if (launch.op().has(Trait::OrdersCores))
    common_.outside = std::make_shared<const Outside>(Outside{pipes_.finished(launch.event)});
}

void ThreadOrder::meet_grid(const Event& launch, const ThreadSync& sync) {
  Outside outside = *common_.outside;
  if (sync.action == ThreadSync::Action::LeaveGrid) {
    launch_->leave(*sync.meeting, launch.block, outside.acquired);
    common_.outside = std::make_shared<const Outside>(std::move(outside));
    return;
  }
  add_thread_time(outside.acquired, launch, kAllThreads, barrier_);
  launch_->arrive(*sync.meeting, launch.block, outside.acquired);
}

void ThreadOrder::barrier() {
  barrier_ = ++now_;
  for (const Knowledge& each : known_) common_.join({.outside = each.outside});
  known_.clear();
  warps_.clear();
  fenced_.clear();
  if (!published_.empty()) published_.clear();
}

ThreadOrder::Times ThreadOrder::times_of(int thread) {
  known_.resize(threads_);
  return known_[thread].times ? *known_[thread].times : Times(threads_);
}

void ThreadOrder::meet(int first, uint32_t lanes) {
  auto for_each_member = [&](auto visit) {
    for (uint32_t rest = lanes; rest != 0; rest &= rest - 1) visit(first + std::countr_zero(rest));
  };
  known_.resize(threads_);
  const int leader = first + std::countr_zero(lanes);
  for_each_member([&](int thread) { known_[leader].join(known_[thread]); });
  Times times = times_of(leader);
  ++now_;
  for_each_member([&](int thread) { times[thread] = now_; });
  const Knowledge shared{std::make_shared<const Times>(std::move(times)), known_[leader].outside};
  for_each_member([&](int thread) { known_[thread] = shared; });
}

void ThreadOrder::meet_in_warp(int first, uint32_t lanes) {
  warps_.resize(ceil_div(threads_, kLanesOfWarp));
  WarpClocks& warp = warps_[first / kLanesOfWarp];
  ++now_;
  if (count_bits(lanes) == std::min(kLanesOfWarp, threads_ - first)) {
    warp.met = now_;
    return;
  }
  warp.times.resize(kLanesOfWarp);
  std::array<Tick, kLanesOfWarp> shared{};
  simt::for_each_bit(
      lanes, [&](int lane) { std::ranges::transform(shared, warp.times[lane], shared.begin(), std::ranges::max); });
  simt::for_each_bit(lanes, [&](int lane) { shared[lane] = now_; });
  simt::for_each_bit(lanes, [&](int lane) { warp.times[lane] = shared; });
}

void ThreadOrder::fence(const Event& launch, int thread, bool reaches_other_cores) {
  Times times = times_of(thread);
  times[thread] = ++now_;
  if (reaches_other_cores && common_.outside) {
    Outside outside = outside_of(thread);
    add_thread_time(outside.fenced, launch, kAllThreads, barrier_);
    for (int other = 0; other < threads_; ++other) {
      if (times[other] > barrier_) add_thread_time(outside.fenced, launch, other, times[other]);
    }
    known_[thread].outside = std::make_shared<const Outside>(std::move(outside));
  }
  fenced_.resize(threads_);
  fenced_[thread] = {std::make_shared<const Times>(std::move(times)), known_[thread].outside};
}

void ThreadOrder::thread_used_atomic(Exec& launch, const ThreadAtomic& atomic) {
  const int thread = atomic.thread;
  if (!fenced_.empty()) {
    if (atomic.releases) published_[atomic.granule].join(fenced_[thread]);
    if (const auto found = published_.find(atomic.granule); atomic.acquires && found != published_.end())
      known_[thread].join(found->second);
  }
  if (atomic.element == nullptr || !common_.outside) return;
  Outside outside = outside_of(thread);
  if (atomic.acquires) launch_->acquire(atomic.element, launch.event.block, -1, outside.acquired);
  if (atomic.releases) {
    Clock released = outside.fenced;
    released.join(outside.acquired);
    launch_->release(atomic.element, launch.event.block, -1, released);
  }
  if (covers(outside_of(thread).acquired, outside.acquired)) return;
  known_.resize(threads_);
  known_[thread].outside = std::make_shared<const Outside>(std::move(outside));
}

}  // namespace tilepipe
