// The threads of one SIMT launch. Each is a resumable frame of the launch's routine.
#pragma once

#include <array>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engines/simt/shared_memory.h"

namespace tilepipe::simt {

constexpr int kWarpSize = 32;
constexpr int kMaxThreads = 2048;

// The arguments of a SIMT launch. In a SIMT kernel the list of threads is empty, and the host gives them. A pass fills
// in the last two: the bytes of the narrowest element in use, and the size of the groups of threads that only a barrier
// can order with each other.
enum : uint8_t { kLaunchThreads, kLaunchMaxThreads, kLaunchArguments, kLaunchGranule, kLaunchGroupSize };

// The threads of a launch along x, y and z, and where one of them stands.
Triple extents_of(const Exec& launch);
inline Triple coordinates(const Triple& extents, int thread) {
  return {thread % extents[0], thread / extents[0] % extents[1], thread / extents[0] / extents[1]};
}
// "thread 37", or "thread (5, 2, 0)".
std::string thread_name(const Exec& launch, int thread);
Place thread_place(const Exec& launch, const Instruction& instruction, std::string role, const std::string& who);

class ThreadBlock;
struct Thread;

// The threads of a warp that reached one instruction together, by lane. The others are null.
using Lanes = std::array<Thread*, kWarpSize>;
using Collective = void (*)(const Lanes& lanes, const Instruction& instruction);

struct Thread : OwnedFrame {
  enum class State : uint8_t { Ready, InWarp, AtGroupBarrier, AtBarrier, AtGridBarrier };

  // For the handlers of a SIMT routine.
  static Thread& of(Frame& frame) { return static_cast<Thread&>(frame); }
  int lane() const { return id % kWarpSize; }
  const Instruction* wait(State until, const Instruction* instruction) {
    state = until;
    return pause(instruction + 1);
  }
  // Reports at the instruction's line, naming this thread.
  void report(const Instruction& instruction, Severity severity, Code code, std::string message,
              std::string help = {}) const;

  ThreadBlock* team = nullptr;
  int id = 0;
  State state = State::Ready;
  // What the lanes do once they have met. Null if they only meet.
  Collective collective = nullptr;
  // The lanes that it meets. In a warp's operation those that come are enough, but a group's barrier needs all.
  uint32_t group = 0;
};

// Gives a shuffle's result: the first argument of `source`, which is null for a lane that does not take part.
void take_from(const Thread& thread, const Thread* source, const Instruction& shuffle);

class ThreadBlock {
 public:
  explicit ThreadBlock(Exec& exec);
  ~ThreadBlock();

  // Runs to the end, or in a turn for one round of the threads.
  void run();
  int size() const { return extents[0] * extents[1] * extents[2]; }
  void tell(const ThreadSync& sync) const {
    exec.audience().tell<&Observer::threads_synchronised>(Topic::Threads, exec, sync);
  }
  // An access was skipped. Very many of them end the launch, as its loops may depend on what was not read.
  void count_fault() { ++faults_; }

  Exec& exec;
  const Triple extents;

  SharedMemory memory;
  // Counted for each thread here, and turned into warps when the launch ends.
  BodyCounts counts;

 private:
  // Returns whether the threads have ended.
  bool run_threads();
  // Sets the launch's `body_counts`, given that the threads have come this many instructions into the body.
  void count_work(int64_t position);
  // Returns whether any lane can go on without the barrier.
  bool run_warp(int first);
  void run_thread(int id);
  bool meet_in_warp(int first);
  void meet_group(int first, const Thread& leader);
  void refuse_overlapping_groups(int first, const Thread& leader) const;
  // Those that wait with `leader` for the same thing.
  uint32_t companions(int first, const Thread& leader) const;
  // Returns false if the threads must wait for other blocks.
  bool pass_barrier();
  bool pass_grid_barrier();
  [[noreturn]] void report_divergence() const;
  void watch_for_spinning();

  // Null before a thread starts and after it ends.
  std::vector<std::unique_ptr<Thread>> threads_;
  int started_ = 0;
  int ended_ = 0;
  int64_t back_jumps_ = 0;
  int64_t faults_ = 0;
  // The next barrier of the whole grid, and whether this block has arrived at it.
  Meeting grid_meeting_;
  bool has_arrived_ = false;

  struct Watch {
    int64_t rounds = 0, next_sample = 1;
    uint64_t state = 0;
  } watch_;
};

}  // namespace tilepipe::simt
