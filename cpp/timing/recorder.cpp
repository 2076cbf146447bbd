#include "timing/recorder.h"

#include <algorithm>
#include <limits>

#include "machine/core.h"
#include "machine/exec.h"
#include "machine/memory.h"
#include "machine/rendezvous.h"
#include "machine/unit_flags.h"
#include "target/rates.h"

namespace tilepipe::timing {
namespace {

using Action = Step::Action;

Phase phase_of(const Op& op) {
  for (size_t i = op.args.size(); i-- > 0;) {
    if (op.def->params[i].name == "phase") return op.args[i].as<Phase>();
  }
  return Phase::Unspecified;
}

}  // namespace

int32_t BlockRecorder::issue(const Step& step) {
  if (room_ <= 0) {
    ++trace_.dropped;
    return kNone;
  }
  --room_;
  const Event& event = step.event;
  float& pending = trace_.trailing_cycles[event.core];
  TracedStep& traced = trace_.steps.emplace_back();
  traced.site = event.site;
  traced.loops = event.loops;
  traced.issue_cycles = pending + (step.action == Action::Work ? rates::kIssueCycles : rates::kIssueSyncCycles);
  traced.action = step.action;
  traced.pipe = event.pipe;
  traced.core = event.core;
  pending = 0;
  return static_cast<int32_t>(trace_.steps.size() - 1);
}

void BlockRecorder::add_loops(int core, int64_t count) {
  if (!is_full()) trace_.trailing_cycles[core] += rates::kLoopCycles * static_cast<float>(count);
}

void BlockRecorder::touch(const Matrix& matrix, bool writes) {
  if (is_full()) return;
  const Space space = space_of_memory(matrix.memory);
  if (footprint_.count < footprint_.touches.size())
    footprint_.touches[footprint_.count++] = Touch::of(matrix, space, writes);
  use(matrix.declaration, writes);
  if (space == Space::DDR) touch_global(matrix);
  if (space == Space::Acc) {
    l0c_begin_ = matrix.address + bytes_of(matrix.dtype, matrix.index(0, 0));
    l0c_end_ = matrix.address + bytes_of(matrix.dtype, matrix.index(matrix.rows - 1, matrix.cols - 1) + 1);
  }
}

void BlockRecorder::use(int declaration, bool writes) {
  if (declaration > std::numeric_limits<int16_t>::max()) return;
  int16_t& place = writes ? writes_ : reads_[reads_[0] == kNone || reads_[0] == declaration ? 0 : 1];
  if (place == kNone) place = static_cast<int16_t>(declaration);
}

void BlockRecorder::touch_global(const Matrix& matrix) {
  thread_local std::vector<Span> spans;
  spans.clear();
  append_spans(matrix, spans);
  const int argument = matrix.memory - kOnChipMemories;
  for (Span span : spans) {
    if (room_ <= 0) {
      ++trace_.dropped;
      return;
    }
    --room_;
    if (first_transfer_ == kNone) {
      first_transfer_ = static_cast<int32_t>(trace_.transfers.size());
    } else {
      trace_.transfers.back().is_last = false;
    }
    span.offset += memory_->offsets_in_buffer()[argument];
    trace_.transfers.push_back({span, memory_->buffer_of(argument)});
  }
}

void BlockRecorder::finish_work(int32_t number, const Exec& exec) {
  if (is_full()) return;
  TracedStep& traced = trace_.steps[number];
  traced.ran = true;
  traced.cycles = static_cast<float>(cycles_of(exec, footprint_));
  traced.subject = first_transfer_;
  traced.writes = writes_;
  traced.reads = reads_;
  if (l0c_end_ > 0) follow_unit_flags(number, exec.op());
  forget_touches();
}

void BlockRecorder::finish_scalar(const Step& step, const Exec& exec) {
  if (is_full()) return;
  const bool is_idle = exec.core.spin.idle > 0;
  trace_.has_polled = trace_.has_polled || exec.core.spin.loop.site != nullptr;
  if (footprint_.count == 0) {
    if (exec.op().def->cost != Cost::Sync && !is_idle) trace_.trailing_cycles[step.event.core] += rates::kScalarCycles;
    return;
  }
  // The scalar unit reaches global memory through a cache of its own.
  if (first_transfer_ != kNone) {
    room_ += std::ssize(trace_.transfers) - first_transfer_;
    trace_.transfers.resize(first_transfer_);
    first_transfer_ = kNone;
  }
  // How often a core polls in vain says more about the host's threads than about the chip.
  is_idle ? forget_touches() : finish_work(issue(step), exec);
}

void BlockRecorder::forget_touches() {
  footprint_.count = 0;
  writes_ = kNone;
  reads_ = {kNone, kNone};
  first_transfer_ = kNone;
  l0c_end_ = 0;
}

void BlockRecorder::follow_unit_flags(int32_t number, const Op& op) {
  const Phase phase = phase_of(op);
  if (phase == Phase::Unspecified) return;
  TracedStep& traced = trace_.steps[number];
  for (const FlagHolder& holder : flag_holders_) {
    if (holder.begin < l0c_end_ && l0c_begin_ < holder.end && trace_.steps[holder.step].pipe != traced.pipe)
      traced.awaits[0] = holder.step;
  }
  if (phase != Phase::Final) return;
  std::erase_if(flag_holders_,
                [&](const FlagHolder& holder) { return l0c_begin_ <= holder.begin && holder.end <= l0c_end_; });
  flag_holders_.push_back({l0c_begin_, l0c_end_, number});
}

void BlockRecorder::start_sync(int32_t number, const Step& step) {
  if (is_full()) return;
  TracedStep& traced = trace_.steps[number];
  traced.ran = true;
  if (step.mutex != nullptr) {
    traced.subject = step.mutex->id;
    // A mutex does not order one pipe's own sections.
    if (step.mutex->last_pipe != traced.pipe) traced.awaits[0] = step.mutex->last_traced;
  } else if (step.membership != nullptr) {
    const Membership& member = *step.membership;
    traced.subject = static_cast<int32_t>(trace_.meetings.size());
    trace_.meetings.push_back({member.key, member.rendezvous->members(),
                               step.action == Action::Arrive ? member.arrivals : member.departures});
  }
  for (size_t i = 0; i < step.channels.size() && step.channels[i] != nullptr; ++i) {
    Channel& channel = *step.channels[i];
    traced.subject = channel.id;
    traced.crosses_cores = channel.use != Channel::Use::Flag;
    if (step.action == Action::Wait) traced.awaits[i] = channel.signals.front().traced;
  }
}

std::shared_ptr<const Trace> LaunchRecorder::take(const Program& program, const Chip& chip, bool halted) {
  auto trace = std::make_shared<Trace>(Trace{.program = &program, .chip = &chip, .halted = halted});
  trace->blocks.reserve(blocks_.size());
  for (BlockRecorder& block : blocks_) trace->blocks.push_back(block.take());
  return trace;
}

}  // namespace tilepipe::timing
