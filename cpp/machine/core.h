// One cube or vector core: a scalar unit that issues in program order into one queue for each pipe.
//
// A step on a free pipe runs at once, and a blocked pipe holds back only itself. Cores are plain state, not threads.
#pragma once

#include <array>
#include <cstdint>

#include "machine/spin.h"
#include "machine/step.h"

namespace tilepipe {

class Block;
namespace timing {
class BlockRecorder;
}

// Ends the block. The finding has been reported.
struct Halt {};

struct VectorMask {
  uint64_t high = ~uint64_t{0}, low = ~uint64_t{0};
  // Whether `low` is a number of elements.
  bool counts = false;
  // The operation that last took it away from the default.
  Event changed_by;

  bool has_all_bits() const { return (high & low) == ~uint64_t{0}; }
};

class Core {
 public:
  void start(Block& owner, int core_index, const Routine& routine);

  // Runs until nothing can, or until another core should have a turn. Returns whether anything ran.
  bool advance();
  bool has_ended() const { return frame.resume == nullptr && backlog_ == 0; }
  // Lets issue run further ahead, if that is what holds the core back.
  bool widen_backlog();
  int backlog() const { return backlog_; }

  // For the handler of operations that have a `run` hook.
  void issue(Frame& source, const Site& site);
  bool must_pause() const { return gives_way_ || backlog_ >= backlog_limit_ || !pipes_[0].queue.empty(); }
  // For synchronisation. Runs the step now or queues it.
  void submit(const Step& step) { submit(step, nullptr); }
  void give_way() { gives_way_ = true; }

  // What has finished when the pipe's next step starts.
  Clock& known(Pipe pipe) { return pipes_[static_cast<int>(pipe)].known; }
  // What has finished once all that the pipe has started has.
  Clock finished(Pipe pipe) const;
  // Whether nothing has been issued after the operation.
  bool is_latest(const Event& event) const { return event.pipe == Pipe::S || event.order == last_order_; }
  // Gives the pipe's current step a tick, so that clocks tell what follows it.
  Tick count_step(const Event& event);
  // The step that blocks the pipe, or null.
  Task* blocked_step(Pipe pipe);
  // Asks the gate of a blocked operation what it waits for.
  std::string explain_gate(Task& task);

  CoreKind kind() const { return kind_of_core(index); }
  // 0 or 1 for a vector core, and 0 for a cube core.
  int subblock() const { return index == vector_core(1) ? 1 : 0; }

  Block* block = nullptr;
  int index = 0;
  OwnedFrame frame;
  // Changed on V, so that it is in program order for the operations that use it.
  VectorMask mask;
  // The AR register: the bytes of squeezed lanes that have been stored, and those of the last squeeze if they have not.
  struct Squeezed {
    int64_t stored = 0, waiting = 0;
  } squeezed;
  Control control;
  // The operation in which it learnt that the launch was cancelled, if any.
  Event stopped_at;
  // What `get_cycle` last gave, and the delays since.
  int64_t cycle_counter = 0;
  // What it is issuing, as in Event.
  int16_t stage = -1;
  int32_t task = 0;
  Spin spin;
  // Null unless the launch records a timeline.
  timing::BlockRecorder* recorder = nullptr;
  // Whether any of its scalars is undefined.
  bool traces_scalars = false;
  // Scalar accesses with nothing issued between them have one tick and one order, as no other pipe can tell them
  // apart. That keeps the accesses of a scalar loop regular, whatever its branches do.
  bool shares_scalar_tick = false;

 private:
  struct PipeState {
    Ring<Task> queue;
    Clock known;
    Tick started = 0;
    // The version of the scalar unit's clock that the pipe has, or has queued.
    int64_t issue_version = 0;
  };

  void submit(const Step& step, Frame* source);
  void enqueue(const Step& step, const Frame* source, int32_t traced);
  bool is_ready(const Step& step, const Values& values, const int32_t* slots);
  // `traced` is the step's number in the trace, or negative.
  void perform(const Step& step, const Values& values, const int32_t* slots, int32_t traced);
  void work(const Step& step, const Values& values, const int32_t* slots, int32_t traced);
  void synchronise(const Step& step, int32_t traced);
  void synchronise_traced(const Step& step, int32_t traced);
  void trace_loops();
  // Runs queued steps, the oldest ready one first.
  bool drain();

  std::array<PipeState, kPipeCount> pipes_;
  int64_t issued_ = 0;
  // Event::order of the latest step. Scalar operations take the odd numbers between.
  uint32_t last_order_ = 0;
  int64_t issue_version_ = 0;
  // The frame's fuel when the recorder last heard of its loops.
  int32_t traced_fuel_ = 0;
  uint32_t works_ = 0;
  int backlog_ = 0;
  int backlog_limit_ = 0;
  bool gives_way_ = false;
  bool checks_ = false;
};

}  // namespace tilepipe
