// One cube or vector core: a scalar unit that issues in program order into one queue for each pipe.
//
// A step on a free pipe runs at once, and a blocked pipe holds back only itself. Cores are plain state, not threads.
#pragma once

#include <array>

#include "machine/exec.h"
#include "machine/shortcuts.h"
#include "support/ring.h"

namespace tilepipe {

// A step that waits in a queue.
struct Task : Step {
  // Counts the core's queued steps, so that the oldest can run first.
  int64_t order = 0;
  // For Work: the control register and the operands as they were at issue.
  Control control;
  CapturedValues operands;
};

class Core : public CoreState {
 public:
  void start(Block& owner, int core_index, const Routine& routine);

  // Runs until nothing can, or until another core should have a turn. Returns whether anything ran.
  bool advance();
  bool has_ended() const { return frame.resume == nullptr && backlog_ == 0; }
  // The number of queued steps.
  int backlog() const { return backlog_; }
  // Lets issue run further ahead, if that is what holds the core back.
  bool widen_backlog();

  // Issues an operation that has a `run` hook, with its operands in `source`.
  void issue(Frame& source, const Site& site);
  // Runs the step now or queues it. Work needs a `source`.
  void submit(const Step& step, Frame* source = nullptr);
  bool must_pause() const { return gives_way || backlog_ >= backlog_limit_ || !queues_[0].empty(); }

  // Runs queued steps, the oldest ready one first.
  bool drain();

  // For short paths. The event that the kernel's next step would have.
  void describe_next(const Site& site, Event& event) const {
    place(site, event);
    read_loops(frame, site, event.loops);
    event.order = last_order_ + (event.pipe == Pipe::S ? 1 : 2);
  }
  bool is_free(Pipe pipe) const { return queues_[static_cast<int>(pipe)].empty(); }
  void count_short_step() { last_order_ += 2; }
  // Throws Halt if the launch has been stopped. Pauses alone can be seconds apart when each iteration is heavy.
  void look_for_cancellation(const Event& event) {
    if (++works_ % 32 == 0) halt_if_cancelled(event);
  }
  void halt_if_cancelled(const Event& event);

  // Stops the block until it has a turn. That is for the first step of `queue`, or else for the next instruction.
  void ask_for_turn(Ring<Task>* queue);
  // Runs that operation. `turn` then says whether it has finished.
  void take_turn();

  // Whether nothing has been issued after the operation.
  bool is_latest(const Event& event) const { return event.pipe == Pipe::S || event.order == last_order_; }
  // The step that blocks the pipe, or null.
  Task* blocked_step(Pipe pipe);
  // Asks the gate of a blocked operation what it waits for.
  std::string explain_gate(Task& task);

  OwnedFrame frame;
  Turn turn;

  // Tells the observers of the backward jumps since the last call.
  void tell_of_loops();

 private:
  void enqueue(const Step& step, const Frame* source);
  bool is_ready(const Step& step, const Values& values, const int32_t* slots);
  void work(const Event& event, const Control& at_issue, const Values& values, const int32_t* slots);
  void synchronise(const Step& step);
  bool takes_turn(const Step& step, const Control& at_issue) const;
  void interpret();

  Leases leases_;
  // By pipe.
  std::array<Ring<Task>, kPipeCount> queues_;
  // The queue whose first step waits for a turn, and that step's execution once it has begun.
  Ring<Task>* turn_queue_ = nullptr;
  std::optional<Exec> in_turn_;
  int64_t queued_ = 0;
  // Event::order of the latest step. Steps take even numbers, and operations on S the odd ones between.
  uint32_t last_order_ = 0;
  // The frame's loop budget when the observers last heard of its loops.
  int32_t told_budget_ = 0;
  uint32_t works_ = 0;
  int backlog_ = 0;
  int backlog_limit_ = 0;
};

}  // namespace tilepipe
