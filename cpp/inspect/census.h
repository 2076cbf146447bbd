// Which edge cases a launch has met, and the numbers that led there. `tilepipe.explore` steers by this.
#pragma once

#include <map>
#include <mutex>
#include <unordered_map>

#include "events/observer.h"

namespace tilepipe::inspect {

struct Tally {
  // With what `value` and `bound` hold, and the cases in the order of their bits.
  enum class Kind : uint8_t {
    // The stop and the step; for a `while`, the turns and 1. Of 0, 1, 2, 3, an odd and an even number of turns.
    Loop,
    // Taken, and not taken.
    Branch,
    // The dividend and the divisor. A remainder of 0, 1, the divisor less 1, and any other.
    Division,
    // The two operands, also of `min` and `max`. The first is far below, 1 below, equal, 1 above, and far above.
    Comparison,
    // The valid and the full extent. 0, 1, full less 1, full, and any other.
    ValidRows,
    ValidColumns,
    // The slot and the depth. Each slot that was picked, and from bit 16 each that a block picked last.
    Slot,
  };
  struct Range {
    int64_t low = INT64_MAX, high = INT64_MIN;

    void add(const Range& other) { *this = {std::min(low, other.low), std::max(high, other.high)}; }
  };

  uint32_t cases = 0;
  Range value, bound;
};

class Census {
 public:
  using Key = std::pair<const Site*, Tally::Kind>;

  explicit Census(const Program& program);

  // Also those of sites that never ran, in the order of the program.
  std::vector<std::pair<Key, Tally>> tallies() const;
  // How many blocks have written to global memory.
  int busy_blocks() const { return static_cast<int>(busy_blocks_.size()); }

 private:
  friend class CensusObserver;

  const Program& program_;
  std::mutex mutex_;
  std::map<Key, Tally> tallies_;
  std::set<int> busy_blocks_;
};

class CensusObserver : public Observer {
 public:
  CensusObserver(Census& census, int block)
      : Observer({Topic::End, Topic::Accesses, Topic::Instructions}), census_(census), block_(block) {}

  void block_ended() override;
  void accessed(Exec& exec, const MemoryAccess& access) override;
  void scattered(Exec& exec, const MemoryAccess& access) override { accessed(exec, access); }
  void frame_started(Frame& frame) override;
  void instruction_ended(Frame& frame, const Instruction& instruction, const Instruction* next) override;

 private:
  void count(const Site& site, Tally::Kind kind, int which, int64_t value, int64_t bound);
  void count_while(const Frame& frame, const Instruction& instruction, const Instruction* next);

  Census& census_;
  int block_;
  bool is_busy_ = false;
  // Two for each site: a valid shape needs both.
  std::unordered_map<const Site*, std::array<Tally, 2>> tallies_;
  std::map<const Site*, int> last_slots_;
  // The turns so far of each `while` that runs.
  std::map<std::pair<const Frame*, const Site*>, int64_t> turns_;
};

}  // namespace tilepipe::inspect
