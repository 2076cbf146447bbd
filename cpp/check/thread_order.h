// Happens-before among the threads of one SIMT launch.
//
// Time advances at each synchronisation. A thread knows, for each other thread, the time before which that one's
// accesses have finished. Threads that met share one clock, so a launch with only barriers keeps none.
#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

namespace tilepipe {

class ThreadOrder {
 public:
  explicit ThreadOrder(int threads) : threads_(threads) {}

  uint32_t now() const { return now_; }
  bool precedes_all(uint32_t time) const { return time < barrier_; }
  // Whether what `thread` did at `time` comes before what `observer` does now. Time 0 comes before everything.
  bool precedes(int thread, uint32_t time, int observer) const {
    if (precedes_all(time) || thread == observer) return true;
    return !known_.empty() && known_[observer] && time < (*known_[observer])[thread];
  }

  void barrier();
  // Thread `first + i` takes part if bit i is set.
  void meet(int first, uint32_t lanes);
  // A fence makes a thread's later atomics pass on what it has done, to the threads that use the same element after it.
  void fence(int thread);
  void atomic(int thread, size_t granule);

 private:
  using Times = std::vector<uint32_t>;
  using Clock = std::shared_ptr<const Times>;

  static void join(Clock& clock, const Clock& other);
  Times times_of(int thread);

  int threads_;
  uint32_t now_ = 1;
  uint32_t barrier_ = 1;
  // By thread, or empty.
  std::vector<Clock> known_;
  std::vector<Clock> fenced_;
  std::unordered_map<size_t, Clock> published_;
};

}  // namespace tilepipe
