#include "timing/recorder.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "machine/block.h"
#include "machine/exec.h"
#include "machine/launch_state.h"

namespace tilepipe::timing {
namespace {

using Action = Step::Action;

constexpr size_t kMostOfAStep = UINT8_MAX;

bool is_automatic(const Step& step) { return step.mutex != nullptr && step.event.site->op->def->is_internal(); }

double cycles_of(const PlainOperation& operation, int64_t rows) {
  const Op& op = *operation.event.site->op;
  const DType dtype = op.args[0].dtype();
  Footprint footprint;
  auto add = [&](const Span& span, bool writes) {
    footprint.add({rows, span.bytes() / bytes_of(dtype) / rows, dtype, Space::Vec, writes, span.count == 1, 1});
  };
  for (const PlainOperation::Part& source : operation.reads()) add(source.span, false);
  add(operation.target.span, true);
  return duration_of(op, footprint, {}).cycles;
}

ThreadWork since(const ThreadWork& all, const ThreadWork& earlier) {
  return {all.threads,
          all.instructions - earlier.instructions,
          all.slow_functions - earlier.slow_functions,
          all.global_loads - earlier.global_loads,
          all.atomics - earlier.atomics,
          all.global_atomics - earlier.global_atomics,
          all.global_bytes - earlier.global_bytes};
}

}  // namespace

void Recorder::start(Trace& launch) {
  if (std::exchange(launch_, &launch) != &launch || block_.index == 0) last_sizes_ = {};
  trace_ = &launch.blocks[block_.index];
  room_ = kMaxTraced / std::ssize(launch.blocks);
  for (CoreState& core : cores_) {
    for (PipeState& pipe : core.pipes) {
      pipe.queued.clear();
      pipe.locks.clear();
      pipe.last_work = kNone;
    }
    core.holders.fill(kNone);
    core.scalar_steps.clear();
    core.jumps = 0;
  }
  sets_.clear();
  flag_holders_.clear();
  function_times_.clear();
  plain_times_ = {};
  running_ = {};
  footprint_.count = 0;
  earlier_work_ = {};
  const auto most = static_cast<size_t>(room_);
  trace_->steps.reserve(std::min(last_sizes_.steps, most));
  trace_->order.reserve(std::min(last_sizes_.steps, most));
  trace_->edges.reserve(std::min(last_sizes_.edges, most));
  trace_->uses.reserve(std::min(last_sizes_.uses, 3 * most));
  trace_->transfers.reserve(std::min(last_sizes_.transfers, most));
}

void Recorder::block_ended() {
  last_sizes_ = {trace_->steps.size(), trace_->edges.size(), trace_->uses.size(), trace_->transfers.size()};
}

inline bool Recorder::take_room() {
  if (--room_ < 0) ++trace_->dropped;
  return !is_full();
}

inline void Recorder::add_step(const Event& event, Action action) {
  if (!take_room()) return;
  CoreState& core = cores_[event.core];
  core.jumps = 0;
  current_ = static_cast<int32_t>(trace_->steps.size());
  TracedStep& step = trace_->steps.emplace_back();
  step.site = event.site;
  step.loops = event.loops;
  step.action = action;
  step.pipe = event.pipe;
  step.core = event.core;
  if (action == Action::Work && event.pipe == Pipe::S) return;
  core.scalar_steps.clear();
  step.issue_cycles = std::exchange(trace_->trailing_cycles[event.core], 0) +
                      (action == Action::Work ? rates::kIssueCycles : rates::kIssueSyncCycles) +
                      rates::kArithmeticCycles * event.site->arithmetic;
}

inline TracedStep& Recorder::run_step() {
  TracedStep& step = trace_->steps[current_];
  step.ran = true;
  step.first_edge = static_cast<int32_t>(trace_->edges.size());
  trace_->order.push_back(current_);
  return step;
}

inline void Recorder::add_edge(const Edge& edge) {
  trace_->edges.push_back(edge);
  ++trace_->steps[current_].edge_count;
}

void Recorder::issued(const Step& step, bool is_queued) {
  const Event& event = step.event;
  if (!is_automatic(step)) {
    add_step(event, step.action);
  } else if (event.pipe != Pipe::S) {
    trace_->trailing_cycles[event.core] += rates::kIssueSyncCycles;
  }
  if (is_queued)
    cores_[event.core].pipes[static_cast<int>(event.pipe)].queued.push() = is_automatic(step) ? kNone : current_;
}

void Recorder::resumed(const Step& step) {
  Ring<int32_t>& queue = cores_[step.event.core].pipes[static_cast<int>(step.event.pipe)].queued;
  current_ = queue.front();
  queue.pop();
}

void Recorder::looped(int core, int count) {
  if (is_full() || block_.cores[core].spin.idle > 0) return;
  // One jump ends an iteration that has a step, and any more are those of a loop that has none.
  const int64_t bare = cores_[core].scalar_steps.empty() ? count - (cores_[core].jumps == 0 ? 1 : 0) : 0;
  cores_[core].jumps += count;
  const Routine& routine = *launch_->program->entries[static_cast<int>(kind_of_core(core))];
  trace_->trailing_cycles[core] += rates::kLoopCycles * static_cast<float>(count) +
                                   rates::kArithmeticCycles * routine.bare_loop_arithmetic * static_cast<float>(bare);
}

[[gnu::always_inline]] inline void Recorder::add_use(const Span& bytes, int memory, int declaration, bool writes) {
  ArenaVector<Use>& uses = trace_->uses;
  const bool is_global = memory >= kOnChipMemories;
  const Use next{is_global ? 0 : static_cast<int32_t>(bytes.offset), is_global ? 0 : static_cast<int32_t>(bytes.end()),
                 declaration, static_cast<uint8_t>(std::min(memory, kOnChipMemories)), writes};
  for (Use& use : std::span(uses).subspan(running_.first_use)) {
    if (use.declaration != declaration || use.memory != next.memory || use.writes != writes) continue;
    use.begin = std::min(use.begin, next.begin);
    use.end = std::max(use.end, next.end);
    return;
  }
  // What does not fit must still keep every sync around it.
  if (uses.size() - running_.first_use == kMostOfAStep) {
    running_.meets_others = true;
  } else {
    uses.push_back(next);
  }
}

inline void Recorder::add_transfer(int memory, const Span& span, bool writes) {
  if (!take_room()) return;
  if (running_.first_transfer == kNone) {
    running_.first_transfer = static_cast<int32_t>(trace_->transfers.size());
  } else {
    trace_->transfers.back().is_last = false;
  }
  const GlobalMemory::Range range = block_.launch->memory.range_of(memory - kOnChipMemories, span);
  trace_->transfers.push_back({range.span, range.buffer, writes});
}

void Recorder::accessed(Exec& exec, const MemoryAccess& access) {
  if (is_full()) return;
  const Matrix& matrix = access.matrix;
  const Space space = space_of_memory(matrix.memory);
  const bool writes = access.mode != Mode::Read, is_scalar = exec.event.pipe == Pipe::S;
  footprint_.add(Touch::of(matrix, space, writes));
  running_.is_atomic = running_.is_atomic || access.mode == Mode::Atomic;
  for (const Span& span : access.spans) {
    add_use(span, matrix.memory, matrix.declaration, writes);
    // The scalar unit reaches global memory through a cache of its own.
    if (space == Space::DDR && !is_scalar) add_transfer(matrix.memory, span, writes);
    if (space == Space::Mat)
      running_.l1_halves |= (span.offset < rates::kL1HalfBytes ? 1 : 0) | (span.end() > rates::kL1HalfBytes ? 2 : 0);
  }
  if (space == Space::DDR && (is_scalar || exec.thread_work != nullptr || running_.is_atomic))
    running_.meets_others = running_.meets_others || block_.launch->memory.may_change(matrix.memory - kOnChipMemories);
  if (space != Space::Acc) return;
  running_.l0c_begin = matrix.address + bytes_of(matrix.dtype, matrix.index(0, 0));
  running_.l0c_end = matrix.address + bytes_of(matrix.dtype, matrix.index(matrix.rows - 1, matrix.cols - 1) + 1);
}

// In global memory only the sectors count, and they make far fewer runs.
void Recorder::scattered(Exec& exec, const MemoryAccess& access) {
  if (access.matrix.memory < kOnChipMemories) return accessed(exec, access);
  const Scatter& bytes = **access.scatter;
  const int64_t end = access.spans[0].end();
  std::vector<Span> runs;
  for (const auto [index, bits] : bytes.words) {
    for (uint64_t rest = bits; rest != 0;) {
      const int64_t first = bytes.origin + ((64 * index + std::countr_zero(rest)) << bytes.shift);
      const int64_t sector = first - first % kSectorBytes, last = std::min(sector + kSectorBytes, end);
      if (runs.empty() || runs.back().end() < sector) runs.push_back(Span::range(sector, 0));
      runs.back() = Span::range(runs.back().offset, last - runs.back().offset);
      const int64_t passed = std::countr_zero(rest) + std::max<int64_t>((last - first) >> bytes.shift, 1);
      rest = passed < 64 ? rest >> passed << passed : 0;
    }
  }
  MemoryAccess by_sectors = access;
  by_sectors.spans = runs;
  accessed(exec, by_sectors);
}

void Recorder::plain_begins(const PlainOperation& operation) {
  add_step(operation.event, Action::Work);
  if (is_full()) return;
  const PlainOperation::Part& target = operation.target;
  // All parts have one extent, whose rows show in any part that has gaps.
  int64_t rows = target.span.count;
  for (const PlainOperation::Part& source : operation.reads()) {
    add_use(source.span, source.memory, source.declaration, false);
    if (source.is_global()) add_transfer(source.memory, source.span, false);
    rows = std::max(rows, source.span.count);
  }
  add_use(target.span, target.memory, target.declaration, true);
  if (target.is_global()) add_transfer(target.memory, target.span, true);
  if (is_full()) return;
  TracedStep& step = finish_work();
  if (step.pipe != Pipe::V) return;
  PlainTime& known = plain_times_[std::bit_cast<uintptr_t>(step.site) / sizeof(Site) % plain_times_.size()];
  if (known.site != step.site || known.rows != rows || known.bytes != target.span.bytes())
    known = {step.site, rows, target.span.bytes(), static_cast<float>(cycles_of(operation, rows))};
  step.cycles = known.cycles;
}

// The threads' work becomes two steps, with a rendezvous between them.
void Recorder::reached_grid_barrier(const Exec& launch, const Event& barrier, const Meeting& meeting) {
  if (is_full()) return;
  finish_operation(launch);
  earlier_work_ = *launch.thread_work;
  for (const Action action : {Action::Arrive, Action::Depart}) {
    add_step(barrier, action);
    if (is_full()) return;
    run_step();
    add_meeting(meeting);
  }
  add_step(launch.event, Action::Work);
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
  if (is_full()) return;
  if (exec.event.pipe != Pipe::S) return finish_operation(exec);
  // What a body does on S counts towards the operation that runs the body.
  if (exec.values.slots != block_.cores[exec.event.core].frame.slots) return;
  trace_->has_polled = trace_->has_polled || exec.core.spin.loop.site != nullptr;
  // An operation on S is a step only if it accessed memory.
  if (exec.has_accessed) finish_scalar(exec.event, exec.core.spin.idle > 0 ? 0 : 1);
}

inline TracedStep& Recorder::finish_work() {
  TracedStep& step = run_step();
  PipeState& pipe = cores_[step.core].pipes[static_cast<int>(step.pipe)];
  pipe.last_work = current_;
  for (const Edge& edge : pipe.locks) add_edge(edge);
  pipe.locks.clear();
  step.subject = running_.first_transfer;
  step.first_use = running_.first_use;
  step.use_count = static_cast<uint8_t>(trace_->uses.size() - running_.first_use);
  step.l1_halves = running_.l1_halves & 3;
  step.is_atomic = running_.is_atomic;
  step.meets_others = running_.meets_others;
  if (running_.has_phase && running_.l0c_end > 0) follow_unit_flags();
  running_ = {.first_use = static_cast<int32_t>(trace_->uses.size())};
  footprint_.count = 0;
  return step;
}

void Recorder::finish_operation(const Exec& exec) {
  if (exec.op().has(Trait::HasScratch)) use_scratch(exec);
  Duration duration;
  int32_t detail = kNone;
  if (exec.register_work != nullptr) {
    const uint64_t key = FunctionTimes::key_of(*exec.register_work);
    const FunctionTime*& time = function_times_[key];
    if (time == nullptr) time = &launch_->function_times->of(key, *exec.register_work, exec.module().stretches);
    duration = {time->cycles, time->conflict_cycles};
    detail = static_cast<int32_t>(trace_->functions.size());
    trace_->functions.push_back(time);
  } else if (exec.thread_work != nullptr) {
    detail = static_cast<int32_t>(trace_->threads.size());
    trace_->threads.push_back(since(*exec.thread_work, std::exchange(earlier_work_, {})));
  } else {
    duration = duration_of(exec.op(), footprint_, exec.control);
  }
  const Touch* source = std::ranges::find(footprint_, Space::DDR, &Touch::space);
  const bool makes_fractals = running_.l1_halves != 0 && source != footprint_.end() && source->block_stride == 1;
  TracedStep& step = finish_work();
  step.cycles = static_cast<float>(duration.cycles);
  step.conflict_cycles = static_cast<float>(duration.conflict_cycles);
  step.detail = detail;
  step.makes_fractals = makes_fractals;
}

// The device writes a scratch tile, though Tilepipe does not.
void Recorder::use_scratch(const Exec& exec) {
  for (int param = 0; param < std::ssize(exec.op().args); ++param) {
    if (exec.op().def->params[param].role != Role::Scratch || !exec[param].is(Kind::Tile)) continue;
    const int declaration = exec.values.tiles[static_cast<int32_t>(exec.bits(param))].declaration;
    if (declaration < 0) continue;
    const Declaration& tile = exec.module().declarations[declaration];
    add_use(Span::range(tile.address, tile.end - tile.address),
            on_chip_memory(tile.type.tile.space, exec.core.kind() == CoreKind::Vector ? exec.core.subblock() : 0),
            declaration, true);
  }
}

// How often a core polls in vain says more about the host's threads than about the chip, so that counts as no access.
bool Recorder::grants(const Lease& /*lease*/) { return !launch_->program->polls; }

void Recorder::counted_accesses(const Lease& lease, int count) {
  if (is_full()) return;
  add_use(lease.bytes, lease.memory, lease.declaration, lease.mode != Mode::Read);
  running_.meets_others =
      lease.memory >= kOnChipMemories && block_.launch->memory.may_change(lease.memory - kOnChipMemories);
  finish_scalar(lease.event, count);
}

void Recorder::finish_scalar(const Event& event, int accesses) {
  CoreState& core = cores_[event.core];
  const std::span<Use> fresh = std::span(trace_->uses).subspan(running_.first_use);
  // Later accesses of the line may reach any element.
  for (Use& use : fresh) {
    if (use.is_global() || use.declaration < 0) continue;
    const Declaration& tile = launch_->program->module->declarations[use.declaration];
    use.begin = std::min(use.begin, static_cast<int32_t>(tile.address));
    use.end = std::max(use.end, static_cast<int32_t>(tile.end));
  }
  if (!core.pipes[0].locks.empty()) core.scalar_steps.clear();
  const auto same = std::ranges::find_if(core.scalar_steps, [&](int32_t number) {
    const TracedStep& step = trace_->steps[number];
    return step.site == event.site && step.detail < INT32_MAX - accesses &&
           std::ranges::equal(trace_->uses_of(step), fresh, {}, &Use::declaration, &Use::declaration);
  });
  if (same == core.scalar_steps.end() && accesses > 0) {
    add_step(event, Action::Work);
    if (is_full()) return;
    finish_work().detail = accesses;
    // A long stretch of straight code has nothing to merge.
    constexpr size_t kMostMerged = 64;
    if (core.scalar_steps.size() == kMostMerged) core.scalar_steps.clear();
    core.scalar_steps.push_back(current_);
    return;
  }
  if (accesses > 0) trace_->steps[*same].detail += accesses;
  trace_->uses.resize(running_.first_use);
  running_ = {.first_use = running_.first_use};
  footprint_.count = 0;
}

void Recorder::follow_unit_flags() {
  const int64_t begin = running_.l0c_begin, end = running_.l0c_end;
  int32_t source = kNone;
  for (const FlagHolder& holder : flag_holders_) {
    if (holder.begin < end && begin < holder.end && trace_->steps[holder.step].pipe != trace_->steps[current_].pipe)
      source = holder.step;
  }
  if (source != kNone) add_edge({source, Edge::Kind::UnitFlags});
  if (!running_.is_final) return;
  std::erase_if(flag_holders_, [&](const FlagHolder& holder) { return begin <= holder.begin && holder.end <= end; });
  flag_holders_.push_back({begin, end, current_});
}

inline void Recorder::pass_automatic_mutex(int core, Pipe pipe, int id, bool locks) {
  PipeState& own = cores_[core].pipes[static_cast<int>(pipe)];
  int32_t& holder = cores_[core].holders[id];
  if (!locks) {
    // If an operation on S has touched nothing, the next holder waits for the one before.
    if (own.locks.empty() && own.last_work != kNone) holder = own.last_work;
  } else if (holder != kNone && trace_->steps[holder].pipe != pipe && own.locks.size() < kMutexIds) {
    // A mutex does not order one pipe's own sections.
    own.locks.push_back({holder, Edge::Kind::Mutex, static_cast<uint8_t>(id)});
  }
}

void Recorder::passed_free_mutex(int core, Pipe pipe, int id, bool locks) {
  if (is_full()) return;
  if (pipe != Pipe::S) trace_->trailing_cycles[core] += rates::kIssueSyncCycles;
  pass_automatic_mutex(core, pipe, id, locks);
}

void Recorder::synchronised(const Step& step) {
  if (is_full()) return;
  if (is_automatic(step))
    return pass_automatic_mutex(step.event.core, step.event.pipe, step.mutex->id, step.action == Action::Lock);
  TracedStep& traced = run_step();
  if (step.mutex != nullptr) {
    traced.subject = step.mutex->id;
    int32_t& holder = cores_[traced.core].holders[step.mutex->id];
    if (holder != kNone && trace_->steps[holder].pipe != traced.pipe)
      add_edge({holder, Edge::Kind::Mutex, static_cast<uint8_t>(step.mutex->id)});
    if (step.action == Action::Unlock) holder = current_;
  } else if (step.membership != nullptr) {
    add_meeting(step.action == Action::Arrive ? step.membership->arrival : step.membership->departure);
  }
  for (const Channel* channel : step.channels) {
    if (channel == nullptr) continue;
    traced.subject = channel->id;
    traced.crosses_cores = !channel->is_flag;
    sets_.resize(std::max(sets_.size(), channel->index + 1));
    Ring<int32_t>& sets = sets_[channel->index];
    if (step.action == Action::Set) {
      sets.push() = current_;
    } else {
      add_edge({sets.front(), Edge::Kind::Signal});
      sets.pop();
    }
  }
}

}  // namespace tilepipe::timing
