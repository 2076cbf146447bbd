// The one interface through which a run tells what happens. Whatever judges, times or explains a run implements it.
//
// An observer belongs to one block, and hears its events on the thread that runs the block, so it needs no lock. It may
// read the machine's state and add to the block's findings. Observers hear an event in the order in which they joined.
#pragma once

#include <array>
#include <optional>

#include "events/shortcuts.h"
#include "events/step.h"
#include "events/thread_accesses.h"

namespace tilepipe {

// An observer hears only the events of its topics. A topic without any costs the machine a predictable branch.
enum class Topic : uint8_t {
  End,
  Issue,
  Work,
  Sync,
  Operations,
  Accesses,
  Inputs,
  DataFlow,
  Registers,
  Threads,
  Shortcuts,
  PlainChecks,
  Plain,
  FreeMutexes,
  Leases,
  Instructions
};

// NOLINTBEGIN(misc-unused-parameters): the names document the events
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
class Observer {
 public:
  explicit Observer(EnumSet<Topic> topics) : topics(topics) {}
  virtual ~Observer() = default;

  // End. The block has run to its end, halted or been stopped.
  virtual void block_ended() {}

  // Issue. The scalar unit gives a step to a pipe, before the step's flag, counter or mutex has taken note of it. The
  // step runs at once unless it is queued. Each pipe resumes its queued steps in order.
  virtual void issued(const Step& step, bool is_queued) {}
  virtual void resumed(const Step& step) {}
  // Work. The scalar unit has gone round loops `count` times, or has made that many accesses under a lease, since it
  // last said so.
  virtual void looped(int core, int count) {}
  virtual void counted_accesses(const Lease& lease, int count) {}

  // Sync. A step other than Work runs. Its channel, mutex or membership changes afterwards.
  virtual void synchronised(const Step& step) {}
  // All threads of a SIMT kernel's block have reached a barrier of the grid. `thread_work` has their work so far.
  virtual void reached_grid_barrier(const Exec& launch, const Event& barrier, const Meeting& meeting) {}
  // An operation with a `phase` has waited for these unit flags of L0C. With a final phase it also changes them.
  virtual void passed_unit_flags(const Event& event, std::span<const int> flags, bool is_final) {}
  // A scalar atomic has acquired what earlier ones on that element released, or has released, or both.
  virtual void used_atomic(const Event& event, const std::byte* element, bool acquires, bool releases) {}
  // `dcci`, of the whole cache or of the line with that byte. With neither, it has named no line.
  virtual void cleaned_cache(const Event& event, bool is_whole, std::optional<Pointer> line) {}

  // Operations. One has run its meaning, or has been abandoned after a fault.
  virtual void operation_ended(Exec& exec, bool completed) {}

  // Accesses. An operation is about to touch memory; one with a body tells of that afterwards. Unless an observer
  // wants Inputs, reads of global memory that the kernel never writes may be told as their hull, or left out.
  virtual void accessed(Exec& exec, const MemoryAccess& access) {}
  // In its place, for bytes that would take very many spans. This version calls accessed() with each of those.
  virtual void scattered(Exec& exec, const MemoryAccess& access);
  // The accesses told so far have been made. Other threads cannot yet overwrite what they wrote.
  virtual void accesses_ended(Exec& exec, bool completed) {}

  // DataFlow, where the record's Flow does not say it all. See the methods of Exec with these meanings.
  virtual bool follows(const Event& event, const Matrix& source) { return false; }
  virtual void carried(const Event& event, const Matrix& dst, const Matrix& src, Flow flow) {}
  virtual void depended(const Event& event, const Matrix& dst, const Matrix& src, Flow flow) {}
  virtual void left_junk(const Event& event, const Matrix& dst) {}
  virtual void gave_junk(const Exec& exec) {}
  virtual void decided(const Event& event, const Matrix& source, std::string_view what) {}

  // Registers. A vector function starts. An observer may set the frame's `flagged_units`.
  virtual void registers_started(Frame& frame) {}
  // An instruction is about to read flagged units, or, with no bytes, to make garbage itself. An observer that now
  // starts to watch the frame hears the end of this instruction.
  virtual void met_flagged_bytes(Frame& frame, const Instruction& instruction, const Span& bytes, RegisterLog log) {}
  // Only in a watched frame: one access, and an element that several lanes of a scatter give different values.
  virtual void register_accessed(Frame& frame, const Instruction& instruction, const Span& bytes) {}
  virtual void lanes_collided(Frame& frame, const Span& element) {}
  // A load reads bytes that a pending run of the log has stored.
  virtual void load_met_stores(RegisterLog log, size_t load, const RegisterRun& run) {}
  // The log is about to be told as accesses, and emptied. A long function does that more than once.
  virtual void registers_logged(Exec& call, RegisterLog log, bool is_last) {}

  // Threads, of a SIMT function. A crowd is about to access memory. An observer that starts to watch the frame at the
  // first of these two events hears of the instruction afresh, thread by thread. The second leaves out inputs.
  virtual void threads_approach(Frame& frame, const ThreadAccesses& accesses) {}
  virtual void threads_accessed(Exec& launch, const ThreadAccesses& accesses) {}
  // These two are told in a watched frame, for atomics in a function that has a fence, and for global memory that can
  // change in a function that orders cores.
  virtual void thread_accessed(Exec& launch, const ThreadAccess& access) {}
  virtual void thread_used_atomic(Exec& launch, const ThreadAtomic& atomic) {}
  virtual void threads_synchronised(Exec& launch, const ThreadSync& sync) {}

  // Shortcuts has no events. It says that the topics below are all that the observer needs of a step that takes a short
  // path. No step takes one if an observer lacks it, and wants Issue, Sync, Operations or Accesses.
  //
  // PlainChecks: whether the operation may take its short path. Plain: it does, and has not yet touched memory.
  virtual bool is_plain(const PlainOperation& operation) { return true; }
  virtual void plain_begins(const PlainOperation& operation) {}
  // FreeMutexes. A lock or an unlock of auto mutex is issued and runs, with no other hold of the mutex open.
  virtual void passed_free_mutex(int core, Pipe pipe, int id, bool locks) {}
  // Leases: whether accesses under this one may be told after they were made. They are told in order, before any other
  // event. A lease ends at the next event that is not a scalar access or a free mutex of its core's S, unless it is on
  // an input.
  virtual bool grants(const Lease& lease) { return true; }
  virtual void used_leases(std::span<const LeasedAccess> accesses) {}

  // Instructions. They are told only for a frame with `watchers`, which an observer raises for as long as it needs
  // them. `next` is null if the frame has paused or ended.
  virtual void frame_started(Frame& frame) {}
  virtual void instruction_begins(Frame& frame, const Instruction& instruction) {}
  virtual void instruction_ended(Frame& frame, const Instruction& instruction, const Instruction* next) {}

  const EnumSet<Topic> topics;
};
#pragma GCC diagnostic pop
// NOLINTEND(misc-unused-parameters)

// The observers of one block.
class Audience {
 public:
  void add(Observer& observer) {
    for (size_t topic = 0; topic < by_topic_.size(); ++topic) {
      if (observer.topics.has(static_cast<Topic>(topic))) by_topic_[topic].push_back(&observer);
    }
    constexpr EnumSet<Topic> kOfSteps{Topic::Issue, Topic::Sync, Topic::Operations, Topic::Accesses};
    if (!observer.topics.has(Topic::Shortcuts) && observer.topics - kOfSteps != observer.topics)
      allows_shortcuts_ = false;
  }
  void clear() {
    for (std::vector<Observer*>& observers : by_topic_) observers.clear();
    allows_shortcuts_ = true;
  }

  std::span<Observer* const> of(Topic topic) const { return by_topic_[static_cast<int>(topic)]; }
  bool wants(Topic topic) const { return !of(topic).empty(); }
  bool allows_shortcuts() const { return allows_shortcuts_; }
  template <auto event, class... Arguments>
  void tell(Topic topic, Arguments&&... arguments) const {
    for (Observer* observer : of(topic)) (observer->*event)(arguments...);
  }

 private:
  std::array<std::vector<Observer*>, static_cast<int>(Topic::Instructions) + 1> by_topic_;
  bool allows_shortcuts_ = true;
};

}  // namespace tilepipe
