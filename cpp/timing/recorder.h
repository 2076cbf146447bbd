// Writes the trace of one block as its cores run. A step is numbered when it is issued, and completed when it runs.
#pragma once

#include <memory>
#include <vector>

#include "timing/cost.h"
#include "timing/trace.h"

namespace tilepipe {
class GlobalMemory;
}

namespace tilepipe::timing {

class BlockRecorder {
 public:
  BlockRecorder(const GlobalMemory& memory, int64_t capacity) : memory_(&memory), room_(capacity) {}

  // Returns the step's number, or kNone if the trace is full.
  int32_t issue(const Step& step);
  // The scalar unit has gone round loops `count` times.
  void add_loops(int core, int64_t count);

  // For each access of the operation that is running.
  void touch(const Matrix& matrix, bool writes);
  // An access of which only the buffer is known.
  void use(int declaration, bool writes);
  void finish_work(int32_t number, const Exec& exec);
  // An operation on S, which is a step only if it accessed memory.
  void finish_scalar(const Step& step, const Exec& exec);

  // Before the step has any effect.
  void start_sync(int32_t number, const Step& step);
  void mark_orders_nothing(int32_t number) { trace_.steps[number].orders_nothing = true; }

  BlockTrace take() { return std::move(trace_); }

 private:
  // The last operation with a final phase on a range of L0C.
  struct FlagHolder {
    int64_t begin, end;
    int32_t step;
  };

  bool is_full() const { return trace_.dropped > 0; }
  void touch_global(const Matrix& matrix);
  void follow_unit_flags(int32_t number, const Op& op);
  void forget_touches();

  const GlobalMemory* memory_;
  int64_t room_;
  BlockTrace trace_;
  std::vector<FlagHolder> flag_holders_;

  // Of the operation that is running.
  Footprint footprint_;
  int16_t writes_ = kNone;
  std::array<int16_t, 2> reads_{kNone, kNone};
  int32_t first_transfer_ = kNone;
  int64_t l0c_begin_ = 0, l0c_end_ = 0;
};

class LaunchRecorder {
 public:
  LaunchRecorder(const GlobalMemory& memory, int block_dim)
      : blocks_(block_dim, BlockRecorder(memory, kMaxTraced / block_dim)) {}

  BlockRecorder& block(int index) { return blocks_[index]; }
  std::shared_ptr<const Trace> take(const Program& program, const Chip& chip, bool halted);

 private:
  std::vector<BlockRecorder> blocks_;
};

}  // namespace tilepipe::timing
