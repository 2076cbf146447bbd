// Short paths for the steps that small kernels take millions of times.
//
// Such a step costs little itself, so describing it in general and showing it to each observer would be nearly all of
// its time. A record's `decode` hook may therefore give a handler that tries a short path, and otherwise ends in
// handlers::run_operation. A step takes one only if it can give no finding, and leaves all state as it would have.
#pragma once

#include <bit>
#include <vector>

#include "events/shortcuts.h"
#include "machine/frame.h"

namespace tilepipe {

// Fills in the event and the data, and tells the observers. If it returns true, the handler must move the bytes and end
// with end_plain(). The spans must lie within their tiles and tensors.
bool begin_plain(Frame& frame, const Instruction* instruction, PlainOperation& operation);
const Instruction* end_plain(Frame& frame, const Instruction* instruction);

// The part that is `extent` of a tile in UB, whose rows are not fractal. Returns false if there is no such part.
inline bool describe_rows(const Frame& frame, const TileValue& tile, const TileType& type, Shape2 extent,
                          PlainOperation::Part& part) {
  if (tile.declaration < 0 || extent.rows <= 0 || extent.cols <= 0 || tile.first_row + extent.rows > type.shape.rows ||
      tile.first_col + extent.cols > type.shape.cols)
    return false;
  const int64_t width = bits_of(type.dtype) / 8, pitch = type.shape.cols * width;
  part.span = Span::rows(tile.address + tile.first_row * pitch + tile.first_col * width, extent.cols * width, pitch,
                         extent.rows);
  part.memory = on_chip_memory(Space::Vec, frame.core->subblock());
  part.declaration = tile.declaration;
  return true;
}

// Locks or unlocks each mutex that has a bit in `ids`, for auto mutex.
const Instruction* pass_mutexes(Frame& frame, const Instruction* instruction, Pipe pipe, uint32_t ids, bool locks);

// The leases of one core's scalar unit. Accesses under them are noted, and told when the core does anything else.
//
// Auto mutex puts a hold around each scalar access to a tile. While the core does nothing else, a mutex that S has just
// released has no news for it, and only its last release can be seen. So such holds are only noted too.
class Leases {
 public:
  // The elements of one tile or tensor, numbered row by row in `shape`. An index must be below its `room`.
  struct Elements {
    Slot handle = 0;
    std::array<int64_t, kMaxRank> shape{}, room{};
    int64_t count = 0;
    // The byte of the memory at which element 0 lies.
    int64_t origin = 0;
    // Whether an operation may give the handle another meaning.
    bool is_view = false;
  };
  struct Held : Lease {
    Elements elements;
    // Those that it covers, and the place of element 0.
    uint64_t first = 0, count = 0;
    std::byte* data = nullptr;
    // It holds until the stamp is past this one.
    int64_t last_stamp = -1;
    bool is_told = false, is_counted = false, gives_way = false;
    // The uses that have been counted, and not yet told.
    int32_t untold = 0;
    // For deciding whether a new one is worth asking for.
    int32_t misses = 0, patience = 1, uses = 0;
  };

  void start(const Routine& routine);
  // Null unless the instruction has a lease on that tile or tensor.
  Held* find(const Frame& frame, const Instruction* instruction, Slot handle) {
    Held* held = by_instruction_[instruction - code_];
    return held != nullptr && stamp_ <= held->last_stamp && held->elements.handle == handle && frame.watchers == 0
               ? held
               : nullptr;
  }
  // After an access under a lease. Gives the next instruction.
  const Instruction* note(Frame& frame, const Instruction* instruction, Held& held, int64_t element, Slot value) {
    ++held.uses;
    if (held.is_counted && held.untold++ == 0) counted_.push_back(&held);
    if (held.is_told) {
      LeasedAccess& access = noted_[noted_count_++];
      access.lease = &held;
      access.offset = held.elements.origin + element * held.width;
      access.value = value;
      read_loops(frame, *instruction->site, access.loops);
      if (noted_count_ == noted_.size()) tell(*frame.core);
    }
    if (!held.gives_way) return instruction + 1;
    frame.core->gives_way = true;
    return frame.pause(instruction + 1);
  }

  // Whether the instruction, which is about to take the long path, should then ask for a lease.
  bool is_worth_asking(const Instruction* instruction);
  // `wanted` has all but the event and the bytes. The access just made was to `element`.
  void ask(Frame& frame, const Instruction* instruction, const Lease& wanted, const Elements& elements,
           int64_t element);

  // For a lock or an unlock of S. Returns false if it must really be made.
  bool note_mutexes(const Site& site, uint32_t ids, bool locks) {
    if ((ids & ~(locks ? own_mutexes_ : held_mutexes_)) != 0 || (locks && held_mutexes_ != 0)) return false;
    held_mutexes_ ^= ids;
    if (locks) {
      lock_site_ = &site;
      return true;
    }
    released_mutexes_ |= ids;
    for (; ids != 0; ids &= ids - 1) released_at_[std::countr_zero(ids)] = noted_count_;
    return true;
  }
  // S has really locked or unlocked that mutex, which nothing else wants.
  void set_own(int id, bool is_own) { own_mutexes_ = (own_mutexes_ & ~(1U << id)) | (is_own ? 1U << id : 0); }

  void flush(CoreState& core) {
    if (noted_count_ > 0 || !counted_.empty() || (held_mutexes_ | released_mutexes_) != 0) tell(core);
  }
  // Something has happened that may make an access a finding.
  void revoke() {
    ++stamp_;
    own_mutexes_ = 0;
  }

 private:
  void tell(CoreState& core);

  const Instruction* code_ = nullptr;
  std::vector<Held*> by_instruction_;
  // The first few are in use, each by the instruction at the same place in `holders_`.
  std::deque<Held> held_;
  std::vector<size_t> holders_;
  int64_t stamp_ = 0;
  std::array<LeasedAccess, 256> noted_;
  size_t noted_count_ = 0;
  std::vector<Held*> counted_;
  // Bits by id: the mutexes that S has released last, and those whose lock or unlock is only noted.
  uint32_t own_mutexes_ = 0, held_mutexes_ = 0, released_mutexes_ = 0;
  const Site* lock_site_ = nullptr;
  // By id, how many of the noted accesses came before the last unlock.
  std::array<size_t, 32> released_at_{};
};

}  // namespace tilepipe
