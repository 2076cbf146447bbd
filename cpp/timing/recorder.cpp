#include "timing/recorder.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "machine/block.h"
#include "machine/exec.h"
#include "machine/launch_state.h"
#include "target/rates.h"

namespace tilepipe::timing {

using Action = Step::Action;

void Recorder::start(BlockTrace& trace, const HappensBefore* order) {
  trace_ = &trace;
  order_ = order;
  room_ = kMaxTraced / block_.launch->options.block_dim;
  queued_ = {};
  sets_.clear();
  for (auto& unlocks : unlocks_) unlocks.fill(kNone);
  flag_holders_.clear();
  running_ = {};
}

bool Recorder::take_room() {
  if (--room_ < 0) ++trace_->dropped;
  return !is_full();
}

void Recorder::add_step(const Step& step) {
  if (!take_room()) return;
  const Event& event = step.event;
  const float issue = step.action == Action::Work ? rates::kIssueCycles : rates::kIssueSyncCycles;
  current_ = static_cast<int32_t>(trace_->steps.size());
  trace_->steps.push_back({.site = event.site,
                           .loops = event.loops,
                           .issue_cycles = std::exchange(trace_->trailing_cycles[event.core], 0) + issue,
                           .action = step.action,
                           .pipe = event.pipe,
                           .core = event.core});
}

void Recorder::issued(const Step& step, bool is_queued) {
  add_step(step);
  if (is_queued) queued_[step.event.core][static_cast<int>(step.event.pipe)].push() = current_;
}

void Recorder::resumed(const Step& step) {
  Ring<int32_t>& queue = queued_[step.event.core][static_cast<int>(step.event.pipe)];
  current_ = queue.front();
  queue.pop();
}

void Recorder::looped(int core, int count) {
  if (!is_full() && block_.cores[core].spin.idle == 0)
    trace_->trailing_cycles[core] += rates::kLoopCycles * static_cast<float>(count);
}

void Recorder::accessed(Exec& /*exec*/, const MemoryAccess& access) {
  if (is_full()) return;
  const Matrix& matrix = access.matrix;
  const Space space = space_of_memory(matrix.memory);
  const bool writes = access.mode != Mode::Read;
  Footprint& footprint = running_.footprint;
  if (footprint.count < footprint.touches.size())
    footprint.touches[footprint.count++] = Touch::of(matrix, space, writes);
  auto& reads = running_.reads;
  int16_t& buffer = writes ? running_.writes : reads[reads[0] == kNone || reads[0] == matrix.declaration ? 0 : 1];
  if (buffer == kNone && matrix.declaration <= std::numeric_limits<int16_t>::max())
    buffer = static_cast<int16_t>(matrix.declaration);
  // The scalar unit reaches global memory through a cache of its own.
  if (space == Space::DDR && access.event.pipe != Pipe::S) add_transfers(access);
  if (space != Space::Acc) return;
  running_.l0c_begin = matrix.address + bytes_of(matrix.dtype, matrix.index(0, 0));
  running_.l0c_end = matrix.address + bytes_of(matrix.dtype, matrix.index(matrix.rows - 1, matrix.cols - 1) + 1);
}

void Recorder::add_transfers(const MemoryAccess& access) {
  for (const Span& span : access.spans) {
    if (!take_room()) return;
    if (running_.first_transfer == kNone) {
      running_.first_transfer = static_cast<int32_t>(trace_->transfers.size());
    } else {
      trace_->transfers.back().is_last = false;
    }
    const GlobalMemory::Range range = block_.launch->memory.range_of(access.matrix.memory - kOnChipMemories, span);
    trace_->transfers.push_back({range.span, range.buffer});
  }
}

// The threads' work becomes two steps, with a rendezvous between them.
void Recorder::reached_grid_barrier(const Exec& launch, const Event& barrier, const Meeting& meeting) {
  if (is_full()) return;
  finish_work(launch);
  running_ = {.cycles_spent = running_.cycles_spent + trace_->steps[current_].cycles};
  for (const Action action : {Action::Arrive, Action::Depart}) {
    add_step({.action = action, .event = barrier});
    if (is_full()) return;
    trace_->steps[current_].ran = true;
    add_meeting(meeting);
  }
  add_step({.event = launch.event});
}

void Recorder::add_meeting(const Meeting& meeting) {
  trace_->steps[current_].subject = static_cast<int32_t>(trace_->meetings.size());
  trace_->meetings.push_back(meeting);
}

void Recorder::passed_unit_flags(const Event& /*event*/, std::span<const int> /*flags*/, bool is_final) {
  running_.has_phase = true;
  running_.is_final = is_final;
}

void Recorder::operation_ended(Exec& exec, bool /*completed*/) {
  const bool is_scalar = exec.event.pipe == Pipe::S;
  // What a body does on S counts towards the operation that runs the body.
  if (is_full() || (is_scalar && exec.values.slots != block_.cores[exec.event.core].frame.slots)) return;
  is_scalar ? finish_scalar(exec) : finish_work(exec);
  if (exec.has_accessed || running_.has_phase) running_ = {};
}

void Recorder::finish_work(const Exec& exec) {
  TracedStep& traced = trace_->steps[current_];
  traced.ran = true;
  traced.cycles = static_cast<float>(std::max(0.0, cycles_of(exec, running_.footprint) - running_.cycles_spent));
  traced.subject = running_.first_transfer;
  traced.writes = running_.writes;
  traced.reads = running_.reads;
  if (running_.has_phase && running_.l0c_end > 0) follow_unit_flags();
}

// An operation on S is a step only if it accessed memory.
void Recorder::finish_scalar(const Exec& exec) {
  trace_->has_polled = trace_->has_polled || exec.core.spin.loop.site != nullptr;
  // How often a core polls in vain says more about the host's threads than about the chip.
  if (exec.core.spin.idle > 0) return;
  if (exec.has_accessed) {
    add_step({.event = exec.event});
    if (!is_full()) finish_work(exec);
  } else if (exec.op().def->cost != Cost::Sync) {
    trace_->trailing_cycles[exec.event.core] += rates::kScalarCycles;
  }
}

void Recorder::follow_unit_flags() {
  const int64_t begin = running_.l0c_begin, end = running_.l0c_end;
  TracedStep& traced = trace_->steps[current_];
  for (const FlagHolder& holder : flag_holders_) {
    if (holder.begin < end && begin < holder.end && trace_->steps[holder.step].pipe != traced.pipe)
      traced.awaits[0] = holder.step;
  }
  if (!running_.is_final) return;
  std::erase_if(flag_holders_, [&](const FlagHolder& holder) { return begin <= holder.begin && holder.end <= end; });
  flag_holders_.push_back({begin, end, current_});
}

void Recorder::synchronised(const Step& step) {
  if (is_full()) return;
  TracedStep& traced = trace_->steps[current_];
  traced.ran = true;
  traced.orders_nothing = order_ != nullptr && order_->ordered_nothing();
  if (step.mutex != nullptr) {
    traced.subject = step.mutex->id;
    int32_t& unlock = unlocks_[traced.core][step.mutex->id];
    // A mutex does not order one pipe's own sections.
    if (unlock != kNone && trace_->steps[unlock].pipe != traced.pipe) traced.awaits[0] = unlock;
    if (step.action == Action::Unlock) unlock = current_;
  } else if (step.membership != nullptr) {
    add_meeting(step.action == Action::Arrive ? step.membership->arrival : step.membership->departure);
  }
  for (size_t i = 0; i < step.channels.size() && step.channels[i] != nullptr; ++i) {
    const Channel& channel = *step.channels[i];
    traced.subject = channel.id;
    traced.crosses_cores = !channel.is_flag;
    sets_.resize(std::max(sets_.size(), channel.index + 1));
    if (step.action == Action::Set) {
      sets_[channel.index].push() = current_;
    } else {
      traced.awaits[i] = sets_[channel.index].front();
      sets_[channel.index].pop();
    }
  }
}

}  // namespace tilepipe::timing
