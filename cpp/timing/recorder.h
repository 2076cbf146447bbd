// Writes the trace of one block as its cores run. A step is numbered when it is issued, and completed when it runs.
#pragma once

#include <vector>

#include "check/happens_before.h"
#include "timing/cost.h"
#include "timing/trace.h"

namespace tilepipe::timing {

class Recorder : public Observer {
 public:
  explicit Recorder(Block& block)
      : Observer({Topic::Issue, Topic::Loops, Topic::Sync, Topic::Operations, Topic::Accesses, Topic::Inputs}),
        block_(block) {}
  // With the checker's clocks, which must hear each step first, it also notes the syncs that order nothing.
  void start(BlockTrace& trace, const HappensBefore* order);

  void issued(const Step& step, bool is_queued) override;
  void resumed(const Step& step) override;
  void looped(int core, int count) override;
  void synchronised(const Step& step) override;
  void reached_grid_barrier(const Exec& launch, const Event& barrier, const Meeting& meeting) override;
  void passed_unit_flags(const Event& event, std::span<const int> flags, bool is_final) override;
  void accessed(Exec& exec, const MemoryAccess& access) override;
  void operation_ended(Exec& exec, bool completed) override;

 private:
  // The last operation with a final phase on a range of L0C.
  struct FlagHolder {
    int64_t begin, end;
    int32_t step;
  };

  bool is_full() const { return trace_->dropped > 0; }
  // Takes room for one step or transfer. Returns false if the trace is full.
  bool take_room();
  // Also makes it the current step.
  void add_step(const Step& step);
  void add_meeting(const Meeting& meeting);
  void add_transfers(const MemoryAccess& access);
  void finish_work(const Exec& exec);
  void finish_scalar(const Exec& exec);
  void follow_unit_flags();

  Block& block_;
  BlockTrace* trace_ = nullptr;
  const HappensBefore* order_ = nullptr;
  int64_t room_ = 0;
  // Numbers of steps: the one that runs; those in each core's queues; each channel's sets that no wait has taken; and
  // the latest unlock of each core's mutexes.
  int32_t current_ = kNone;
  std::array<std::array<Ring<int32_t>, kPipeCount>, kCoresPerBlock> queued_;
  std::vector<Ring<int32_t>> sets_;
  std::array<std::array<int32_t, kMutexIds>, kCoresPerBlock> unlocks_{};
  std::vector<FlagHolder> flag_holders_;

  // What the running operation has touched.
  struct Running {
    Footprint footprint;
    int16_t writes = kNone;
    std::array<int16_t, 2> reads{kNone, kNone};
    int32_t first_transfer = kNone;
    // What its steps before barriers of the grid have taken.
    double cycles_spent = 0;
    int64_t l0c_begin = 0, l0c_end = 0;
    bool has_phase = false, is_final = false;
  } running_;
};

}  // namespace tilepipe::timing
