// Happens-before among the threads of a SIMT launch, and between those threads and other cores.
//
// Time advances at each synchronisation. A thread knows, for each other thread, the time before which that one's
// accesses have finished. Threads that met share one clock, so a launch with only barriers keeps none.
#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "check/happens_before.h"

namespace tilepipe {

class ThreadOrder : public Observer {
 public:
  explicit ThreadOrder(HappensBefore& pipes) : Observer(Topic::Threads), pipes_(pipes) {}
  void start(LaunchOrder& launch) {
    launch_ = &launch;
    now_ = 1;
    if (!sightings_.empty()) sightings_.clear();
  }

  // It goes on from one launch of the block to the next.
  Tick now() const { return now_; }
  bool precedes_all(Tick time) const { return time < barrier_; }
  // Whether what `thread` did at `time` comes before what `observer` does now. Time 0 comes before everything.
  bool precedes(int thread, Tick time, int observer) const {
    if (precedes_all(time) || thread == observer) return true;
    if (!warps_.empty() && thread / kLanesOfWarp == observer / kLanesOfWarp &&
        time < warps_[thread / kLanesOfWarp].known_by(observer % kLanesOfWarp, thread % kLanesOfWarp))
      return true;
    if (known_.empty()) return false;
    const Knowledge& known = known_[observer];
    if (known.times && time < (*known.times)[thread]) return true;
    // The news may have left the launch and come back through another core.
    return known.outside && time < thread_time_in(known.outside->acquired.others, running_, thread);
  }
  // In a launch that orders cores: what has finished outside the launch before the thread's next access.
  const Clock& before_next(int thread) const { return outside_of(thread).acquired; }
  // In such a launch, for the latest access to global memory: how many atomics on its granule have been made, if it is
  // one. Otherwise, how many the thread knows of, through an atomic there whose result was used.
  int32_t atomics_seen() const { return atomics_seen_; }

  void thread_accessed(Exec& launch, const ThreadAccess& access) override;
  void threads_synchronised(Exec& launch, const ThreadSync& sync) override;
  void thread_used_atomic(Exec& launch, const ThreadAtomic& atomic) override;

 private:
  using Times = std::vector<Tick>;
  struct Outside {
    // What the thread follows outside its launch, and the accesses that fences before it have made visible there.
    Clock acquired, fenced;
  };
  struct Knowledge {
    std::shared_ptr<const Times> times;
    std::shared_ptr<const Outside> outside;

    void join(const Knowledge& other);
  };
  // Without fences or other cores, only meetings order threads, and a lane learns only of its own warp.
  static constexpr int kLanesOfWarp = 32;
  struct WarpClocks {
    // The latest meeting of all lanes.
    Tick met = 0;
    // By lane, from the meetings of fewer. Empty if there has been none.
    std::vector<std::array<Tick, kLanesOfWarp>> times;

    Tick known_by(int lane, int other) const { return times.empty() ? met : std::max(met, times[lane][other]); }
  };
  // An atomic whose result was used.
  struct Sighting {
    int core, thread;
    Tick time;
    int32_t number;
  };

  const Outside& outside_of(int thread) const {
    return *(known_.empty() || !known_[thread].outside ? common_ : known_[thread]).outside;
  }
  Times times_of(int thread);
  void barrier();
  void meet_grid(const Event& launch, const ThreadSync& sync);
  void meet(int first, uint32_t lanes);
  void meet_in_warp(int first, uint32_t lanes);
  void fence(const Event& launch, int thread, bool reaches_other_cores);

  HappensBefore& pipes_;
  LaunchOrder* launch_ = nullptr;
  Event running_;
  int threads_ = 0;
  Tick now_ = 1, barrier_ = 1;
  // What every thread knew at the last barrier. Its `outside` is null unless the launch orders cores.
  Knowledge common_;
  // By thread, or empty: what it has learnt since that barrier, and what it knew at its latest fence.
  std::vector<Knowledge> known_, fenced_;
  // By warp, or empty.
  std::vector<WarpClocks> warps_;
  // By granule, what atomics have released.
  std::unordered_map<size_t, Knowledge> published_;
  // By granule of global memory, the block's latest.
  std::unordered_map<const std::byte*, Sighting> sightings_;
  int32_t atomics_seen_ = 0;
};

}  // namespace tilepipe
