#include "machine/core.h"

#include <algorithm>
#include <utility>

#include "machine/block.h"
#include "machine/exec.h"
#include "machine/launch_state.h"

namespace tilepipe {
namespace {

// Issue pauses at this many queued steps, and goes past it only when nothing else can run. It orders nothing.
constexpr int kBacklog = 128;
// The device's queues hold a few dozen instructions, so a core that needs more than this hangs there too.
constexpr int kMaxBacklog = 1 << 15;

}  // namespace

void Core::start(Block& owner, int core_index, const Routine& routine) {
  static_cast<CoreState&>(*this) = {owner.launch, &owner, owner.index, core_index, &leases_};
  leases_.start(routine);
  spin.end();
  frame.start(routine, *this);
  for (Ring<Task>& queue : queues_) queue.clear();
  queued_ = last_order_ = backlog_ = 0;
  backlog_limit_ = kBacklog;
  turn = {};
  in_turn_.reset();
}

bool Core::advance() {
  gives_way = false;
  if (std::exchange(block->latest_core, this) != this) leases_.revoke();
  const bool drained = drain();
  if (frame.resume == nullptr || must_pause()) return drained || gives_way;
  told_budget_ = Frame::kLoopBudget;
  interpret();
  tell_of_loops();
  return true;
}

void Core::interpret() {
  try {
    frame.interpret();
  } catch (const Halt&) {
    leases_.flush(*this);
    throw;
  }
  leases_.flush(*this);
}

void Core::tell_of_loops() {
  if (frame.loop_budget != told_budget_)
    block->audience.tell<&Observer::looped>(Topic::Work, index, told_budget_ - frame.loop_budget);
  told_budget_ = frame.loop_budget;
}

bool Core::widen_backlog() {
  if (frame.resume == nullptr || spin.idle > 0 || !queues_[0].empty() || backlog_limit_ >= kMaxBacklog) return false;
  backlog_limit_ *= 2;
  return true;
}

void Core::issue(Frame& source, const Site& site) {
  Step step;
  Event& event = step.event;
  if (source.owner == nullptr) {
    leases_.flush(*this);
    describe_next(site, event);
    tell_of_loops();
  } else {
    event = event_at(source, site);
    // Findings place a body on its owner's pipe, but its scalar operations run at once.
    event.pipe = site.op->pipe;
  }
  if (event.pipe != Pipe::S) return submit(step, &source);
  // A watched frame may store garbage.
  if (source.watchers > 0 || !site.op->has(Trait::KeepsLeases)) leases_.revoke();
  work(event, control, source, site.slots.data());
}

void Core::submit(const Step& step, Frame* source) {
  last_order_ += 2;
  leases_.revoke();
  const Values& values = source != nullptr ? *source : frame;
  const int32_t* slots = step.event.site->slots.data();
  const bool needs_turn = takes_turn(step, control);
  const bool is_queued =
      needs_turn || !queues_[static_cast<int>(step.event.pipe)].empty() || !is_ready(step, values, slots);
  block->audience.tell<&Observer::issued>(Topic::Issue, step, is_queued);
  if (is_queued) {
    enqueue(step, source);
    if (needs_turn) drain();
    return;
  }
  step.action == Step::Action::Work ? work(step.event, control, values, slots) : synchronise(step);
  if (backlog_ > 0) drain();
}

void Core::enqueue(const Step& step, const Frame* source) {
  Task& task = queues_[static_cast<int>(step.event.pipe)].push();
  static_cast<Step&>(task) = step;
  task.order = queued_++;
  ++backlog_;
  if (source == nullptr) return;

  task.control = control;
  task.operands.take(*step.event.site, *source, step.event.site->slots.data());
}

bool Core::drain() {
  bool ran = false;
  while (backlog_ > 0 && !gives_way) {
    Ring<Task>* oldest = nullptr;
    for (Ring<Task>& queue : queues_) {
      if (queue.empty()) continue;
      Task& task = queue.front();
      if ((oldest == nullptr || task.order < oldest->front().order) && is_ready(task, task.operands.values(), nullptr))
        oldest = &queue;
    }
    if (oldest == nullptr) break;
    Task& task = oldest->front();
    if (takes_turn(task, task.control)) {
      ask_for_turn(oldest);
      break;
    }
    leases_.revoke();
    block->audience.tell<&Observer::resumed>(Topic::Issue, task);
    task.action == Step::Action::Work ? work(task.event, task.control, task.operands.values(), nullptr)
                                      : synchronise(task);
    oldest->pop();
    --backlog_;
    ran = true;
  }
  // So that the next standstill is judged afresh.
  if (backlog_ == 0) backlog_limit_ = kBacklog;
  return ran;
}

bool Core::takes_turn(const Step& step, const Control& at_issue) const {
  if (step.action != Step::Action::Work || grid->options.block_dim == 1) return false;
  const Op& op = *step.event.site->op;
  return op.has(Trait::TakesTurn) || (op.has(Trait::StoresTile) && (at_issue.bits >> Control::kAtomicType & 7) != 0);
}

void Core::ask_for_turn(Ring<Task>* queue) {
  turn_queue_ = queue;
  block->awaits_turn = this;
  gives_way = true;
}

void Core::take_turn() {
  turn = {.state = std::move(turn.state)};
  if (turn_queue_ == nullptr) {
    // An atomic that changes memory ends the core's spin, which tells the block that it has worked.
    turn.has_worked = false;
    told_budget_ = Frame::kLoopBudget;
    gives_way = true;
    leases_.revoke();
    return interpret();
  }
  Task& task = turn_queue_->front();
  leases_.revoke();
  if (!in_turn_) {
    block->audience.tell<&Observer::resumed>(Topic::Issue, task);
    in_turn_.emplace(*this, task.event, task.operands.values(), nullptr);
    in_turn_->control = task.control;
    in_turn_->turn = &turn;
  }
  in_turn_->run();
  if (turn.needs_another) return;
  turn.state.reset();
  in_turn_.reset();
  turn_queue_->pop();
  --backlog_;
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
        return channel == nullptr ||
               (channel->fired > channel->taken && (!channel->has_rival_pipes || block->is_settled));
      });
    case Step::Action::Lock:
    case Step::Action::Unlock: return step.mutex->released == step.ticket;
    case Step::Action::Drain: return backlog_ == static_cast<int>(queues_[0].size());
    case Step::Action::Depart:
      return block->sees_other_blocks &&
             block->launch->arrivals(step.membership->departure) == step.membership->departure.members;
    default: return true;
  }
}

std::string Core::explain_gate(Task& task) {
  std::string why_not;
  Exec(*this, task.event, task.operands.values(), nullptr).may_start(&why_not);
  return why_not;
}

void Core::work(const Event& event, const Control& at_issue, const Values& values, const int32_t* slots) {
  Exec exec(*this, event, values, slots);
  exec.control = at_issue;
  if (event.pipe != Pipe::S) look_for_cancellation(event);
  exec.run();
}

void Core::halt_if_cancelled(const Event& event) {
  if (!block->launch->is_cancelled()) return;
  stopped_at = event;
  throw Halt{};
}

void Core::synchronise(const Step& step) {
  block->audience.tell<&Observer::synchronised>(Topic::Sync, step);
  for (Channel* channel : step.channels) {
    if (channel != nullptr) ++(step.action == Step::Action::Set ? channel->fired : channel->taken);
  }
  if (step.action == Step::Action::Unlock) ++step.mutex->released;
  if (step.action == Step::Action::Depart) ++step.membership->departure.round;
  if (step.action != Step::Action::Arrive) return;
  block->launch->arrive(step.membership->arrival);
  ++step.membership->arrival.round;
}

Task* Core::blocked_step(Pipe pipe) {
  Ring<Task>& queue = queues_[static_cast<int>(pipe)];
  return queue.empty() ? nullptr : &queue.front();
}

}  // namespace tilepipe
