#include "machine/block.h"

#include <algorithm>
#include <utility>

#include "machine/deadlock.h"
#include "machine/launch_state.h"

namespace tilepipe {
namespace {

// In a kernel that polls, how often a block goes round its cores before it lets other blocks run.
constexpr int kRounds = 64;

void bind_arguments(OwnedFrame& frame, const Routine& routine, const LaunchState& launch) {
  for (size_t i = 0; i < launch.arguments.size(); ++i) {
    const Argument& argument = launch.arguments[i];
    const Type& type = launch.program.module->declarations[i].type;
    const Pointer start{static_cast<int32_t>(i), argument.start};
    if (type.kind != Kind::Tensor) {
      frame.bind(routine.parameters[i], type.kind == Kind::Pointer ? start.slot() : argument.bits, {});
      continue;
    }
    TensorValue tensor{start, static_cast<int32_t>(argument.shape.size()), argument.counts_pairs};
    std::ranges::copy(argument.shape, tensor.shape.begin());
    tensor.make_dense(type.layout, type.dtype);
    frame.bind(routine.parameters[i], 0, {.tensors = &tensor});
  }
}

}  // namespace

void Block::assign(LaunchState& owner, int block_index) {
  launch = &owner;
  index = block_index;
  awaits_turn = nullptr;
  rounds_ = first_core_ = 0;
  had_turn_ = started_ = completed = halted = sees_other_blocks = is_settled = false;
  checks_ = owner.options.check;
}

const Module& Block::module() const { return *launch->program.module; }

void Block::start() {
  const Program& program = launch->program;
  audience.clear();
  launch->attach_observers(*this);
  active_cores.clear();
  for (int core = 0; core < kCoresPerBlock; ++core) {
    const Routine* routine = program.entries[static_cast<int>(kind_of_core(core))];
    if (routine == nullptr || (core == vector_core(1) && launch->cores_per_block(CoreKind::Vector) < 2)) continue;
    cores[core].start(*this, core, *routine);
    bind_arguments(cores[core].frame, *routine, *launch);
    active_cores.push_back(&cores[core]);
  }
  for (OnChipMemory& memory : memories) memory.reset();
  sync.reset(*this);
  unit_flags.flags.clear();
  unit_flags.blocker = {};
  started_ = true;
}

void Block::start_watching() {
  has_worked_ = false;
  wakes_seen = launch->wakes();
  for (const Core* core : active_cores) idle_before_[core->index] = core->spin.idle;
}

Block::Status Block::run() {
  if (!started_) start();
  if (!std::exchange(had_turn_, false) || has_worked_) start_watching();
  Status status = Status::Ended;
  try {
    status = interleave();
  } catch (const Halt&) {
    halted = true;
  }
  // It may have written what a parked block spins on.
  if (launch->program.polls && has_worked_) launch->wake_parked();
  return status;
}

Block::Status Block::take_turn() {
  Core* core = std::exchange(awaits_turn, nullptr);
  if (core == nullptr) return Status::Ready;
  wakes_seen = core->turn.needs_another ? launch->wakes() : wakes_seen;
  try {
    core->take_turn();
  } catch (const Halt&) {
    halted = true;
    return Status::Ended;
  }
  had_turn_ = true;
  if (launch->program.polls && core->turn.has_worked) launch->wake_parked();
  if (!core->turn.needs_another) return Status::Ready;
  awaits_turn = core;
  return core->turn.if_stuck ? Status::Waiting : Status::Resting;
}

Block::Status Block::interleave() {
  while (!launch->is_cancelled()) {
    if (awaits_turn != nullptr) return Status::Resting;
    if (rounds_ >= kRounds) {
      rounds_ = 0;
      // While one core polls the block never comes to a standstill, which its other cores may be waiting for.
      if (waits_for_other_blocks()) meet_other_blocks();
      widen_backlog();
      return Status::Resting;
    }
    if (advance_cores()) {
      if (!launch->program.polls) continue;
      auto used_its_budget = [](const Core* core) { return core->frame.loop_budget == 0; };
      rounds_ = std::ranges::any_of(active_cores, used_its_budget) ? kRounds : rounds_ + 1;
      if (!only_spins()) continue;
      // Its other cores cannot leave a rendezvous while a turn is awaited, so the block must not be parked then.
      if (awaits_turn != nullptr && may_leave_rendezvous()) continue;
      meet_other_blocks();
      return has_worked_ ? Status::Resting : Status::Waiting;
    }
    if (std::ranges::all_of(active_cores, &Core::has_ended)) {
      completed = true;
      break;
    }
    if (advance_settled()) continue;
    if (waits_for_other_blocks()) {
      if (!meet_other_blocks()) return Status::Waiting;
    } else if (!widen_backlog()) {
      report_deadlock();
      break;
    }
  }
  return Status::Ended;
}

bool Block::advance_cores() {
  bool advanced = false;
  for (size_t count = 0, next = first_core_; count < active_cores.size() && awaits_turn == nullptr; ++count) {
    Core* core = active_cores[next];
    next = next + 1 == active_cores.size() ? 0 : next + 1;
    const bool was_spinning = core->spin.idle > 0;
    const int backlog = core->backlog();
    if (!core->advance()) continue;
    advanced = true;
    if (std::exchange(core->spin.was_broken, false) || !was_spinning || backlog != core->backlog()) has_worked_ = true;
    // Otherwise this core could take every turn of the block.
    if (awaits_turn != nullptr) first_core_ = next;
  }
  return advanced;
}

bool Block::meet_other_blocks() {
  sees_other_blocks = true;
  const bool advanced = advance_cores();
  sees_other_blocks = false;
  return advanced;
}

// Two more starts of an iteration enclose a whole one, which has seen memory as it is now.
bool Block::only_spins() const {
  return !has_worked_ && std::ranges::all_of(active_cores, [&](const Core* core) {
    return core->spin.idle == 0 || core->spin.idle >= idle_before_[core->index] + 2;
  });
}

bool Block::advance_settled() {
  if (std::ranges::none_of(sync.channels(), &Channel::has_rival_pipes)) return false;
  is_settled = true;
  const bool advanced = std::ranges::any_of(active_cores, &Core::advance);
  is_settled = false;
  return advanced;
}

bool Block::widen_backlog() {
  if (awaits_turn != nullptr && awaits_turn->turn.needs_another) return false;
  bool widened = false;
  for (Core* core : active_cores) widened = core->widen_backlog() || widened;
  return widened;
}

bool Block::may_leave_rendezvous() {
  return any_departure([&](const Meeting& meeting) { return launch->arrivals(meeting) == meeting.members; });
}

bool Block::waits_for_other_blocks() {
  return any_departure([](const Meeting& /*meeting*/) { return true; });
}

bool Block::any_departure(const std::function<bool(const Meeting&)>& test) {
  for (Core* core : active_cores) {
    for (int pipe = 0; pipe < kPipeCount; ++pipe) {
      const Task* task = core->blocked_step(static_cast<Pipe>(pipe));
      if (task != nullptr && task->action == Step::Action::Depart && test(task->membership->departure)) return true;
    }
  }
  return false;
}

void Block::report_deadlock() {
  if (awaits_turn != nullptr && awaits_turn->turn.if_stuck) {
    const Event& event = awaits_turn->blocked_step(Pipe::V)->event;
    findings.report(Code::Deadlock, Severity::Error, event, event, [&] { return *awaits_turn->turn.if_stuck; });
    halted = true;
    return;
  }
  auto spinner = std::ranges::find_if(active_cores, [](const Core* core) { return core->spin.idle > 0; });
  if (spinner != active_cores.end()) {
    findings.report(Code::Deadlock, Severity::Error, (*spinner)->spin.loop,
                    "this loop waits for a change in memory, but every core has ended or waits too",
                    "check which core should write the value, and that it gets there");
    halted = true;
    return;
  }
  auto [event, finding] = describe_deadlock(*this);
  findings.report(Code::Deadlock, Severity::Error, event, event, [&finding = finding] { return std::move(finding); });
  halted = true;
}

void Block::report(Code code, Severity severity, const Event& event, std::string message, std::string help) {
  if (checks_) findings.report(code, severity, event, std::move(message), std::move(help));
}

void Block::halt(Code code, const Event& event, Finding finding) {
  if (finding.places.empty()) finding.places = {event.place()};
  findings.report(code, Severity::Error, event, event, [&] { return std::move(finding); });
  throw Halt{};
}

}  // namespace tilepipe
