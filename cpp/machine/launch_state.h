// What the blocks of one launch share.
#pragma once

#include <atomic>
#include <chrono>
#include <deque>
#include <map>
#include <thread>

#include "check/atomic_order.h"
#include "check/finding_log.h"
#include "machine/memory.h"
#include "machine/rendezvous.h"

namespace tilepipe {

class Block;
class LaunchRaces;
namespace timing {
class LaunchRecorder;
}

class LaunchState {
 public:
  LaunchState(const Program& program, const std::vector<Argument>& arguments, const LaunchOptions& options);
  ~LaunchState();

  LaunchResult run();

  // Made on first use. `key` tells apart those with the same members.
  Rendezvous& rendezvous(int key, int members);
  // A round of some rendezvous is complete.
  void wake_parked();
  // Whether blocks should give up. Cheap enough to ask at every pause.
  bool is_cancelled();

  // The launch's cores of one kind.
  int cores(CoreKind kind) const;
  // Whether all blocks fit on the chip at once.
  bool fits_chip() const;

  const Program& program;
  const std::vector<Argument>& arguments;
  const LaunchOptions& options;
  const int threads;
  GlobalMemory memory;
  AtomicOrder atomics;
  // Null unless the options ask for a trace.
  const std::unique_ptr<timing::LaunchRecorder> recorder;
  // Null if checks are off.
  const std::unique_ptr<LaunchRaces> races;

 private:
  using Lock = std::unique_lock<std::mutex>;

  void work();
  std::unique_ptr<Block> next_block(Lock& lock);
  // When no block can run: lets the parked ones issue further, or else ends them as deadlocked.
  void resolve_standstill();
  void retire(std::unique_ptr<Block> block);

  std::mutex mutex_;
  std::condition_variable changed_;
  int started_ = 0;
  int running_ = 0;
  // Counts the calls of wake_parked(), so that a block is not parked just after its wake-up.
  int64_t wakes_ = 0;
  std::deque<std::unique_ptr<Block>> ready_;
  std::vector<std::unique_ptr<Block>> parked_;
  std::map<std::pair<int, int>, Rendezvous> rendezvous_;

  FindingLog findings_;
  bool halted_ = false;
  std::exception_ptr failure_;

  std::atomic<int> ended_blocks_ = 0;
  // Where the cores were when the watcher stopped the launch.
  std::vector<Event> positions_;
  std::atomic<bool> stopped_ = false;
  std::atomic<bool> cancelled_ = false;
  const std::thread::id launcher_ = std::this_thread::get_id();
  std::chrono::steady_clock::time_point next_poll_;
};

}  // namespace tilepipe
