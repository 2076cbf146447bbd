#include "check/happens_before.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "machine/block.h"
#include "machine/exec.h"
#include "machine/launch_state.h"

namespace tilepipe {

// Bounds the search among the pending sets of a counter.
constexpr size_t kMaxRivals = 256;

void HappensBefore::start(LaunchOrder& launch) {
  launch_ = &launch;
  cores_ = {};
  for (Ring<Signal>& signals : signals_) signals.clear();
  unit_flags_.clear();
}

Clock HappensBefore::finished(const Event& event) {
  Clock clock = before_next(event);
  clock.own[lane_of(event.core, event.pipe)] = last_tick(event);
  return clock;
}

Ring<HappensBefore::Signal>& HappensBefore::signals(const Channel& channel) {
  if (channel.index >= signals_.size()) signals_.resize(channel.index + 1);
  return signals_[channel.index];
}

void HappensBefore::count_step(const Event& event) {
  PipeClock& pipe = pipe_of(event);
  if (++pipe.started == std::numeric_limits<Tick>::max() - 1) {
    block_.halt(Code::Limit, event,
                {.message = "this pipe has run more operations than the checker can count",
                 .help = "launch with check=\"off\""});
  }
  if (event.pipe != Pipe::S) return;
  pipe.known.own[issue_lane(event.core)] = pipe.started;
  ++cores_[event.core].issue_version;
}

inline HappensBefore::PipeClock& HappensBefore::CoreClocks::issue_to(Pipe pipe) {
  PipeClock& own = pipes[static_cast<int>(pipe)];
  shares_tick = next_shares_tick = false;
  if (own.issue_version != issue_version) {
    own.issue_version = issue_version;
    own.known.join(pipes[0].known);
  }
  return own;
}

void HappensBefore::plain_begins(const PlainOperation& operation) {
  cores_[operation.event.core].issue_to(operation.event.pipe);
  count_step(operation.event);
}

void HappensBefore::passed_free_mutex(int core, Pipe pipe, int id, bool locks) {
  CoreClocks& clocks = cores_[core];
  PipeClock& own = clocks.issue_to(pipe);
  Release& release = clocks.release_of(id);
  if (locks) {
    if (release.pipe != pipe) own.known.join(release.finished);
  } else {
    release.pipe = pipe;
    release.finished.join(own.known);
    Tick& tick = release.finished.own[lane_of(core, pipe)];
    tick = std::max(tick, own.started);
  }
  if (pipe == Pipe::S) ++clocks.issue_version;
}

void HappensBefore::used_leases(std::span<const LeasedAccess> accesses) {
  const Event& event = accesses[0].lease->event;
  CoreClocks& core = cores_[event.core];
  if (!core.shares_tick) count_step(event);
  core.shares_tick = core.next_shares_tick = true;
}

void HappensBefore::issued(const Step& step, bool is_queued) {
  CoreClocks& core = cores_[step.event.core];
  if (!is_queued) {
    core.issue_to(step.event.pipe);
    return;
  }
  PipeClock& pipe = pipe_of(step.event);
  core.shares_tick = core.next_shares_tick = false;
  const bool is_news = std::exchange(pipe.issue_version, core.issue_version) != core.issue_version;
  if (is_news) pipe.news.push() = {pipe.queued_steps, core.pipes[0].known};
  ++pipe.queued_steps;
}

void HappensBefore::resumed(const Step& step) {
  PipeClock& pipe = pipe_of(step.event);
  const int64_t number = pipe.resumed_steps++;
  if (pipe.news.empty() || pipe.news.front().step != number) return;
  pipe.known.join(pipe.news.front().at_issue);
  pipe.news.pop();
}

void HappensBefore::take_signal(const Channel& channel, Clock& known) {
  Ring<Signal>& fired = signals(channel);
  // Counts are anonymous. Any n sets together know at least the n-th lowest tick of each lane.
  BlockClock& lowest = fired.front().finished.own;
  for (size_t i = 1; channel.has_rival_pipes && i < std::min<size_t>(fired.size(), kMaxRivals); ++i) {
    BlockClock& other = fired[i].finished.own;
    for (int lane = 0; lane < kLanes; ++lane) {
      if (other[lane] < lowest[lane]) std::swap(other[lane], lowest[lane]);
    }
  }
  known.join(fired.front().finished);
  fired.pop();
}

void HappensBefore::synchronised(const Step& step) {
  using enum Step::Action;
  const Event& event = step.event;
  CoreClocks& core = cores_[event.core];
  Clock& known = before_next(event);
  const BlockClock own_before = known.own;
  const void* others_before = known.others.identity();
  // The rules of counters need to know which sets and waits follow which.
  if (step.channels[0] != nullptr && !step.channels[0]->is_flag) count_step(event);
  for (const Channel* channel : step.channels) {
    if (channel != nullptr && step.action == Set)
      signals(*channel).push() = {{event, last_tick(event)}, finished(event)};
    if (channel != nullptr && step.action == Wait) take_signal(*channel, known);
  }
  if (step.mutex != nullptr) {
    Release& release = core.release_of(step.mutex->id);
    // A mutex does not order one pipe's own sections.
    if ((step.action == Lock || step.is_late_lock) && release.pipe != event.pipe) known.join(release.finished);
    if (step.action == Unlock) {
      release.pipe = event.pipe;
      release.finished.join(finished(event));
    }
  }
  if (step.action == Barrier) known = finished(event);
  for (int pipe = 0; step.action == Drain && pipe < kPipeCount; ++pipe)
    known.join(finished({.core = event.core, .pipe = static_cast<Pipe>(pipe)}));
  if (step.action == Arrive) launch_->arrive(step.membership->arrival, event.block, finished(event));
  if (step.action == Depart) launch_->leave(step.membership->departure, event.block, known);
  ordered_nothing_ = known.own == own_before && known.others.identity() == others_before;
  if (event.pipe == Pipe::S) ++core.issue_version;
}

void HappensBefore::passed_unit_flags(const Event& event, std::span<const int> flags, bool is_final) {
  unit_flags_.resize(block_.unit_flags.flags.size());
  for (const Clock* joined = nullptr; const int flag : flags) {
    const Clock* clock = unit_flags_[flag].get();
    if (clock != nullptr && clock != std::exchange(joined, clock)) before_next(event).join(*clock);
  }
  if (!is_final) return;
  const auto clock = std::make_shared<Clock>(before_next(event));
  clock->own[lane_of(event.core, event.pipe)] = ticked(event).tick;
  for (const int flag : flags) unit_flags_[flag] = clock;
}

void HappensBefore::used_atomic(const Event& event, const std::byte* element, bool acquires, bool releases) {
  const TickedEvent now = ticked(event);
  if (acquires) launch_->acquire(element, event.block, now.lane(), before_next(event));
  if (!releases) return;
  Clock clock = before_next(event);
  clock.own[now.lane()] = now.tick;
  clock.own[issue_lane(event.core)] = now.tick;
  launch_->release(element, event.block, now.lane(), clock);
}

void HappensBefore::cleaned_cache(const Event& event, bool /*is_whole*/, std::optional<Pointer> /*line*/) {
  cores_[event.core].shares_tick = cores_[event.core].next_shares_tick = false;
  count_step(event);
}

void HappensBefore::accessed(Exec& /*exec*/, const MemoryAccess& access) {
  const int argument = access.matrix.memory - kOnChipMemories;
  if (access.event.pipe != Pipe::S || (argument >= 0 && !block_.launch->memory.may_change(argument))) return;
  // Other cores may learn the tick of a scalar atomic.
  cores_[access.event.core].next_shares_tick = access.mode != Mode::Atomic;
}

void HappensBefore::operation_ended(Exec& exec, bool /*completed*/) {
  if (!exec.has_accessed) return;
  CoreClocks& core = cores_[exec.event.core];
  if (exec.event.pipe != Pipe::S || !std::exchange(core.shares_tick, core.next_shares_tick)) count_step(exec.event);
}

}  // namespace tilepipe
