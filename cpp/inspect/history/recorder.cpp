#include "inspect/history/recorder.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "engines/port.h"
#include "engines/simt/thread.h"
#include "machine/block.h"
#include "machine/launch_state.h"

namespace tilepipe::inspect {
namespace {

constexpr int64_t kUbBytes = info_of(Space::Vec).size;

bool runs_threads(const Exec& exec) { return exec.site.body != nullptr && exec.op().def->body == Scope::SimtFunction; }

}  // namespace

Recorder::Recorder(Block& block, Journal& journal, const Structure& structure)
    : Observer({Topic::End, Topic::Issue, Topic::Operations, Topic::Accesses, Topic::DataFlow, Topic::Registers,
                Topic::Threads, Topic::Instructions}),
      block_(block),
      journal_(journal),
      structure_(structure),
      cores_(kCoresPerBlock, {journal, structure}) {}

void Recorder::frame_started(Frame& frame) {
  const bool is_kernel = &frame == &block_.cores[frame.core->index].frame;
  if (is_kernel) cores_[frame.core->index].start(*journal_.program.entries[static_cast<int>(frame.core->kind())]);
  if (is_kernel || launch_ != nullptr) ++frame.watchers;
}

ValueTracker& Recorder::tracker_of_thread(int thread) {
  for (; started_threads_ <= thread; ++started_threads_) {
    if (started_threads_ == std::ssize(threads_)) threads_.emplace_back(journal_, structure_);
    threads_[started_threads_].start_body(launch_->site, launch_issue_.uses, launch_issue_.guard);
    threads_[started_threads_].thread = static_cast<int16_t>(started_threads_);
  }
  return threads_[thread];
}

ValueTracker& Recorder::tracker_of(Frame& frame) {
  return frame.owner == nullptr ? cores_[frame.core->index] : tracker_of_thread(simt::Thread::of(frame).id);
}

void Recorder::instruction_begins(Frame& frame, const Instruction& instruction) {
  if (instruction.site != nullptr) tracker_of(frame).begin(frame, *instruction.site);
}

void Recorder::instruction_ended(Frame& frame, const Instruction& instruction, const Instruction* next) {
  // The lanes of a warp get their results when they have met.
  if (instruction.site == nullptr || instruction.site->op->has(Trait::WarpCollective)) return;
  if (const std::byte* element = std::exchange(written_, nullptr))
    std::memcpy(&elements_.back().after, element, elements_.back().bytes);
  tracker_of(frame).end(frame, instruction, next, elements_);
  elements_.clear();
}

void Recorder::issued(const Step& step, bool /*is_queued*/) {
  if (step.action != Step::Action::Work) return;
  const ValueTracker& tracker = cores_[step.event.core];
  issues_[{step.event.core, step.event.order}] = {tracker.uses(), tracker.guard_of(*step.event.site)};
}

Recorder::Issue Recorder::take_issue(const Event& event) {
  auto entry = issues_.extract({event.core, event.order});
  return entry ? std::move(entry.mapped()) : Issue{};
}

std::byte* Recorder::data_of(int memory, int64_t end) {
  if (memory >= kOnChipMemories) return journal_.arguments[memory - kOnChipMemories].data;
  return block_.memories[memory].prepare(space_of_memory(memory), end);
}

// A thread's element may be told in parts.
void Recorder::note_element(Mode mode, bool replaces, int memory, int declaration, Span bytes) {
  const std::byte* element = data_of(memory, bytes.end()) + bytes.offset;
  const Span span = bytes.shifted(journal_.offset_of(memory));
  const int32_t number = journal_.memory_of(block_.index, memory);
  journal_.reach(number, span.end());
  if (launch_ == nullptr || elements_.empty()) {
    elements_.push_back({mode, replaces || mode == Mode::Write, number, declaration, 0, span.offset});
    if (mode != Mode::Read) written_ = element;
  }
  ElementAccess& access = elements_.back();
  if (mode != Mode::Read)
    std::memcpy(reinterpret_cast<std::byte*>(&access.before) + access.bytes, element, span.length);
  access.bytes += static_cast<int32_t>(span.length);
}

void Recorder::accessed(Exec& exec, const MemoryAccess& access) {
  const Matrix& matrix = access.matrix;
  if (exec.site.body != nullptr) {
    if (call_ && access.mode == Mode::Write)
      call_->patch.spans.insert(call_->patch.spans.end(), access.spans.begin(), access.spans.end());
    return;
  }
  const bool is_read = access.mode == Mode::Read;
  if (exec.event.pipe == Pipe::S && (is_read || (access.spans.size() == 1 && access.spans[0].bytes() <= 8))) {
    if (is_read && exec.site.results.empty()) return;
    for (const Span& span : access.spans)
      note_element(access.mode, access.replaces, matrix.memory, matrix.declaration, span);
    return;
  }
  if (exec.op().has(Trait::Stages)) return;
  flow_.accesses.emplace_back(matrix, access.mode);
  if (is_read) return;
  Patch& patch = patches_.emplace_back(Patch{journal_.memory_of(block_.index, matrix.memory)});
  patch.before = read_spans(matrix.data, access.spans);
  for (const Span& span : access.spans) patch.spans.push_back(span.shifted(journal_.offset_of(matrix.memory)));
}

void Recorder::scattered(Exec& exec, const MemoryAccess& access) {
  if (call_) Observer::scattered(exec, access);
}

void Recorder::thread_accessed(Exec& /*launch*/, const ThreadAccess& access) {
  note_element(access.mode, access.replaces, access.memory, access.declaration, access.bytes);
}

void Recorder::operation_ended(Exec& exec, bool completed) {
  if (call_ && exec.site.body != nullptr) return enter_call(exec);
  if (runs_threads(exec)) launch_ = nullptr;
  if (call_ || launch_ != nullptr) return;
  const ValueTracker& tracker = cores_[exec.core.index];
  if (exec.event.pipe != Pipe::S) {
    Issue issue = take_issue(exec.event);
    if (completed && !patches_.empty()) enter_operation(exec, std::move(issue));
  } else if (completed && !patches_.empty()) {
    enter_operation(exec, {tracker.uses(), tracker.guard_of(exec.site)});
  }
  flow_ = {};
  patches_.clear();
}

void Recorder::enter_operation(Exec& exec, Issue issue) {
  Operation operation{exec.event, issue.guard, std::move(issue.uses)};
  link_tiles(operation, flow_, exec, journal_);
  for (Patch& patch : patches_) {
    const Memory& memory = journal_.memories[patch.memory];
    if (memory.is_global) patch.after = read_spans(memory.data, patch.spans);
  }
  operation.patches = std::move(patches_);
  journal_.add(std::move(operation));
}

void Recorder::registers_started(Frame& frame) {
  Exec& exec = *frame.owner;
  const Port port(exec);
  const std::byte* ub = port.ub(kUbBytes);
  ub_before_.assign(ub, ub + kUbBytes);
  Issue issue = take_issue(exec.event);
  call_ = {exec.event, issue.guard, std::move(issue.uses), {}, exec.control, exec.core.mask, exec.core.squeezed};
  exec.capture(call_->values);
  call_->patch.memory = journal_.memory_of(block_.index, port.ub_memory());
  journal_.reach(call_->patch.memory, kUbBytes);
}

void Recorder::enter_call(Exec& exec) {
  call_->patch.before = read_spans(ub_before_.data(), call_->patch.spans);
  for (const TileValue& tile : call_->values.tiles) {
    if (tile.declaration < 0) continue;
    const Declaration& whole = exec.module().declarations[tile.declaration];
    call_->tiles.push_back(Span::range(whole.address, whole.end - whole.address));
  }
  journal_.add(*std::exchange(call_, std::nullopt));
}

void Recorder::threads_synchronised(Exec& launch, const ThreadSync& sync) {
  if (sync.action == ThreadSync::Action::Meet) pass_between_lanes(*sync.warp);
  if (sync.action != ThreadSync::Action::Start) return;
  launch_ = &launch;
  launch_issue_ = take_issue(launch.event);
  started_threads_ = 0;
}

// Each lane's tracker still has the uses with which it came to the meeting.
void Recorder::pass_between_lanes(const simt::Warp& warp) {
  const Site& site = *warp.instruction.site;
  if (site.results.empty()) return;
  const bool shuffles = site.op->def->flow == Flow::Copy;
  const std::array sources = shuffles ? warp.sources() : std::array<int, simt::kWarpSize>{};
  std::vector<Use> uses;
  auto add_uses_of = [&](int lane) { std::ranges::copy(threads_[warp.first + lane].uses(), std::back_inserter(uses)); };
  if (!shuffles) simt::for_each_bit(warp.lanes, add_uses_of);
  simt::for_each_bit(warp.lanes, [&](int lane) {
    ValueTracker& tracker = threads_[warp.first + lane];
    if (shuffles) {
      uses = tracker.uses();
      for (Use& use : uses) use.steers = true;
      uses[0] = threads_[warp.first + sources[lane]].uses()[0];
    }
    Node node = tracker.node_for(warp.team.enter(warp.first + lane, warp.instruction), site);
    node.bits = warp.results()[lane];
    node.is_data = std::ranges::any_of(uses, [&](const Use& use) { return journal_.is_data(use.node); });
    tracker.node_of(site.results[0]) = journal_.add(node, uses);
  });
}

void Recorder::block_ended() {
  for (int number = 0; number < kOnChipMemories; ++number) {
    Memory* memory = journal_.find_memory(block_.index, number);
    if (memory == nullptr) continue;
    const int64_t size = std::min(memory->size, info_of(space_of_memory(number)).size);
    // A call that has halted the block is not in the journal, so neither are its stores in the memory.
    const bool is_in_call = call_ && &journal_.memories[call_->patch.memory] == memory;
    const std::byte* data = is_in_call ? ub_before_.data() : data_of(number, size);
    memory->own.assign(data, data + size);
    memory->own.resize(memory->size);
    memory->data = memory->own.data();
  }
}

}  // namespace tilepipe::inspect
