// Keeps a vector clock for each pipe of a block, and advances the clocks as the block synchronises.
#pragma once

#include "check/launch_order.h"
#include "events/observer.h"
#include "support/ring.h"

namespace tilepipe {

class Block;

class HappensBefore : public Observer {
 public:
  // A set that has fired and has not been taken, with what had finished when it fired.
  struct Signal {
    TickedEvent event;
    Clock finished;
  };

  explicit HappensBefore(Block& block)
      : Observer({Topic::Issue, Topic::Sync, Topic::Operations, Topic::Accesses, Topic::Shortcuts, Topic::Plain,
                  Topic::FreeMutexes, Topic::Leases}),
        block_(block) {}
  void start(LaunchOrder& launch);

  // What has finished when the next step of the event's pipe starts.
  Clock& before_next(const Event& event) { return pipe_of(event).known; }
  // The same, plus every operation that the event's pipe has started.
  Clock finished(const Event& event);
  // The operation that is running, with the tick that it has if it touches memory.
  TickedEvent ticked(const Event& event) {
    return {event, pipe_of(event).started + (event.pipe == Pipe::S && cores_[event.core].shares_tick ? 0 : 1)};
  }
  // Whether the next scalar access has the tick of the last.
  bool shares_tick(const Event& event) const { return cores_[event.core].shares_tick; }
  // The latest tick of the event's pipe.
  Tick last_tick(const Event& event) { return pipe_of(event).started; }
  // Oldest first.
  Ring<Signal>& signals(const Channel& channel);
  // Whether the latest sync step left its pipe's clock as it was.
  bool ordered_nothing() const { return ordered_nothing_; }

  void used_leases(std::span<const LeasedAccess> accesses) override;
  void issued(const Step& step, bool is_queued) override;
  void resumed(const Step& step) override;
  void synchronised(const Step& step) override;
  void passed_unit_flags(const Event& event, std::span<const int> flags, bool is_final) override;
  void used_atomic(const Event& event, const std::byte* element, bool acquires, bool releases) override;
  void cleaned_cache(const Event& event, bool is_whole, std::optional<Pointer> line) override;
  void accessed(Exec& exec, const MemoryAccess& access) override;
  void scattered(Exec& /*exec*/, const MemoryAccess& /*access*/) override {}
  void operation_ended(Exec& exec, bool completed) override;
  void plain_begins(const PlainOperation& operation) override;
  void passed_free_mutex(int core, Pipe pipe, int id, bool locks) override;

 private:
  struct News {
    // The step's number among those that its pipe has queued.
    int64_t step;
    Clock at_issue;
  };
  struct PipeClock {
    Clock known;
    Tick started = 0;
    // A step inherits the clock that the scalar unit had when it issued the step. `issue_version` is the latest version
    // of that clock to reach this pipe. A queued step takes that clock along only if its version was new.
    int64_t issue_version = 0;
    int64_t queued_steps = 0, resumed_steps = 0;
    Ring<News> news;
  };
  struct Release {
    Pipe pipe = Pipe::ALL;
    Clock finished;
  };
  struct CoreClocks {
    std::array<PipeClock, kPipeCount> pipes;
    int64_t issue_version = 0;
    // Scalar accesses with nothing issued between them share one tick, as no other pipe can tell them apart. That
    // keeps the accesses of a scalar loop regular, whatever its branches do. The two flags are for the current
    // operation and for the next.
    bool shares_tick = false, next_shares_tick = false;
    // By mutex id, its latest unlock.
    std::vector<Release> releases;

    Release& release_of(int id) {
      if (id >= std::ssize(releases)) releases.resize(id + 1);
      return releases[id];
    }
    // For a step that runs as it is issued.
    PipeClock& issue_to(Pipe pipe);
  };

  PipeClock& pipe_of(const Event& event) { return cores_[event.core].pipes[static_cast<int>(event.pipe)]; }
  // Gives the pipe's current step a tick, so that clocks can tell what follows it.
  void count_step(const Event& event);
  void take_signal(const Channel& channel, Clock& known);

  Block& block_;
  LaunchOrder* launch_ = nullptr;
  std::array<CoreClocks, kCoresPerBlock> cores_;
  // By channel.
  std::vector<Ring<Signal>> signals_;
  // By unit flag, what had finished when it last changed.
  std::vector<std::shared_ptr<const Clock>> unit_flags_;
  bool ordered_nothing_ = false;
};

}  // namespace tilepipe
