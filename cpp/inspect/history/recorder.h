// Enters all that one block does in a journal. Blocks that share a journal must run on one thread.
#pragma once

#include "inspect/history/tile_links.h"
#include "inspect/history/values.h"

namespace tilepipe::inspect {

class Recorder : public Observer {
 public:
  Recorder(Block& block, Journal& journal, const Structure& structure);

  void frame_started(Frame& frame) override;
  void instruction_begins(Frame& frame, const Instruction& instruction) override;
  void instruction_ended(Frame& frame, const Instruction& instruction, const Instruction* next) override;
  void issued(const Step& step, bool is_queued) override;

  void accessed(Exec& exec, const MemoryAccess& access) override;
  void scattered(Exec& exec, const MemoryAccess& access) override;
  bool follows(const Event& /*event*/, const Matrix& /*source*/) override { return true; }
  void carried(const Event& /*event*/, const Matrix& dst, const Matrix& src, Flow flow) override {
    flow_.carries.push_back({dst, src, flow, false});
  }
  void depended(const Event& /*event*/, const Matrix& dst, const Matrix& src, Flow flow) override {
    flow_.carries.push_back({dst, src, flow, true});
  }
  void left_junk(const Event& /*event*/, const Matrix& dst) override { flow_.has_junk |= !dst.empty(); }
  void operation_ended(Exec& exec, bool completed) override;

  void registers_started(Frame& frame) override;
  void threads_synchronised(Exec& launch, const ThreadSync& sync) override;
  void thread_accessed(Exec& launch, const ThreadAccess& access) override;
  void block_ended() override;

 private:
  // What an operation on a pipe was issued with.
  struct Issue {
    std::vector<Use> uses;
    NodeId guard = kNoNode;
  };

  ValueTracker& tracker_of(Frame& frame);
  ValueTracker& tracker_of_thread(int thread);
  Issue take_issue(const Event& event);
  void note_element(Mode mode, bool replaces, int memory, int declaration, Span bytes);
  // Of a memory that the block has touched.
  std::byte* data_of(int memory, int64_t end);
  void enter_operation(Exec& exec, Issue issue);
  void enter_call(Exec& exec);
  void pass_between_lanes(const simt::Warp& warp);

  Block& block_;
  Journal& journal_;
  const Structure& structure_;
  std::vector<ValueTracker> cores_;
  // By core and place in its program order.
  std::map<std::pair<int, uint32_t>, Issue> issues_;

  // Of the running operation or instruction.
  ToldFlow flow_;
  std::vector<Patch> patches_;
  std::vector<ElementAccess> elements_;
  // Where the last of those lies, if it is a write.
  const std::byte* written_ = nullptr;

  // The running vector function, and all of its UB as it was before.
  std::optional<Call> call_;
  std::vector<std::byte> ub_before_;

  // The running SIMT launch. A thread has a tracker once it has run.
  const Exec* launch_ = nullptr;
  Issue launch_issue_;
  std::vector<ValueTracker> threads_;
  int started_threads_ = 0;
};

}  // namespace tilepipe::inspect
