#include "engines/vf/sweep.h"

#include <algorithm>
#include <cstring>

#include "engines/vf/body.h"
#include "machine/handlers.h"

namespace tilepipe::vf {
namespace {

// Fewer iterations do not pay for the checks.
constexpr int kFewestIterations = 3;

bool is_full(const Mask& mask, int width) {
  if (width == 4) return is_full<4>(mask);
  if (width == 2) return is_full<2>(mask);
  return width == 1 ? is_full<1>(mask) : is_full<8>(mask);
}

// Some iterations of one loop.
class Pass {
 public:
  Pass(Body& body, const Sweep& sweep, int32_t index_slot, int64_t step, int count)
      : body_(body),
        sweep_(sweep),
        slots_(body.slots),
        index_slot_(index_slot),
        first_(slots_[index_slot]),
        step_(step),
        count_(count) {}

  // Gives how many it has run, from the loop's index on. If that is none, nothing has changed.
  int run() {
    for (int i = 0; i < count_; ++i) slots_[sweep_.indices + i] = first_ + step_ * i;
    for (const Sweep::Variable& variable : sweep_.variables) {
      if (variable.is_carried) std::copy_n(slots_ + variable.slot, variable.slots, at(variable.column, -1));
    }
    const std::span<const Sweep::Step> steps = sweep_.steps;
    if (sweep_.prelude > 0 && !run_prelude(steps.first(sweep_.prelude))) return 0;
    for (const auto& [mask, width] : sweep_.masks) {
      for (int i = 0; i < (mask.step == 0 ? 1 : count_); ++i) {
        if (!is_full(*reinterpret_cast<const Mask*>(at(mask, i)), width)) count_ = i;
      }
    }
    if (count_ < kFewestIterations || !find_places() || !are_independent() || !is_unremarkable()) return 0;

    keep_old_bytes();
    for (size_t next = sweep_.prelude; next < steps.size(); next += std::max(steps[next].chain, 1)) {
      if (steps[next].chain == 0) run_step(steps[next], 0, count_);
      for (int i = 0; steps[next].chain > 0 && i < count_; ++i) {
        for (const Sweep::Step& step : steps.subspan(next, steps[next].chain)) run_step(step, i, 1);
      }
    }
    slots_[index_slot_] = first_;
    if (body_.trails != nullptr) log_accesses();
    for (const Sweep::Variable& variable : sweep_.variables)
      std::copy_n(at(variable.column, count_ - 1), variable.slots, slots_ + variable.slot);
    for (const Instruction* move : sweep_.moves)
      operand<TilePointer>(body_, move, kPointer).address += count_ * distance_of(move);
    return count_;
  }

 private:
  // The addresses of one access.
  struct Walk {
    int64_t first, step;
    Span bytes;
    const std::byte* old_bytes;
  };

  Slot* at(const Sweep::Place& place, int iteration) const {
    return slots_ + place.slot + ptrdiff_t{place.step} * iteration;
  }
  int64_t distance_of(const Instruction* move) const {
    return advanced(0, slots_[move->slot[kIndex]], static_cast<int64_t>(slots_[move->slot[kScale]]));
  }

  void run_step(const Sweep::Step& step, int first, int count) {
    if (step.form.kernel != nullptr) {
      std::array<Strided, 4> operands;
      Strided* next = operands.data();
      for (const Sweep::Place& place : step.places) {
        if (place.access >= 0) {
          const Walk& walk = walks_[place.access];
          *next++ = {body_.ub + walk.first + walk.step * first, walk.step};
        } else {
          *next++ = {reinterpret_cast<uint8_t*>(at(place, first)), place.step * int64_t{sizeof(Slot)}};
        }
      }
      return step.form.kernel(operands.data(), count, body_, *step.instruction->site->op);
    }
    Instruction moved = *step.instruction;
    for (int i = first; i < first + count; ++i) {
      for (size_t slot = 0; slot < step.places.size(); ++slot)
        moved.slot[slot] = step.places[slot].slot + step.places[slot].step * i;
      // For the place of a finding.
      slots_[index_slot_] = first_ + step_ * i;
      moved.handler(body_, &moved);
    }
  }

  bool run_prelude(std::span<const Sweep::Step> steps) {
    for (int i = 0; i < count_; ++i) {
      for (const Sweep::Step& step : steps) {
        // Its iterations may yet be run again, so it must not warn.
        if (step.form.stops_at_negative && static_cast<int64_t>(*at(step.places[1], i)) < 0) count_ = i;
        if (i < count_) run_step(step, i, 1);
      }
    }
    slots_[index_slot_] = first_;
    return count_ >= kFewestIterations;
  }

  // Returns whether each access steps evenly, and is aligned and within its tile.
  bool find_places() {
    constexpr int64_t kFar = 1 << 24;
    for (size_t number = 0; number < sweep_.accesses.size(); ++number) {
      const Sweep::Access& access = sweep_.accesses[number];
      const auto scale = static_cast<int64_t>(slots_[access.instruction->slot[access.first_slot + kScale]]);
      auto pointer_in = [&](int i) { return reinterpret_cast<const TilePointer*>(at(access.pointer, i)); };
      auto address_in = [&](int i) { return advanced(pointer_in(i)->address, *at(access.index, i), scale); };
      auto is_near = [](int64_t bytes) { return bytes > -kFar && bytes < kFar; };
      const TilePointer& tile = *pointer_in(0);
      int64_t first = address_in(0), second = address_in(1);
      if (!is_near(first) || !is_near(second)) return false;
      int64_t step = second - first;
      const bool is_even = access.pointer.step == 0 && (access.index.step == 0 || access.index.slot == sweep_.indices);
      for (int i = 1; !is_even && i < count_; ++i) {
        if (address_in(i) != first + step * i || pointer_in(i)->declaration != tile.declaration) return false;
      }
      for (const Instruction* move : access.moves) {
        if (!is_near(distance_of(move))) return false;
        step += distance_of(move);
        if (move < access.instruction) first += distance_of(move);
      }
      const int64_t lowest = std::min(first, first + step * (count_ - 1)), distance = std::abs(step);
      const Span bytes = distance <= access.bytes ? Span::range(lowest, distance * (count_ - 1) + access.bytes)
                                                  : Span{lowest, access.bytes, distance, count_};
      const int64_t alignment = std::min(access.bytes, kBlockBytes);
      if (((first | step) & (alignment - 1)) != 0 || bytes.offset < tile.begin || bytes.end() > tile.end ||
          (access.writes && distance < access.bytes))
        return false;
      walks_[number] = {first, step, bytes, nullptr};
    }
    return true;
  }

  // A store may share bytes only with a load of its own iteration that is done with them.
  bool are_independent() const {
    const std::vector<Sweep::Access>& accesses = sweep_.accesses;
    for (size_t store = 0; store < accesses.size(); ++store) {
      for (size_t other = 0; accesses[store].writes && other < accesses.size(); ++other) {
        if (other == store || !overlap(walks_[store].bytes, walks_[other].bytes)) continue;
        const Sweep::Access &load = accesses[other], &own = accesses[store];
        if (load.writes || other > store || load.end > own.begin || walks_[other].first != walks_[store].first ||
            walks_[other].step != walks_[store].step || load.bytes > std::abs(walks_[store].step) ||
            (load.end == own.begin && load.bytes != own.bytes))
          return false;
      }
    }
    return true;
  }

  // Whether no load would have anything to tell the observers.
  bool is_unremarkable() const {
    for (size_t number = 0; body_.trails != nullptr && number < sweep_.accesses.size(); ++number) {
      if (!sweep_.accesses[number].writes && !body_.is_settled(walks_[number].bytes)) return false;
    }
    return true;
  }

  static Touch touch_of(const Sweep::Access& access) { return {access.instruction, access.first_slot, access.writes}; }

  // Of the stores that have changed nothing so far.
  void keep_old_bytes() {
    thread_local AlignedBuffer buffer;
    for (size_t number = 0; body_.trails != nullptr && number < sweep_.accesses.size(); ++number) {
      const Sweep::Access& access = sweep_.accesses[number];
      if (!access.writes || !access.has_kernel || trail_of(body_, touch_of(access)).has_changed) continue;
      constexpr int64_t kRoom = int64_t{Sweep::kMaxIterations} * kRegisterBytes;
      std::byte* kept = buffer.reserve(Sweep::kMaxAccesses * kRoom) + number * kRoom;
      walks_[number].old_bytes = kept;
      const Span& bytes = walks_[number].bytes;
      for (int64_t run = 0; run < bytes.count; ++run)
        std::memcpy(kept + run * bytes.length, body_.ub + bytes.offset + run * bytes.stride, bytes.length);
    }
  }

  void log_accesses() {
    for (size_t number = 0; number < sweep_.accesses.size(); ++number) {
      const Sweep::Access& access = sweep_.accesses[number];
      if (!access.has_kernel) continue;
      const auto& [first, step, bytes, old_bytes] = walks_[number];
      const auto declaration = reinterpret_cast<const TilePointer*>(at(access.pointer, 0))->declaration;
      Trail& trail =
          body_.extend_trail(touch_of(access), static_cast<int32_t>(declaration), first, step, count_, access.bytes);
      for (int64_t run = 0; access.writes && run < bytes.count; ++run) {
        const int64_t address = bytes.offset + run * bytes.stride;
        std::memset(body_.stored + address / 8, 0xFF, bytes.length / 8);
        trail.has_changed =
            trail.has_changed || std::memcmp(body_.ub + address, old_bytes + run * bytes.length, bytes.length) != 0;
      }
    }
  }

  Body& body_;
  const Sweep& sweep_;
  Slot* const slots_;
  const int32_t index_slot_;
  const Slot first_, step_;
  int count_;
  // Left as it is until it is filled in.
  union {
    std::array<Walk, Sweep::kMaxAccesses> walks_;
  };
};

}  // namespace

const Instruction* enter_sweep(Frame& frame, const Instruction* instruction) {
  const Instruction* next = handlers::enter_for(frame, instruction);
  Body& body = static_cast<Body&>(frame);
  const Routine& routine = *frame.owner->site.body;
  const Sweep& sweep = *routine.sweeps[instruction - routine.code.data()];
  const auto step = static_cast<int64_t>(frame.slots[instruction->slot[kLoopStep]]);
  if (next != instruction + 1 || step < 0 || !body.may_take_shortcuts() ||
      (sweep.may_saturate_floats && body.saturates_floats) || (sweep.may_saturate_integers && body.saturates_integers))
    return next;
  Slot& index = frame.slots[instruction->slot[kLoopIndex]];
  Slot left = (frame.slots[instruction->slot[kLoopStop]] - index - 1) / step + 1;
  for (int passes = 1; left >= kFewestIterations; ++passes) {
    const auto wanted = static_cast<int>(std::min<Slot>(left, sweep.iterations));
    const int done = Pass(body, sweep, instruction->slot[kLoopIndex], step, wanted).run();
    if (left -= done; left == 0) return instruction + instruction->jump;
    index += done * step;
    if (done < wanted) break;
    if (passes % Frame::kLoopBudget == 0) frame.owner->check_cancelled();
  }
  return next;
}

}  // namespace tilepipe::vf
