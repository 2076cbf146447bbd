// Writes the trace of one block as its cores run. A step is numbered when it is issued, and completed when it runs.
//
// The trace is the same whether or not steps take short paths.
#pragma once

#include <unordered_map>
#include <vector>

#include "events/observer.h"
#include "support/ring.h"
#include "timing/cost.h"
#include "timing/trace.h"

namespace tilepipe {
class Block;
}

namespace tilepipe::timing {

class Recorder : public Observer {
 public:
  explicit Recorder(Block& block)
      : Observer({Topic::End, Topic::Issue, Topic::Work, Topic::Sync, Topic::Operations, Topic::Accesses, Topic::Inputs,
                  Topic::Shortcuts, Topic::Plain, Topic::FreeMutexes, Topic::Leases}),
        block_(block) {}
  void start(Trace& launch);

  void block_ended() override;
  void issued(const Step& step, bool is_queued) override;
  void resumed(const Step& step) override;
  void looped(int core, int count) override;
  void counted_accesses(const Lease& lease, int count) override;
  void synchronised(const Step& step) override;
  void reached_grid_barrier(const Exec& launch, const Event& barrier, const Meeting& meeting) override;
  void passed_unit_flags(const Event& event, std::span<const int> flags, bool is_final) override;
  void accessed(Exec& exec, const MemoryAccess& access) override;
  void scattered(Exec& exec, const MemoryAccess& access) override;
  void operation_ended(Exec& exec, bool completed) override;
  void plain_begins(const PlainOperation& operation) override;
  void passed_free_mutex(int core, Pipe pipe, int id, bool locks) override;
  bool grants(const Lease& lease) override;

 private:
  struct PipeState {
    // Its steps that wait in the queue, with kNone for those of auto mutex.
    Ring<int32_t> queued;
    // What auto mutex has made its next operation wait for.
    std::vector<Edge> locks;
    int32_t last_work = kNone;
  };
  struct CoreState {
    std::array<PipeState, kPipeCount> pipes;
    // By mutex: the unlock, or the operation under auto mutex, that has released it last.
    std::array<int32_t, kMutexIds> holders;
    // The scalar accesses since the core last issued anything. Each of these steps stands for all those of its line.
    std::vector<int32_t> scalar_steps;
    // Backward jumps since its last step.
    int64_t jumps = 0;
  };
  // The last operation with a final phase on a range of L0C.
  struct FlagHolder {
    int64_t begin, end;
    int32_t step;
  };

  bool is_full() const { return trace_->dropped > 0; }
  // Takes room for one step or transfer. Returns false if the trace is full.
  bool take_room();
  // Also makes it the current step.
  void add_step(const Event& event, Step::Action action);
  // The current step runs, and its edges follow.
  TracedStep& run_step();
  void add_edge(const Edge& edge);
  void add_meeting(const Meeting& meeting);
  void add_use(const Span& bytes, int memory, int declaration, bool writes);
  void add_transfer(int memory, const Span& span, bool writes);
  void pass_automatic_mutex(int core, Pipe pipe, int id, bool locks);
  // Gives the current step what the running operation has touched.
  TracedStep& finish_work();
  void finish_operation(const Exec& exec);
  void finish_scalar(const Event& event, int accesses);
  void use_scratch(const Exec& exec);
  void follow_unit_flags();

  Block& block_;
  Trace* launch_ = nullptr;
  BlockTrace* trace_ = nullptr;
  int64_t room_ = 0;
  // The step that runs.
  int32_t current_ = kNone;
  std::array<CoreState, kCoresPerBlock> cores_;
  // By channel, the sets that no wait has taken.
  std::vector<Ring<int32_t>> sets_;
  std::vector<FlagHolder> flag_holders_;
  std::unordered_map<uint64_t, const FunctionTime*> function_times_;
  // The latest time of some operations that took a short path.
  struct PlainTime {
    const Site* site = nullptr;
    int64_t rows = 0, bytes = 0;
    float cycles = 0;
  };
  std::array<PlainTime, 16> plain_times_;
  // Blocks are mostly alike, so each starts with room for as much as the last one had.
  struct Sizes {
    size_t steps = 0, edges = 0, uses = 0, transfers = 0;
  } last_sizes_;

  // What the running operation has touched.
  struct Running {
    int32_t first_use = 0, first_transfer = kNone;
    int64_t l0c_begin = 0, l0c_end = 0;
    uint8_t l1_halves = 0;
    bool has_phase = false, is_final = false, is_atomic = false, meets_others = false;
  } running_;
  Footprint footprint_;
  // What the threads did before the last barrier of the grid.
  ThreadWork earlier_work_;
};

}  // namespace tilepipe::timing
