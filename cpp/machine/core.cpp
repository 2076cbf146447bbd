#include "machine/core.h"

#include <algorithm>
#include <limits>

#include "machine/block.h"
#include "machine/counters.h"
#include "machine/exec.h"
#include "machine/handlers.h"
#include "machine/launch_state.h"
#include "machine/scalar_trace.h"
#include "timing/recorder.h"

namespace tilepipe {
namespace {

// Issue pauses at this many queued steps, and goes past it only when nothing else can run. It orders nothing.
constexpr int kBacklog = 128;
// The device's queues hold a few dozen instructions, so a core that needs more than this hangs there too.
constexpr int kMaxBacklog = 1 << 15;
// In place of a step's number: an operation on S, which gets one only if it turns out to access memory.
constexpr int32_t kTracedIfItAccesses = -2;

Values values_of(Task& task) { return {task.slots.data(), task.tiles.data(), task.tensors.data()}; }

}  // namespace

void Core::start(Block& owner, int core_index, const Routine& routine) {
  block = &owner;
  index = core_index;
  frame.start(routine, *this);
  mask = {};
  squeezed = {};
  control = {};
  stopped_at = {};
  cycle_counter = 0;
  stage = -1;
  spin.end();
  traces_scalars = false;
  shares_scalar_tick = false;
  last_order_ = 0;
  for (PipeState& pipe : pipes_) {
    pipe.queue.clear();
    pipe.known = {};
    pipe.started = 0;
    pipe.issue_version = 0;
  }
  issued_ = issue_version_ = backlog_ = 0;
  backlog_limit_ = kBacklog;
  checks_ = owner.launch->options.check;
  recorder = owner.launch->recorder ? &owner.launch->recorder->block(owner.index) : nullptr;
}

bool Core::advance() {
  gives_way_ = false;
  const bool drained = drain();
  if (frame.resume == nullptr || must_pause()) return drained;
  traced_fuel_ = Frame::kFuel;
  traces_scalars ? interpret_traced(*this) : frame.interpret();
  if (recorder != nullptr) trace_loops();
  return true;
}

void Core::trace_loops() {
  if (frame.fuel == traced_fuel_) return;
  if (spin.idle == 0) recorder->add_loops(index, traced_fuel_ - frame.fuel);
  traced_fuel_ = frame.fuel;
}

bool Core::widen_backlog() {
  if (frame.resume == nullptr || spin.idle > 0 || !pipes_[0].queue.empty() || backlog_limit_ >= kMaxBacklog)
    return false;
  backlog_limit_ *= 2;
  return true;
}

void Core::issue(Frame& source, const Site& site) {
  Step step{.event = event_at(source, site), .control = control};
  // Findings place a body on its owner's pipe, but its scalar operations run at once.
  step.event.pipe = site.op->pipe;
  step.event.order =
      source.owner != nullptr ? source.owner->event.order : last_order_ + (step.event.pipe == Pipe::S ? 1 : 2);
  // What a body does counts towards the operation that owns it.
  const bool is_traced = recorder != nullptr && source.owner == nullptr;
  if (is_traced) trace_loops();
  if (step.event.pipe == Pipe::S) {
    work(step, source, site.slots.data(), is_traced ? kTracedIfItAccesses : timing::kNone);
  } else {
    submit(step, &source);
  }
}

void Core::submit(const Step& step, Frame* source) {
  PipeState& pipe = pipes_[static_cast<int>(step.event.pipe)];
  last_order_ += 2;
  shares_scalar_tick = false;
  const Values& values = source != nullptr ? *source : frame;
  const int32_t* slots = step.event.site->slots.data();
  const bool is_traced = recorder != nullptr && (source == nullptr || source->owner == nullptr);
  const int32_t traced = is_traced ? recorder->issue(step) : timing::kNone;
  if (!pipe.queue.empty() || !is_ready(step, values, slots)) {
    enqueue(step, source, traced);
    return;
  }
  if (pipe.issue_version != issue_version_) {
    pipe.issue_version = issue_version_;
    pipe.known.join(known(Pipe::S));
  }
  perform(step, values, slots, traced);
  if (backlog_ > 0) drain();
}

void Core::enqueue(const Step& step, const Frame* source, int32_t traced) {
  PipeState& pipe = pipes_[static_cast<int>(step.event.pipe)];
  Task& task = pipe.queue.push();
  static_cast<Step&>(task) = step;
  task.order = issued_++;
  task.traced = traced;
  task.has_issue_clock = pipe.issue_version != issue_version_;
  if (task.has_issue_clock) task.issue_clock = known(Pipe::S);
  pipe.issue_version = issue_version_;
  ++backlog_;
  if (source == nullptr) return;

  const Site& site = *step.event.site;
  task.slots.clear();
  task.tiles.clear();
  task.tensors.clear();
  for (size_t leaf = 0; leaf < site.leaves.size(); ++leaf) {
    Slot slot = source->slots[site.slots[leaf]];
    if (site.leaves[leaf].kind == Kind::Tile) {
      task.tiles.push_back(source->tiles[slot]);
      slot = task.tiles.size() - 1;
    } else if (site.leaves[leaf].kind == Kind::Tensor) {
      task.tensors.push_back(source->tensors[slot]);
      slot = task.tensors.size() - 1;
    }
    task.slots.push_back(slot);
  }
}

bool Core::drain() {
  bool ran = false;
  while (backlog_ > 0 && !gives_way_) {
    PipeState* oldest = nullptr;
    for (PipeState& pipe : pipes_) {
      if (pipe.queue.empty()) continue;
      Task& task = pipe.queue.front();
      if ((oldest == nullptr || task.order < oldest->queue.front().order) && is_ready(task, values_of(task), nullptr))
        oldest = &pipe;
    }
    if (oldest == nullptr) break;
    Task& task = oldest->queue.front();
    if (task.has_issue_clock) oldest->known.join(task.issue_clock);
    perform(task, values_of(task), nullptr, task.traced);
    oldest->queue.pop();
    --backlog_;
    ran = true;
  }
  // So that the next standstill is judged afresh.
  if (backlog_ == 0) backlog_limit_ = kBacklog;
  return ran;
}

bool Core::is_ready(const Step& step, const Values& values, const int32_t* slots) {
  switch (step.action) {
    case Step::Action::Work: {
      const auto gate = step.event.site->op->def->gate;
      if (gate == nullptr) return true;
      Exec exec(*this, step.event, values, slots);
      return exec.may_start(nullptr);
    }
    case Step::Action::Wait:
      return std::ranges::all_of(step.channels, [&](const Channel* channel) {
        return channel == nullptr || (!channel->signals.empty() && (!channel->has_rival_pipes || block->is_settled));
      });
    case Step::Action::Lock:
    case Step::Action::Unlock: return step.mutex->released == step.ticket;
    case Step::Action::Drain: return backlog_ == static_cast<int>(pipes_[0].queue.size());
    case Step::Action::Depart: {
      Rendezvous& rendezvous = *step.membership->rendezvous;
      return block->sees_other_blocks && rendezvous.arrivals(step.membership->departures) == rendezvous.members();
    }
    default: return true;
  }
}

std::string Core::explain_gate(Task& task) {
  std::string why_not;
  Exec(*this, task.event, values_of(task), nullptr).may_start(&why_not);
  return why_not;
}

void Core::perform(const Step& step, const Values& values, const int32_t* slots, int32_t traced) {
  if (step.action == Step::Action::Work) {
    work(step, values, slots, traced);
    return;
  }
  if (traced >= 0) {
    synchronise_traced(step, traced);
  } else {
    synchronise(step, traced);
  }
  if (checks_ && step.event.pipe == Pipe::S) ++issue_version_;
}

void Core::work(const Step& step, const Values& values, const int32_t* slots, int32_t traced) {
  PipeState& pipe = pipes_[static_cast<int>(step.event.pipe)];
  Event event = step.event;
  const bool shares_tick = event.pipe == Pipe::S && shares_scalar_tick;
  event.tick = pipe.started + (shares_tick ? 0 : 1);
  Exec exec(*this, event, values, slots);
  exec.control = step.control;
  // Pauses alone can be seconds apart when each iteration is heavy.
  if (event.pipe != Pipe::S && ++works_ % 32 == 0) exec.check_cancelled();
  const bool accessed = exec.run();
  if (traced >= 0) recorder->finish_work(traced, exec);
  if (traced == kTracedIfItAccesses) recorder->finish_scalar(step, exec);
  if (accessed && checks_ && !shares_tick) count_step(event);
}

Tick Core::count_step(const Event& event) {
  PipeState& pipe = pipes_[static_cast<int>(event.pipe)];
  if (++pipe.started == std::numeric_limits<Tick>::max() - 1) {
    block->halt(Code::Limit, event,
                {.message = "this pipe has run more operations than the checker can count",
                 .help = "launch with check=\"off\"",
                 .places = {event.place()}});
  }
  if (event.pipe == Pipe::S) {
    pipe.known.own[issue_lane(index)] = pipe.started;
    ++issue_version_;
  }
  return pipe.started;
}

void Core::synchronise_traced(const Step& step, int32_t traced) {
  recorder->start_sync(traced, step);
  if (!checks_ || step.action == Step::Action::Set || step.action == Step::Action::Unlock) {
    synchronise(step, traced);
    return;
  }
  const Clock& clock = known(step.event.pipe);
  const Clock before = clock;
  synchronise(step, traced);
  if (clock.own == before.own && clock.others == before.others) recorder->mark_orders_nothing(traced);
}

void Core::synchronise(const Step& step, int32_t traced) {
  const Pipe pipe = step.event.pipe;
  Clock& clock = known(pipe);
  switch (step.action) {
    case Step::Action::Set:
      for (Channel* channel : step.channels) {
        if (channel == nullptr) continue;
        Channel::Signal& signal = channel->signals.push();
        signal.event = step.event;
        signal.traced = traced;
        if (!checks_) continue;
        if (channel->use == Channel::Use::CrossCore) signal.event.tick = count_step(step.event);
        signal.finished = finished(pipe);
        if (channel->use == Channel::Use::CrossCore) check_raise(*block, *channel);
      }
      break;
    case Step::Action::Wait:
      for (Channel* channel : step.channels) {
        if (channel == nullptr) continue;
        if (checks_ && channel->use == Channel::Use::CrossCore) check_take(*this, *channel, step.event);
        if (checks_) clock.join(channel->signals.front().finished);
        channel->signals.pop();
        ++channel->taken;
      }
      break;
    case Step::Action::Lock:
      // A mutex does not order one pipe's own sections.
      if (checks_ && step.mutex->last_pipe != pipe) clock.join(step.mutex->last_clock);
      break;
    case Step::Action::Unlock:
      // For a lock that left the waiting to its unlock.
      if (checks_ && step.is_late_lock && step.mutex->last_pipe != pipe) clock.join(step.mutex->last_clock);
      ++step.mutex->released;
      step.mutex->last_pipe = pipe;
      step.mutex->last_traced = traced;
      if (checks_) step.mutex->last_clock.join(finished(pipe));
      break;
    case Step::Action::Barrier: clock = finished(pipe); break;
    case Step::Action::Drain:
      for (int other = 0; other < kPipeCount && checks_; ++other) clock.join(finished(static_cast<Pipe>(other)));
      break;
    case Step::Action::Arrive:
      if (checks_ && step.membership->stops_launch) block->reach_launch_barrier();
      if (step.membership->rendezvous->arrive(step.membership->arrivals++, block->index, finished(pipe)))
        block->launch->wake_parked();
      break;
    case Step::Action::Depart:
      step.membership->rendezvous->leave(step.membership->departures++, block->index, clock);
      break;
    case Step::Action::Work: break;
  }
}

Clock Core::finished(Pipe pipe) const {
  const PipeState& state = pipes_[static_cast<int>(pipe)];
  Clock clock = state.known;
  clock.own[lane_of(index, pipe)] = state.started;
  return clock;
}

Task* Core::blocked_step(Pipe pipe) {
  Ring<Task>& queue = pipes_[static_cast<int>(pipe)].queue;
  return queue.empty() ? nullptr : &queue.front();
}

}  // namespace tilepipe
