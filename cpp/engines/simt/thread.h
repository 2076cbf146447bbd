// The threads of one SIMT launch.
//
// All threads that stand at one instruction run it together, as a crowd. Where they part, those at the earliest
// instruction go first. Control flow is structured, so they join again where their paths do.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "engines/simt/columns.h"
#include "engines/simt/shared_memory.h"
#include "simd/columns.h"

namespace tilepipe::simt {

// The arguments of a SIMT launch. In a SIMT kernel the list of threads is empty, and the host gives them. A pass fills
// in the last: the size of the groups of threads that only a barrier can order with each other.
enum : uint8_t { kLaunchThreads, kLaunchMaxThreads, kLaunchArguments, kLaunchGroupSize };

// The threads of a launch along x, y and z, and where one of them stands.
Triple extents_of(const Exec& launch);
inline Triple coordinates(const Triple& extents, int thread) {
  return {thread % extents[0], thread / extents[0] % extents[1], thread / extents[0] / extents[1]};
}
// "thread 37", or "thread (5, 2, 0)".
std::string thread_name(const Exec& launch, int thread);
Place thread_place(const Exec& launch, const Instruction& instruction, std::string role, const std::string& who);

using Collective = void (*)(const Warp& warp);

// The lanes of a warp that have met at an instruction.
struct Warp {
  // Argument `index`, and the one result, of each lane.
  const Column& operand(int index) const;
  Slot* results() const;
  // The lanes whose first argument is true.
  uint32_t ayes() const;
  // For a shuffle: gives each lane the first argument of lane `source(lane)`.
  template <class Source>
  void shuffle(Source source) const;
  // For a shuffle that has run: the lane that each has taken its result from.
  std::array<int, kWarpSize> sources() const;
  // Reports at the instruction's line, naming that lane's thread.
  void report(int lane, Severity severity, Code code, std::string message) const;

  ThreadBlock& team;
  const Instruction& instruction;
  Collective collective;
  // The thread in lane 0.
  int first;
  uint32_t lanes;
  // The lanes of their cooperative group, whether or not those have come.
  uint32_t group;
};

// What threads wait for.
struct Wait {
  enum class Until : uint8_t { Ready, NextRound, WarpMeets, GroupBarrier, Barrier, GridBarrier } until = Until::Ready;
  // What the lanes do once they have met. Null if they only meet.
  Collective collective = nullptr;
  // Whether the instruction's last argument has the lanes that a thread meets. In a warp's operation those that come
  // are enough, but a group's barrier needs all.
  bool has_group = false;
};

// The frame in which one thread at a time runs an instruction's own handler. It has only that instruction's slots.
struct Thread : OwnedFrame {
  static Thread& of(Frame& frame) { return static_cast<Thread&>(frame); }
  int lane() const { return id % kWarpSize; }
  const Instruction* wait(const Wait& wanted, const Instruction* instruction) {
    waits = wanted;
    return pause(instruction + 1);
  }
  // Reports at the instruction's line, naming this thread.
  void report(const Instruction& instruction, Severity severity, Code code, std::string message) const;

  ThreadBlock* team = nullptr;
  int id = 0;
  Wait waits;
};

class ThreadBlock {
 public:
  // Keeps the storage of earlier launches.
  void start(Exec& launch);
  // Runs to the end, or in a turn for one round of the threads.
  void run();

  Exec& exec() const { return *exec_; }
  const Plan& plan() const { return *exec_->site.body->plan; }
  int32_t position_of(const Instruction& instruction) const { return static_cast<int32_t>(&instruction - code_); }
  const Triple& extents() const { return extents_; }
  int size() const { return size_; }
  void tell(const ThreadSync& sync) const {
    exec_->audience().tell<&Observer::threads_synchronised>(Topic::Threads, *exec_, sync);
  }
  // An access was skipped. Very many of them end the launch, as its loops may depend on what was not read.
  void count_fault() { ++faults_; }
  // Adds accesses that have been made to `work`.
  void count_accesses(const Elements& elements, Mode mode);
  // Sets up the frame for that thread to run the instruction.
  Thread& enter(int thread, const Instruction& instruction);
  Event event_of(int thread, const Instruction& instruction) {
    return event_at(enter(thread, instruction), *instruction.site);
  }

  // The rest is for crowd handlers.
  const Crowd& crowd() const { return crowd_; }
  // Runs the instruction's own handler in the first thread, and gives its results to the whole crowd.
  void run_once(const Instruction& instruction);
  // The crowd's values of a slot, by position. They may lie in the given one of a few buffers.
  static constexpr int kBuffers = 6;
  const Slot* listed(int32_t slot, int buffer);
  simd::Lanes lanes_of(int32_t slot, int buffer) {
    return columns[slot].is_uniform() ? simd::Lanes{&columns[slot].first, true} : simd::Lanes{listed(slot, buffer)};
  }
  Slot* buffer(int number) { return buffers_[number].reserve<Slot>(size_); }
  // Each sets a slot in the crowd's threads. `fill` writes the values by position, and returns whether it could.
  void set_line(int32_t slot, Slot first, Slot step = 0);
  void copy(int32_t to, int32_t from);
  template <class Fill>
  bool set(int32_t slot, Fill fill);
  // The line that starts and steps so, if it wraps in no thread.
  std::optional<Column> line_of(DType dtype, int64_t first, int64_t step) const;

  Thread frame;
  Columns columns;
  SharedMemory memory;
  ThreadWork work;

 private:
  // Threads that do not run now, and go on at one instruction.
  struct Party {
    const Instruction* next;
    Wait waits;
    ThreadSet threads;

    // One that waits for others is still at the instruction before.
    const Instruction* stands_at() const { return waits.until <= Wait::Until::NextRound ? next : next - 1; }
  };

  // thread.cpp: who runs when.
  //
  // Returns whether the threads have ended.
  bool run_threads();
  // Returns whether any thread can go on without the barrier.
  bool run_round();
  void run_crowds();
  void run_alone(int thread);
  void park(const Instruction* next, const Wait& waits, const ThreadSet& threads);
  void watch_for_spinning();

  // crowd.cpp: how the running threads get through instructions.
  //
  // Runs until they wait or end, or come to others that are ready.
  void run_from(const Instruction* next);
  // Each gives how many of the crowd take the instruction's jump. Unless that is none or all, they are in `jumpers_`.
  int step(const Instruction& instruction);
  int step_singly(const Instruction& instruction);
  std::optional<int> decide(const Instruction& instruction);
  std::optional<int> enter_loop(const Instruction& instruction);
  std::optional<int> repeat_loop(const Instruction& instruction);
  int jump_if(const Slot* truths, bool wanted);
  // Whether no parked thread needs the slot's value.
  bool is_free(int32_t slot) const;

  // meetings.cpp: how waiting threads go on.
  //
  // Lets the earliest waiting lanes of each warp in that range meet. Returns whether any did.
  bool meet_in_warps(int begin, int end);
  bool meet_in_warp(int first);
  void meet(const Party& party, int first, uint32_t lanes, uint32_t group);
  uint32_t group_of(const Party& party, int thread) const;
  // Those of the party that wait for the same group.
  uint32_t members_in(const Party& party, int first, uint32_t group) const;
  void refuse_overlapping_groups(const Party& party, int leader, uint32_t members);
  // Returns false if the threads must wait for other blocks.
  bool pass_barrier();
  bool pass_grid_barrier();
  [[noreturn]] void report_divergence() const;

  Exec* exec_ = nullptr;
  const Instruction* code_ = nullptr;
  Triple extents_{};
  int size_ = 0;
  bool runs_singly_ = false;

  // In the order of their instructions. Threads that have ended are in none.
  std::vector<Party> parties_;
  // By party, those that have just met.
  std::vector<ThreadSet> released_;
  ThreadSet running_, jumpers_;
  Crowd crowd_;
  std::array<uint16_t, kMaxThreads> crowd_list_{};
  std::array<AlignedBuffer, kBuffers + 1> buffers_;
  // By thread, if they make slices.
  std::vector<TileValue> own_tiles_;

  // Backward jumps until the running threads let others run.
  int jumps_left_ = 0;
  // The sector of global memory that a thread has accessed last.
  int64_t last_sector_ = 0;
  int64_t faults_ = 0;
  // The next barrier of the whole grid, and whether this block has arrived at it.
  Meeting grid_meeting_;
  bool has_arrived_ = false;

  struct Watch {
    int64_t rounds = 0, next_sample = 1;
    uint64_t state = 0;
  } watch_;
};

template <class Fill>
bool ThreadBlock::set(int32_t slot, Fill fill) {
  const bool keeps_values = columns[slot].is_line() && !is_free(slot);
  if (crowd_.list == nullptr) return fill(columns.lanes(slot, keeps_values) + crowd_.first);
  Slot* values = buffer(kBuffers);
  if (!fill(values)) return false;
  Slot* lanes = columns.lanes(slot, keeps_values);
  for (const uint16_t thread : std::span(crowd_.list, crowd_.count)) lanes[thread] = *values++;
  return true;
}

inline const Column& Warp::operand(int index) const { return team.columns[instruction.slot[1 + index]]; }
inline Slot* Warp::results() const { return team.columns.lanes(instruction.slot[0]) + first; }

inline uint32_t Warp::ayes() const {
  uint32_t found = 0;
  for_each_bit(lanes, [&, truths = operand(0)](int lane) { found |= (truths[first + lane] != 0 ? 1U : 0U) << lane; });
  return found;
}

template <class Source>
void Warp::shuffle(Source source) const {
  Slot* taken = results();
  const Column values = operand(0);
  for_each_bit(lanes, [&](int lane) {
    Slot from = source(lane);
    if (from >= kWarpSize || (lanes >> from & 1) == 0) [[unlikely]] {
      report(lane, Severity::Note, Code::UndefinedData,
             "a shuffle reads a lane that does not take part, so the device may give any value");
      from = lane;
    }
    taken[lane] = values[first + static_cast<int>(from)];
  });
}

// Crowd handlers for many records. The first is for what gives the same in all threads, such as a wait. The second is
// for what does so if its operands are the same.
bool run_once(ThreadBlock& team, const Instruction& instruction);
bool run_once_if_uniform(ThreadBlock& team, const Instruction& instruction);

}  // namespace tilepipe::simt
