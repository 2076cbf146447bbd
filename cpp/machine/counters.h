// The rules of cross-core counters: what a wait guarantees, when a counter overflows, and which uses of an id clash.
#pragma once

#include <array>

#include "machine/sync_unit.h"

namespace tilepipe {

class Core;

// Whether the kernel's text raises the counter from more than one pipe of `core`.
bool is_raised_by_several_pipes(const Program& program, int core, CrossCoreMode mode, int id);

// After a set has joined the counter's signals.
void check_raise(Block& block, Channel& counter);
// Before `wait` takes the counter's first signal. Leaves in that signal only what any choice of sets guarantees.
void check_take(Core& core, Channel& counter, const Event& wait);
void report_overflow(Block& block, const Channel& counter, const Event& set, Severity severity);

// INTER_BLOCK, INTER_SUBBLOCK and the hard sync_all share one bank of ids. It is followed in program order.
class EventIds {
 public:
  void reset();
  void use(Block& block, const Event& event, CrossCoreMode mode, int id, bool sets);
  void pass_barrier(Block& block, const Event& barrier, CoreSet kinds);
  void report_leftovers(Block& block);

 private:
  struct Id {
    CrossCoreMode mode = CrossCoreMode::InterBlock;
    // Sets less waits.
    int64_t balance = 0;
    Event last;
  };

  bool is_used_ = false;
  std::array<std::array<Id, kCrossCoreIds>, kCoresPerBlock> ids_;
  // Of the mixed barrier, by core.
  std::array<int64_t, kCoresPerBlock> barriers_{};
};

}  // namespace tilepipe
