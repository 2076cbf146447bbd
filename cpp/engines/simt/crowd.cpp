// How the running threads of a SIMT launch get through instructions.
#include <algorithm>
#include <cstring>
#include <utility>

#include "engines/simt/thread.h"
#include "machine/handlers.h"
#include "numerics/convert.h"
#include "simd/dispatch.h"

namespace tilepipe::simt {
namespace {

using Until = Wait::Until;

const simd::ColumnKernels& kernels() { return simd::kernels<simd::ColumnKernels>(); }

// Calls `visit` with each slot that the instruction reads or writes.
template <class Visit>
void for_each_slot(const Instruction& instruction, Visit visit) {
  if (instruction.site == nullptr) return;
  std::ranges::for_each(instruction.site->results, visit);
  std::ranges::for_each(instruction.site->slots, visit);
}

}  // namespace

void ThreadBlock::run_from(const Instruction* next) {
  // Ready threads further on wait for these to catch up.
  const Instruction* limit = nullptr;
  auto find_limit = [&] {
    const auto ready = std::ranges::find(parties_, Until::Ready, [](const Party& party) { return party.waits.until; });
    limit = ready != parties_.end() && !runs_singly_ ? ready->next : code_ + plan().steps.size();
  };
  for (find_limit(); next < limit;) {
    const Instruction& instruction = *next;
    frame.waits = {};
    work.instructions += crowd_.count;
    last_sector_ = -1;
    const int jumps = step(instruction);
    if (instruction.handler == handlers::end) return;
    if (frame.waits.until != Until::Ready) return park(next + 1, frame.waits, running_);
    const bool goes_back = instruction.jump <= 0;
    next += jumps == crowd_.count || (jumps > 0 && goes_back) ? instruction.jump : 1;
    if (jumps > 0 && jumps < crowd_.count) {
      running_.flip(jumpers_);
      if (goes_back) std::swap(running_, jumpers_);
      park(&instruction + (goes_back ? 1 : instruction.jump), {}, jumpers_);
      crowd_ = running_.crowd(crowd_list_);
      find_limit();
    }
    if (jumps == 0 || !goes_back) continue;
    if (--jumps_left_ <= 0) return park(next, {Until::NextRound}, running_);
  }
  park(next, {}, running_);
}

int ThreadBlock::step(const Instruction& instruction) {
  if (frame.watchers > 0 || runs_singly_) return step_singly(instruction);
  const Plan::Step& planned = plan().steps[position_of(instruction)];
  if (planned.handler == nullptr) {
    const std::optional<int> jumps = decide(instruction);
    return jumps ? *jumps : step_singly(instruction);
  }
  if (!planned.handler(*this, instruction)) return step_singly(instruction);
  if (frame.waits.until > Until::NextRound) return 0;
  for (const int32_t slot : planned.last_uses) {
    if (!columns[slot].is_line() && is_free(slot)) columns.set_line(slot, 0);
  }
  return 0;
}

Thread& ThreadBlock::enter(int thread, const Instruction& instruction) {
  frame.id = thread;
  frame.loop_budget = Frame::kLoopBudget;
  for_each_slot(instruction, [&](int32_t slot) { frame.slots[slot] = columns[slot][thread]; });
  return frame;
}

int ThreadBlock::step_singly(const Instruction& instruction) {
  const Audience& audience = exec_->audience();
  if (crowd_.count > 1) jumpers_ = {};
  int jumps = 0;
  for (int position = 0; position < crowd_.count; ++position) {
    const int thread = crowd_[position];
    enter(thread, instruction);
    const bool is_watched = frame.watchers > 0;
    if (is_watched) audience.tell<&Observer::instruction_begins>(Topic::Instructions, frame, instruction);
    const Instruction* next = instruction.handler(frame, &instruction);
    if (frame.watchers > 0) audience.tell<&Observer::instruction_ended>(Topic::Instructions, frame, instruction, next);
    for_each_slot(instruction, [&](int32_t slot) {
      if (frame.slots[slot] != columns[slot][thread]) columns.lanes(slot)[thread] = frame.slots[slot];
    });
    if (next == nullptr || next == &instruction + 1) continue;
    jumpers_.flip(thread);
    ++jumps;
  }
  return jumps;
}

std::optional<int> ThreadBlock::decide(const Instruction& instruction) {
  const Handler handler = instruction.handler;
  if (handler == handlers::jump || handler == handlers::jump_back) return crowd_.count;
  if (handler == handlers::end) return 0;
  if (handler == handlers::enter_for) return enter_loop(instruction);
  if (handler == handlers::repeat_for) return repeat_loop(instruction);
  if (handler != handlers::jump_unless) return std::nullopt;
  if (const Column& condition = columns[instruction.slot[0]]; condition.is_uniform())
    return condition.first == 0 ? crowd_.count : 0;
  return jump_if(listed(instruction.slot[0], 0), false);
}

int ThreadBlock::jump_if(const Slot* truths, bool wanted) {
  ThreadSet by_position;
  const int jumps = kernels().find_truths(by_position.words.data(), truths, wanted, crowd_.count);
  if (jumps == 0 || jumps == crowd_.count) return jumps;
  jumpers_ = {};
  if (crowd_.list != nullptr) {
    by_position.for_each([&](int position) { jumpers_.flip(crowd_.list[position]); });
    return jumps;
  }
  const int skipped = crowd_.first / 64, shift = crowd_.first % 64;
  for (int i = 0; i + skipped < std::ssize(jumpers_.words); ++i) {
    const uint64_t carried = i > 0 && shift > 0 ? by_position.words[i - 1] >> (64 - shift) : 0;
    jumpers_.words[i + skipped] = by_position.words[i] << shift | carried;
  }
  return jumps;
}

// A step that differs between threads, or is 0, is left to the own handlers of these two.
std::optional<int> ThreadBlock::enter_loop(const Instruction& instruction) {
  const Column &start = columns[instruction.slot[kLoopStart]], &stop = columns[instruction.slot[kLoopStop]];
  const Column& step = columns[instruction.slot[kLoopStep]];
  if (!step.is_uniform() || step.first == 0) return std::nullopt;
  const bool rises = static_cast<int64_t>(step.first) > 0;
  copy(instruction.slot[kLoopIndex], instruction.slot[kLoopStart]);
  auto enters = [&](int thread) {
    const auto from = static_cast<int64_t>(start[thread]), to = static_cast<int64_t>(stop[thread]);
    return rises ? from < to : from > to;
  };
  if (start.is_line() && stop.is_line() && enters(crowd_.first) == enters(crowd_[crowd_.count - 1]))
    return enters(crowd_.first) ? 0 : crowd_.count;
  kernels().operation(rises ? Lanewise::Lt : Lanewise::Gt, DType::Int64)(
      buffer(2), lanes_of(instruction.slot[kLoopStart], 0), lanes_of(instruction.slot[kLoopStop], 1), crowd_.count);
  return jump_if(buffer(2), false);
}

std::optional<int> ThreadBlock::repeat_loop(const Instruction& instruction) {
  const int32_t slot = instruction.slot[kLoopIndex];
  const Column &index = columns[slot], &stop = columns[instruction.slot[kLoopStop]];
  if (!columns[instruction.slot[kLoopStep]].is_uniform()) return std::nullopt;
  const auto step = static_cast<int64_t>(columns[instruction.slot[kLoopStep]].first);
  int64_t first = 0;
  if (index.is_line() && stop.is_line() && !__builtin_add_overflow(static_cast<int64_t>(index.first), step, &first)) {
    const std::optional<Column> next = line_of(DType::Int64, first, static_cast<int64_t>(index.step));
    auto repeats = [&](int thread) {
      const auto at = static_cast<int64_t>((*next)[thread]), to = static_cast<int64_t>(stop[thread]);
      return step > 0 ? at < to : at > to;
    };
    if (next && repeats(crowd_.first) == repeats(crowd_[crowd_.count - 1])) {
      if (!repeats(crowd_.first)) return 0;
      set_line(slot, next->first, next->step);
      return crowd_.count;
    }
  }
  const Slot* indices = listed(slot, 0);
  const simd::Lanes stops = lanes_of(instruction.slot[kLoopStop], 1);
  set(slot, [&](Slot* next) {
    kernels().advance(next, buffer(2), indices, stops, step, crowd_.count);
    return true;
  });
  return jump_if(buffer(2), true);
}

bool ThreadBlock::is_free(int32_t slot) const {
  const Plan::Lifetime lifetime = plan().lifetimes[slot];
  return std::ranges::none_of(parties_,
                              [&](const Party& party) { return lifetime.covers(position_of(*party.stands_at())); });
}

std::optional<Column> ThreadBlock::line_of(DType dtype, int64_t first, int64_t step) const {
  int64_t last = 0;
  if (__builtin_mul_overflow(step, size_ - 1, &last) || __builtin_add_overflow(last, first, &last)) return std::nullopt;
  auto fits = [&](int64_t value) {
    return static_cast<int64_t>(extend(value, dtype)) == value && (value >= 0 || is_signed(dtype));
  };
  if (!fits(first) || !fits(last)) return std::nullopt;
  return Column{nullptr, static_cast<Slot>(first), static_cast<Slot>(step)};
}

const Slot* ThreadBlock::listed(int32_t slot, int buffer) {
  const Column column = columns[slot];
  if (crowd_.list == nullptr && !column.is_line()) return column.lanes + crowd_.first;
  Slot* values = this->buffer(buffer);
  if (crowd_.list == nullptr || column.is_uniform()) {
    kernels().line(values, column[crowd_.first], column.step, crowd_.count);
  } else {
    std::ranges::transform(std::span(crowd_.list, crowd_.count), values, [&](int thread) { return column[thread]; });
  }
  return values;
}

void ThreadBlock::set_line(int32_t slot, Slot first, Slot step) {
  if (is_free(slot)) return columns.set_line(slot, first, step);
  if (const Column& old = columns[slot]; old.is_line() && old.first == first && old.step == step) return;
  Slot* lanes = columns.lanes(slot);
  if (crowd_.list == nullptr)
    return kernels().line(lanes + crowd_.first, first + step * crowd_.first, step, crowd_.count);
  for (const uint16_t thread : std::span(crowd_.list, crowd_.count)) lanes[thread] = first + step * thread;
}

void ThreadBlock::copy(int32_t to, int32_t from) {
  const Column source = columns[from];
  if (source.is_line()) return set_line(to, source.first, source.step);
  Slot* lanes = columns.lanes(to, columns[to].is_line() && !is_free(to));
  if (crowd_.list == nullptr) {
    std::memmove(lanes + crowd_.first, source.lanes + crowd_.first, crowd_.count * sizeof(Slot));
  } else {
    for (const uint16_t thread : std::span(crowd_.list, crowd_.count)) lanes[thread] = source.lanes[thread];
  }
}

void ThreadBlock::run_once(const Instruction& instruction) {
  instruction.handler(enter(crowd_.first, instruction), &instruction);
  if (frame.waits.until != Until::Ready) return;
  for (const int32_t slot : instruction.site->results) set_line(slot, frame.slots[slot]);
}

bool run_once(ThreadBlock& team, const Instruction& instruction) {
  team.run_once(instruction);
  return true;
}

bool run_once_if_uniform(ThreadBlock& team, const Instruction& instruction) {
  const Site& site = *instruction.site;
  auto is_uniform = [&](int32_t slot) { return team.columns[slot].is_uniform(); };
  return std::ranges::all_of(std::span(site.slots).first(site.first_leaf.back()), is_uniform) &&
         run_once(team, instruction);
}

}  // namespace tilepipe::simt
