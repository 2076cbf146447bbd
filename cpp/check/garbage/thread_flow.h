// Follows garbage through the threads of a SIMT function. They are watched only if the function can reach any.
#pragma once

#include "check/garbage/scalar_flow.h"

namespace tilepipe {

class ThreadFlow : public Observer {
 public:
  explicit ThreadFlow(BlockMarks& marks) : Observer({Topic::Threads, Topic::Instructions}), marks_(marks) {}
  void start() { launch_ = nullptr; }

  void threads_synchronised(Exec& launch, const ThreadSync& sync) override;
  void thread_accessed(Exec& launch, const ThreadAccess& access) override;
  void frame_started(Frame& frame) override;
  void instruction_begins(Frame& frame, const Instruction& instruction) override;

 private:
  bool reads_garbage(Exec& launch);
  std::vector<Mark>& slots_of(int thread);
  void pass_between_lanes(const ThreadSync& meeting);

  BlockMarks& marks_;
  // Null unless a launch is being watched.
  const Exec* launch_ = nullptr;
  // The marks of a thread's slots: as it starts, and by thread once it has started.
  std::vector<Mark> captured_;
  std::vector<std::vector<Mark>> threads_;
  // The mark of the value that the running store or atomic was given.
  Mark stored_ = 0;
};

}  // namespace tilepipe
