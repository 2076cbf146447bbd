#include "machine/shortcuts.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "machine/block.h"
#include "machine/handlers.h"
#include "machine/launch_state.h"

namespace tilepipe {
namespace {

Core& core_of(const Frame& frame) { return static_cast<Core&>(*frame.core); }

// Returns false if the bytes leave their memory.
bool reach(Block& block, PlainOperation::Part& part) {
  if (part.span.offset < 0) return false;
  if (part.is_global()) {
    const Argument& argument = block.launch->arguments[part.memory - kOnChipMemories];
    part.data = argument.data;
    return part.span.end() <= argument.bytes;
  }
  if (part.span.end() > info_of(Space::Vec).size) return false;
  part.data = block.memories[part.memory].prepare(Space::Vec, part.span.end());
  return true;
}

Event event_of(const Core& core, const Site& site, Pipe pipe) {
  Event event;
  core.describe_next(site, event);
  event.pipe = pipe;
  return event;
}

[[gnu::always_inline]] inline void pass_free_mutex(Core& core, Mutex& mutex, const Site& site, Pipe pipe, int id,
                                                   bool locks) {
  if (locks) {
    Mutex::Hold& hold = mutex.holds.emplace_back();
    core.describe_next(site, hold.lock);
    hold.lock.pipe = pipe;
    hold.ticket = mutex.tickets++;
    hold.waits = true;
    mutex.id = id;
  } else {
    mutex.holds.clear();
    ++mutex.released;
  }
  core.count_short_step();
  // What S learns from a mutex only orders more.
  if (pipe == Pipe::S && core.backlog() == 0) {
    core.leases->set_own(id, !locks);
  } else {
    core.leases->revoke();
  }
  core.block->audience.tell<&Observer::passed_free_mutex>(Topic::FreeMutexes, core.index, pipe, id, locks);
}

}  // namespace

bool begin_plain(Frame& frame, const Instruction* instruction, PlainOperation& operation) {
  Core& core = core_of(frame);
  Block& block = *core.block;
  const Site& site = *instruction->site;
  if (frame.watchers > 0 || !block.audience.allows_shortcuts() || !core.is_free(site.op->pipe)) return false;
  bool is_global = operation.target.is_global();
  for (int i = 0; i < operation.source_count; ++i) {
    if (!reach(block, operation.sources[i])) return false;
    is_global = is_global || operation.sources[i].is_global();
  }
  if (!reach(block, operation.target)) return false;
  core.leases->flush(core);
  core.describe_next(site, operation.event);
  for (Observer* observer : block.audience.of(Topic::PlainChecks)) {
    if (!observer->is_plain(operation)) return false;
  }
  if (block.audience.wants(Topic::Work)) core.tell_of_loops();
  core.count_short_step();
  core.leases->revoke();
  core.look_for_cancellation(operation.event);
  if (is_global && block.alternates(core)) core.gives_way = true;
  if (operation.target.is_global()) block.launch->note_unheld_write();
  block.audience.tell<&Observer::plain_begins>(Topic::Plain, operation);
  return true;
}

const Instruction* end_plain(Frame& frame, const Instruction* instruction) {
  Core& core = core_of(frame);
  if (core.backlog() > 0) core.drain();
  return core.must_pause() ? frame.pause(instruction + 1) : instruction + 1;
}

const Instruction* pass_mutexes(Frame& frame, const Instruction* instruction, Pipe pipe, uint32_t ids, bool locks) {
  Core& core = core_of(frame);
  Block& block = *core.block;
  if (frame.watchers > 0 || !block.audience.allows_shortcuts()) return handlers::run_operation(frame, instruction);
  core.leases->flush(core);
  for (; ids != 0; ids &= ids - 1) {
    const int id = std::countr_zero(ids);
    Mutex& mutex = block.sync.mutex(core.index, id);
    // No other hold is open, and all earlier ones have been released.
    const size_t own = locks ? 0 : 1;
    if (!core.is_free(pipe) || mutex.holds.size() != own ||
        mutex.released + static_cast<int64_t>(own) != mutex.tickets ||
        (!locks && (mutex.holds[0].lock.pipe != pipe || !mutex.holds[0].waits))) {
      const Event event = event_of(core, *instruction->site, pipe);
      locks ? block.sync.lock(event, id) : block.sync.unlock(event, id);
      continue;
    }
    pass_free_mutex(core, mutex, *instruction->site, pipe, id, locks);
    if (core.backlog() > 0) core.drain();
  }
  return core.must_pause() ? frame.pause(instruction + 1) : instruction + 1;
}

void Leases::start(const Routine& routine) {
  for (const size_t holder : holders_) by_instruction_[holder] = nullptr;
  holders_.clear();
  code_ = routine.code.data();
  by_instruction_.resize(std::max(by_instruction_.size(), routine.code.size()));
  noted_count_ = 0;
  counted_.clear();
  own_mutexes_ = held_mutexes_ = released_mutexes_ = 0;
}

bool Leases::is_worth_asking(const Instruction* instruction) {
  Held*& held = by_instruction_[instruction - code_];
  if (held == nullptr) {
    if (holders_.size() == held_.size()) held_.emplace_back();
    held = &held_[holders_.size()];
    held->last_stamp = -1;
    held->misses = held->uses = held->untold = 0;
    held->patience = 1;
    holders_.push_back(instruction - code_);
  }
  return ++held->misses > held->patience;
}

void Leases::ask(Frame& frame, const Instruction* instruction, const Lease& wanted, const Elements& elements,
                 int64_t element) {
  constexpr int32_t kUsesThatPay = 4, kMaxPatience = 1024;
  Block& block = *frame.core->block;
  Held& held = *by_instruction_[instruction - code_];
  held.patience = held.uses >= kUsesThatPay ? 0 : std::min(2 * held.patience + 1, kMaxPatience);
  held.misses = held.uses = 0;
  held.last_stamp = -1;
  if (frame.watchers > 0 || !block.audience.allows_shortcuts()) return;

  const bool is_global = wanted.memory >= kOnChipMemories;
  const int argument = wanted.memory - kOnChipMemories;
  const int64_t size = is_global ? block.launch->arguments[argument].bytes : info_of(Space::Vec).size;
  if (elements.origin < 0) return;
  const int64_t count = std::min(elements.count, (size - elements.origin) / wanted.width);
  if (element >= count) return;
  static_cast<Lease&>(held) = wanted;
  core_of(frame).describe_next(*instruction->site, held.event);
  // All of it, or else less and less from the element on.
  for (const int64_t bytes : {int64_t{0}, int64_t{16384}, int64_t{1024}, int64_t{64}}) {
    const int64_t first = bytes == 0 ? 0 : element;
    const int64_t covered = bytes == 0 ? count : std::min(count - first, bytes / wanted.width);
    held.bytes = Span::range(elements.origin + first * wanted.width, covered * wanted.width);
    auto grants = [&](Observer* observer) { return observer->grants(held); };
    if (!std::ranges::all_of(block.audience.of(Topic::Leases), grants)) continue;
    held.elements = elements;
    held.first = first;
    held.count = covered;
    held.data = elements.origin + (is_global ? block.launch->arguments[argument].data
                                             : block.memories[wanted.memory].prepare(Space::Vec, held.bytes.end()));
    held.is_told = block.audience.wants(Topic::Leases) && (!is_global || block.launch->memory.may_change(argument));
    held.is_counted = block.audience.wants(Topic::Work);
    held.gives_way = is_global && block.alternates(*frame.core);
    held.last_stamp = held.is_told || elements.is_view ? stamp_ : INT64_MAX;
    if (is_global && wanted.mode == Mode::Write) block.launch->note_unheld_write();
    return;
  }
}

void Leases::tell(CoreState& state) {
  auto& core = static_cast<Core&>(state);
  for (Held* held : counted_)
    core.block->audience.tell<&Observer::counted_accesses>(Topic::Work, *held, std::exchange(held->untold, 0));
  counted_.clear();
  size_t told = 0;
  auto tell_until = [&](size_t end) {
    const std::span<const LeasedAccess> accesses(noted_.data() + told, end - told);
    told = end;
    if (!accesses.empty()) core.block->audience.tell<&Observer::used_leases>(Topic::Leases, accesses);
  };
  const size_t count = std::exchange(noted_count_, 0);
  auto pass = [&](int id, bool locks) {
    pass_free_mutex(core, core.block->sync.mutex(core.index, id), *lock_site_, Pipe::S, id, locks);
  };
  while (released_mutexes_ != 0) {
    int first = std::countr_zero(released_mutexes_);
    for (uint32_t rest = released_mutexes_; rest != 0; rest &= rest - 1) {
      if (released_at_[std::countr_zero(rest)] < released_at_[first]) first = std::countr_zero(rest);
    }
    released_mutexes_ &= ~(1U << first);
    tell_until(released_at_[first]);
    pass(first, true);
    pass(first, false);
  }
  for (; held_mutexes_ != 0; held_mutexes_ &= held_mutexes_ - 1) pass(std::countr_zero(held_mutexes_), true);
  tell_until(count);
}

}  // namespace tilepipe
