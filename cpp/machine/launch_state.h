// Runs the blocks of one launch on a pool of threads, and holds what they share.
//
// Atomics whose order matters take turns, in rounds. Blocks run side by side until each has ended, waits for others or
// rests. The resting ones then run one atomic each, in the order of their numbers, from a first block that changes.
// So the order is fair, and is the same on any number of threads.
#pragma once

#include <atomic>
#include <chrono>
#include <deque>
#include <map>
#include <thread>

#include "machine/block.h"

namespace tilepipe {

class LaunchState : public Grid {
 public:
  explicit LaunchState(const Grid& grid);
  ~LaunchState();

  void run();
  // The finding `stopped`, if LaunchOptions::watch has stopped the launch.
  std::optional<Finding> stop() const;

  // A round is complete when each of its members has arrived.
  void arrive(const Meeting& meeting);
  int arrivals(const Meeting& meeting);
  // Lets the blocks that wait for others look again.
  void wake_parked();
  // Counts the calls of wake_parked().
  int64_t wakes() const { return wakes_; }
  // Whether blocks should give up. Cheap enough to ask at every pause.
  bool is_cancelled();

  const int threads;
  GlobalMemory memory;
  // Whether global memory has been written without a hold, so that another thread may have read back the wrong bytes.
  std::atomic<bool> has_unheld_writes = false;
  void note_unheld_write() {
    if (!has_unheld_writes.load(std::memory_order_relaxed)) has_unheld_writes = true;
  }
  // Fills in the audience of a block that is about to start. Several threads call it at once.
  std::function<void(Block&)> attach_observers;
  // The findings of the blocks that have ended.
  FindingLog findings;
  bool halted = false;
  // Whether some blocks were given up, so that what the others did says little.
  std::atomic<bool> cancelled = false;

 private:
  using Lock = std::unique_lock<std::mutex>;
  // Rounds complete in order. `open` has the arrivals of each round after those.
  struct Rendezvous {
    int64_t complete = 0;
    std::deque<int> open;
  };

  void work();
  std::unique_ptr<Block> next_block(Lock& lock);
  bool may_start_block() const;
  void file(std::unique_ptr<Block> block, Block::Status status);
  void give_turns(Lock& lock);
  // When no block can run: lets the parked ones issue further, or else ends them as deadlocked.
  void resolve_standstill();
  void retire(std::unique_ptr<Block> block);

  std::mutex mutex_;
  std::condition_variable changed_;
  int started_ = 0;
  int running_ = 0;
  std::atomic<int64_t> wakes_ = 0;
  // Rounds since a block last ended.
  int64_t idle_rounds_ = 0;
  // Rounds in which a block has had a turn.
  uint64_t turn_rounds_ = 0;
  // Whether a thread is giving the resting blocks their turns.
  bool gives_turns_ = false;
  std::deque<std::unique_ptr<Block>> ready_;
  std::vector<std::unique_ptr<Block>> parked_, resting_;
  // By key and members. A deadlock is described under `mutex_`, so these need a lock of their own.
  std::mutex rendezvous_mutex_;
  std::map<std::pair<int, int>, Rendezvous> rendezvous_;

  std::exception_ptr failure_;

  std::atomic<int> ended_blocks_ = 0;
  // Where the cores were when the watcher stopped the launch.
  std::vector<Event> positions_;
  std::atomic<bool> stopped_ = false;
  const std::thread::id launcher_ = std::this_thread::get_id();
  std::chrono::steady_clock::time_point next_poll_;
  std::atomic<std::chrono::steady_clock::time_point> gives_up_at_ = std::chrono::steady_clock::time_point::max();
};

}  // namespace tilepipe
