// Follows garbage through the threads of a SIMT function. They are watched from when one of them is about to load any.
#pragma once

#include <map>

#include "check/garbage/scalar_flow.h"

namespace tilepipe {

class ThreadFlow : public Observer {
 public:
  explicit ThreadFlow(BlockMarks& marks) : Observer({Topic::Threads, Topic::Instructions}), marks_(marks) {}
  void start() { launch_ = nullptr; }

  void threads_synchronised(Exec& launch, const ThreadSync& sync) override;
  void threads_approach(Frame& frame, const ThreadAccesses& accesses) override;
  void thread_accessed(Exec& launch, const ThreadAccess& access) override;
  void frame_started(Frame& frame) override;
  void instruction_begins(Frame& frame, const Instruction& instruction) override;

 private:
  // A tile that the threads have touched.
  struct Target {
    int32_t declaration;
    bool is_sound;
  };

  bool is_sound(Exec& launch, const ThreadAccesses& accesses);
  bool loads_garbage(Exec& launch, const ThreadAccesses& accesses);
  std::vector<Mark>& slots_of(int thread);
  void pass_between_lanes(const simt::Warp& warp);

  BlockMarks& marks_;
  // Null unless a launch is being watched.
  const Exec* launch_ = nullptr;
  // The marks of a thread's slots: as it starts, and by thread once it has started.
  std::vector<Mark> captured_;
  std::vector<std::vector<Mark>> threads_;
  std::vector<Target> targets_;
  // By the memory of a region: the granules that the threads have written, or have found to be sound.
  std::map<int32_t, GranuleSet> sound_;
  // The mark of the value that the running store or atomic was given.
  Mark stored_ = 0;
};

}  // namespace tilepipe
