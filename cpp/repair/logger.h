// Fills the log of a block. Its kernel has a probe in each gap, with that gap's number.
#pragma once

#include <functional>

#include "events/observer.h"
#include "repair/log.h"
#include "support/ring.h"

namespace tilepipe {
class Block;
}

namespace tilepipe::repair {

class Logger : public Observer {
 public:
  // It must hear each event after the observer that fills the trace.
  Logger(Block& block, const timing::BlockTrace& trace, std::function<void(BlockLog)> take);

  void block_ended() override;
  void issued(const Step& step, bool is_queued) override;
  void resumed(const Step& step) override;
  void passed_unit_flags(const Event& event, std::span<const int> flags, bool is_final) override;
  void accessed(Exec& exec, const MemoryAccess& access) override;
  void operation_ended(Exec& exec, bool completed) override;
  void frame_started(Frame& frame) override;
  void instruction_begins(Frame& frame, const Instruction& instruction) override;
  void instruction_ended(Frame& frame, const Instruction& instruction, const Instruction* next) override;

 private:
  // Gives its index, or kNone if the log is full.
  int32_t add(int core, Item item);
  bool is_scalar_code(const Exec& exec) const;

  Block& block_;
  const timing::BlockTrace& trace_;
  std::function<void(BlockLog)> take_;
  BlockLog log_;
  // By lane: the items that wait in its queue.
  std::array<Ring<int32_t>, timing::kBlockLanes> queued_;
  // By core: the item that runs on a pipe, and what an operation of its scalar unit has touched so far.
  std::array<int32_t, kCoresPerBlock> running_{kNone, kNone, kNone};
  std::vector<Touch> scalar_touches_;
  // By unit flag, the item that has last changed it.
  std::map<int, int32_t> flag_holders_;
  int32_t cursor_before_ = 0;
};

}  // namespace tilepipe::repair
