#include "engines/vf/body.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "layout/runs.h"
#include "machine/block.h"
#include "support/integers.h"
#include "support/zeros.h"

namespace tilepipe::vf {
namespace {

// Bounds the log. Accesses further apart than this many runs are not compared with each other.
constexpr size_t kMaxRuns = 8192;

// The shape of a trail that is a set of elements.
constexpr int64_t kScattered = -1;

// As many as the 256 KiB of UB have.
constexpr std::array<uint8_t, 256 * 1024 / kBlockBytes> kZeroUnits{};

// `count` runs of `length` bytes, `step` apart.
Span strided(int64_t first, int64_t length, int64_t step, int64_t count) {
  if (step < 0) return strided(first + (count - 1) * step, length, -step, count);
  if (count == 1 || step <= length) return Span::range(first, (count - 1) * step + length);
  return {first, length, step, count};
}

// Widens `span` to the bytes of `next` too, if the two make one span.
bool absorb(Span& span, const Span& next) {
  const int64_t gap = next.offset - span.offset;
  if (span.count == next.count && (span.count == 1 || span.stride == next.stride) && gap >= 0 && gap <= span.length) {
    span = strided(span.offset, std::max(span.length, gap + next.length), span.stride, span.count);
    return true;
  }
  const int64_t stride = span.count > 1 ? span.stride : gap;
  if (next.length != span.length || stride <= span.length || gap != span.count * stride ||
      (next.count > 1 && next.stride != stride))
    return false;
  span = {span.offset, span.length, stride, span.count + next.count};
  return true;
}

}  // namespace

const uint8_t* const kNoUnits = kZeroUnits.data();

void Body::start_run(Exec& exec) {
  const auto accesses = static_cast<int>(exec.integer(kCallAccesses));
  is_long_ = exec.integer(kCallIsLong) != 0;
  exec.start_body(*this);
  flagged_units = kNoUnits;
  is_diverted = false;
  saturates_floats = !exec.control.has(Control::kFloatsPass) || !exec.control.has(Control::kGlobalSaturation);
  saturates_integers = exec.control.has(Control::kIntegersSaturate);
  streams.clear();
  trails = nullptr;
  if (accesses > 0 && (exec.audience().wants(Topic::Accesses) || exec.audience().wants(Topic::Registers))) {
    if (is_dirty_ || stored_storage_.empty()) stored_storage_.assign(info_of(Space::Vec).size / 8, 0);
    is_dirty_ = true;
    stored = stored_storage_.data();
    trail_storage_.assign(accesses, {});
    trails = trail_storage_.data();
    open_.resize(accesses);
    scattered_.resize(std::max(scattered_.size(), trail_storage_.size()));
    log_.resize(std::max(log_.size(), trail_storage_.size()));
    for (int number = 0; number < accesses; ++number) {
      log_[number].runs.clear();
      log_[number].first_pending = 0;
      log_[number].met_stores = false;
    }
    opened_.clear();
    pending_stores_.clear();
    is_opened_.assign(accesses, false);
    barriers_ = {};
    runs_ = 0;
  }
}

void Body::replay(Exec& exec, const std::function<void(const Site&, std::span<const RegisterRun>)>& visit) {
  const int64_t size = info_of(Space::Vec).size;
  std::byte* memory = Port(exec).ub(size);
  const std::vector<std::byte> kept_memory(memory, memory + size);
  const CoreState::Squeezed kept_squeezed = exec.core.squeezed;
  RegisterWork* const work = std::exchange(exec.register_work, nullptr);
  FindingLog kept_findings = std::exchange(exec.block().findings, {});
  is_replay_ = true;
  start_run(exec);
  watchers = 0;
  while (resume != nullptr) {
    loop_budget = kLoopBudget;
    for (const Instruction* next = resume; next != nullptr;) {
      const Site* site = next->site;
      next = next->handler(*this, next);
      if (site == nullptr) continue;
      std::vector<RegisterRun> touched;
      if (is_access(*site->op)) {
        close_trail(site->op->args[kNumber].integer());
        touched.swap(log_[site->op->args[kNumber].integer()].runs);
        pending_stores_.clear();
      }
      visit(*site, touched);
    }
  }
  std::ranges::copy(kept_memory, memory);
  exec.core.squeezed = kept_squeezed;
  exec.register_work = work;
  exec.block().findings = std::move(kept_findings);
}

void Body::run(Exec& exec) {
  if (exec.audience().wants(Topic::Work)) {
    work_.path.clear();
    work_.listed = work_.instructions = 0;
    exec.register_work = &work_;
  }
  start_run(exec);
  if (trails != nullptr) exec.audience().tell<&Observer::registers_started>(Topic::Registers, *this);
  for (interpret(); resume != nullptr; interpret()) {
    exec.check_cancelled();
    if (trails != nullptr && runs_ > kMaxRuns) tell_observers(false);
  }
  for (Stream& stream : streams) {
    if (stream.held > 0) report_unflushed(stream, "the function ends first");
  }
  if (trails == nullptr) return;
  tell_observers(true);
  is_dirty_ = false;
}

void Body::open_trail(Touch touch, size_t number, int64_t address, int32_t declaration) {
  close_trail(number);
  open_[number] = {{address}, event_at(*this, *touch.instruction->site), declaration, barriers_};
  log_[number].writes = touch.writes;
  if (!is_opened_[number]) opened_.push_back(number);
  is_opened_[number] = true;
}

void Body::restart_trail(Touch touch, int64_t address, int64_t shape) {
  const Slot number = operand<Slot>(*this, touch.instruction, touch.first + kNumber);
  Trail& trail = trails[number];
  const RegisterRun& open = open_[number];
  const auto declaration = static_cast<int32_t>(pointer_of(*this, touch).declaration);
  if (trail.shape == shape && trail.count == 1 && declaration == open.declaration) {
    const int64_t step = address - open.span.offset;
    trail = {address + step, step, 2, shape, trail.has_changed};
    return;
  }
  open_trail(touch, number, address, declaration);
  // The step of the last trail is the best guess.
  trail = {address + trail.step, trail.step, 1, shape, trail.has_changed};
}

Trail& Body::extend_trail(Touch touch, int32_t declaration, int64_t first, int64_t step, int64_t count, int64_t bytes) {
  const Slot number = operand<Slot>(*this, touch.instruction, touch.first + kNumber);
  Trail& trail = trails[number];
  if (trail.shape != shape_of(bytes) || trail.next != first || trail.step != step ||
      open_[number].declaration != declaration) {
    open_trail(touch, number, first, declaration);
    trail = {first, step, 0, shape_of(bytes), trail.has_changed};
  }
  trail.next += step * count;
  trail.count += count;
  return trail;
}

bool Body::scatter_trail(Touch touch, std::span<const int32_t> addresses, int width) {
  const Slot number = operand<Slot>(*this, touch.instruction, touch.first + kNumber);
  const TilePointer& pointer = pointer_of(*this, touch);
  Scattered& own = scattered_[number];
  if (trails[number].shape != kScattered || open_[number].declaration != pointer.declaration) {
    open_trail(touch, number, 0, static_cast<int32_t>(pointer.declaration));
    trails[number].shape = kScattered;
    own.shift = std::countr_zero<unsigned>(width);
    own.granules.reset(info_of(Space::Vec).size);
    own.begin = pointer.begin;
    own.end = pointer.end;
  }
  return own.granules.add(addresses, own.shift);
}

Scatter Body::take_scatter(size_t number) {
  trails[number].shape = 0;
  return {scattered_[number].granules.words(), scattered_[number].shift};
}

bool Body::may_race(size_t number) const {
  const Scattered& own = scattered_[number];
  for (size_t other = 0; other < trail_storage_.size(); ++other) {
    const RegisterAccesses& theirs = log_[other];
    const bool is_scattered = trails[other].shape == kScattered;
    const bool overlaps = (is_scattered && own.begin < scattered_[other].end && scattered_[other].begin < own.end) ||
                          (!theirs.runs.empty() && own.begin < theirs.end && theirs.begin < own.end);
    if (!overlaps) continue;
    if ((log_[number].writes && may_overtake(*open_[number].event.site, other)) ||
        (theirs.writes && may_overtake(*open_[other].event.site, number)))
      return true;
  }
  return false;
}

bool Body::is_settled(const Span& bytes) const {
  auto is_clear = [](const uint8_t* marks, int64_t unit, int64_t begin, int64_t end) {
    return all_zero(marks + begin / unit, (end - 1) / unit - begin / unit + 1);
  };
  auto holds_for = [&](int64_t begin, int64_t end) {
    return (flagged_units == kNoUnits || is_clear(flagged_units, kBlockBytes, begin, end)) &&
           is_clear(stored, 8, begin, end);
  };
  for (int64_t run = 0, first = bytes.offset; run < bytes.count; ++run, first += bytes.stride) {
    if (!holds_for(first, first + bytes.length)) return false;
  }
  return true;
}

void Body::close_trail(size_t number) {
  Trail& trail = trails[number];
  log_[number].has_changed = trail.has_changed;
  if (trail.shape == 0) return;
  if (trail.shape == kScattered) {
    for (const Span& span : take_scatter(number).spans()) add_run(number, span);
    return;
  }
  const int64_t pitch = trail.shape >> 32;
  const Span run = strided(open_[number].span.offset, trail.shape & 0xFFFFFFFF, trail.step, trail.count);
  trail.shape = 0;
  if (pitch == 0 || run.count == 1)
    return add_run(number, pitch == 0 ? run : strided(run.offset, run.length, pitch, kBlocks));
  for (int block = 0; block < kBlocks; ++block)
    add_run(number, {run.offset + block * pitch, run.length, run.stride, run.count});
}

void Body::add_run(size_t number, const Span& span) {
  RegisterAccesses& own = log_[number];
  const RegisterRun& open = open_[number];
  own.begin = own.runs.empty() ? span.offset : std::min(own.begin, span.offset);
  own.end = own.runs.empty() ? span.end() : std::max(own.end, span.end());
  if (!own.runs.empty() && own.runs.back().barriers.any == open.barriers.any &&
      own.runs.back().declaration == open.declaration && absorb(own.runs.back().span, span)) {
    return;
  }
  if (own.writes && own.first_pending == own.runs.size()) pending_stores_.push_back(number);
  own.runs.emplace_back(open).span = span;
  ++runs_;
}

void Body::close_trails() {
  for (const size_t number : opened_) {
    close_trail(number);
    is_opened_[number] = false;
  }
  opened_.clear();
}

void Body::complete_stores() {
  for (const size_t number : pending_stores_) {
    RegisterAccesses& own = log_[number];
    for (; own.first_pending < own.runs.size(); ++own.first_pending) {
      const Span& span = own.runs[own.first_pending].span;
      std::fill(stored + span.offset / 8, stored + (span.end() + 7) / 8, 0);
    }
  }
  pending_stores_.clear();
}

void Body::pass_barrier(int orders) {
  close_trails();
  ++barriers_.any;
  if ((orders & kLoadThenStore) != 0) ++barriers_.load_store;
  if ((orders & kStoreThenStore) != 0) ++barriers_.store_store;
  if ((orders & kStoreThenLoad) != 0) complete_stores();
}

void Body::meet_flagged(const Instruction& instruction, const Span& bytes) {
  const bool was_watched = watchers > 0;
  close_trails();
  owner->audience().tell<&Observer::met_flagged_bytes>(Topic::Registers, *this, instruction, bytes, log());
  is_diverted = is_diverted || (!was_watched && watchers > 0);
}

void Body::meet_stores(Touch touch, int64_t address, int64_t bytes) {
  if (is_replay_) return;
  const Slot load = operand<Slot>(*this, touch.instruction, touch.first + kNumber);
  log_[load].met_stores = true;
  if (is_long_) return;
  // The trail of a store that is never overtaken can stay open.
  for (size_t number = 0; number < trail_storage_.size(); ++number) {
    if (log_[number].writes && may_overtake(*touch.instruction->site, number)) close_trail(number);
  }
  const RegisterRun run{Span::range(address, bytes), event_at(*this, *touch.instruction->site),
                        static_cast<int32_t>(pointer_of(*this, touch).declaration)};
  owner->audience().tell<&Observer::load_met_stores>(Topic::Registers, log(), load, run);
}

void Body::tell_observers(bool is_last) {
  // Sets of elements become runs only if those are needed.
  for (size_t number = 0; number < trail_storage_.size(); ++number) {
    if (trails[number].shape != kScattered) close_trail(number);
  }
  for (size_t number = 0; number < trail_storage_.size(); ++number) {
    if (trails[number].shape == kScattered && (!is_last || is_long_ || may_race(number))) close_trail(number);
  }
  complete_stores();
  owner->audience().tell<&Observer::registers_logged>(Topic::Registers, *owner, log(), is_last);
  const Port port(*owner);
  for (size_t number = 0; number < trail_storage_.size(); ++number) {
    RegisterAccesses& own = log_[number];
    for (auto next = own.runs.begin(); next != own.runs.end();) {
      RegisterRun whole = *next++;
      while (next != own.runs.end() && next->declaration == whole.declaration && absorb(whole.span, next->span)) ++next;
      port.tell({.event = whole.event,
                 .matrix = matrix_of(whole.span, port.ub_memory(), whole.declaration),
                 .mode = own.writes ? Mode::Write : Mode::Read,
                 .spans = {&whole.span, 1},
                 .has_changed = own.has_changed});
    }
    own.runs.clear();
    own.first_pending = 0;
    if (trails[number].shape != kScattered) continue;
    if (own.writes) std::fill(stored + scattered_[number].begin / 8, stored + ceil_div(scattered_[number].end, 8), 0);
    port.tell({.event = open_[number].event,
               .matrix = {.memory = port.ub_memory(), .declaration = open_[number].declaration},
               .mode = own.writes ? Mode::Write : Mode::Read,
               .has_changed = trails[number].has_changed},
              take_scatter(number));
  }
  runs_ = 0;
}

void Body::report_unflushed(Stream& stream, std::string_view why) {
  core->block->report(
      Code::InvalidOperation, Severity::Error, stream.writer,
      cat("the last ", std::exchange(stream.held, 0), " bytes of this unaligned store never reach UB: ", why),
      "call vf.store_unalign_post after the last store of the stream; on the device the bytes stay in "
      "the register and spoil its next store");
}

void meet_flagged(Frame& frame, const Instruction* instruction, int64_t address, int64_t bytes) {
  if (body_of(frame).flagged_units != kNoUnits)
    static_cast<Body&>(frame).meet_flagged(*instruction, Span::range(address, bytes));
}

const Instruction* divert(Frame& frame, const Instruction* instruction) {
  body_of(frame).is_diverted = false;
  frame.owner->audience().tell<&Observer::instruction_ended>(Topic::Instructions, frame, *instruction, instruction + 1);
  return frame.step(instruction + 1);
}

void tell_access(Frame& frame, Touch touch, int64_t address, int64_t shape) {
  const int64_t pitch = shape >> 32;
  const Span bytes = strided(address, shape & 0xFFFFFFFF, pitch, pitch == 0 ? 1 : kBlocks);
  frame.owner->audience().tell<&Observer::register_accessed>(Topic::Registers, frame, *touch.instruction, bytes);
}

void restart_trail(Frame& frame, Touch touch, int64_t address, int64_t shape) {
  static_cast<Body&>(frame).restart_trail(touch, address, shape);
}

void meet_stores(Frame& frame, Touch touch, int64_t address, int64_t bytes) {
  static_cast<Body&>(frame).meet_stores(touch, address, bytes);
}

}  // namespace tilepipe::vf
