// One block: its cores and their memories. One thread at a time runs it, taking its cores in turn.
#pragma once

#include <array>
#include <memory>

#include "events/finding_log.h"
#include "events/observer.h"
#include "machine/core.h"
#include "machine/memory.h"
#include "machine/sync_unit.h"
#include "machine/unit_flags.h"

namespace tilepipe {

class LaunchState;

class Block {
 public:
  enum class Status : uint8_t {
    Ended,
    // It cannot go on until other blocks have.
    Waiting,
    // It waits for the end of the round: for its turn at an atomic, or so that other blocks run too.
    Resting,
    // It can go on at once.
    Ready,
  };

  // Reuses this object for block `block_index` of the launch.
  void assign(LaunchState& owner, int block_index);
  Status run();
  // Runs the operation that awaits a turn, if there is one. No other block may be in its turn.
  Status take_turn();
  bool widen_backlog();
  // Reports that the blocked pipes wait for ever, and halts the block.
  void report_deadlock();

  const Module& module() const;
  bool checks() const { return checks_; }
  // The two vector cores of a block run in step on the device, and some racy kernels pass there for that reason. So
  // here each gives way after an access to global memory.
  bool alternates(const CoreState& core) const { return core.kind() == CoreKind::Vector && active_cores.size() > 1; }
  // Does nothing if checks are off.
  void report(Code code, Severity severity, const Event& event, std::string message, std::string help = {});
  // Reports an error, whether or not checks are on, and throws Halt. Without places, it is at `event`.
  [[noreturn]] void halt(Code code, const Event& event, Finding finding);

  LaunchState* launch = nullptr;
  int index = 0;
  // LaunchState::wakes() when the block last began to look for progress. It may be parked only if that still holds.
  int64_t wakes_seen = 0;
  std::array<Core, kCoresPerBlock> cores;
  // The cores that the kernel uses.
  std::vector<Core*> active_cores;
  const Core* latest_core = nullptr;
  std::array<OnChipMemory, kOnChipMemories> memories;
  SyncUnit sync;
  UnitFlags unit_flags;
  Audience audience;
  // Holds observers for the launcher, so that their storage serves the thread's next block too.
  std::shared_ptr<void> kept_observers;
  FindingLog findings;
  // The core whose next operation needs a turn. Until then nothing in the block runs.
  Core* awaits_turn = nullptr;
  // Whether every core has reached its end, or an error has ended the block instead.
  bool completed = false, halted = false;
  // Whether cores may leave a rendezvous. That is so only when the block has nothing else to do, so that the order in
  // which it runs its pipes does not depend on the host's threads.
  bool sees_other_blocks = false;
  // Whether everything else has run as far as it can. A wait for a counter that several pipes raise starts only then,
  // so that it sees every set that could satisfy it.
  bool is_settled = false;

 private:
  void start();
  Status interleave();
  // Starts afresh to look whether the block only spins.
  void start_watching();
  bool advance_cores();
  // Lets the cores see the other blocks. Returns whether any could then go on.
  bool meet_other_blocks();
  bool only_spins() const;
  bool advance_settled();
  bool waits_for_other_blocks();
  bool may_leave_rendezvous();
  // Whether the test holds for a rendezvous that some pipe waits to leave.
  bool any_departure(const std::function<bool(const Meeting&)>& test);

  // Since start_watching(): whether any core has done more than spin, and each core's idle iterations back then.
  bool has_worked_ = false;
  std::array<int64_t, kCoresPerBlock> idle_before_{};
  // How often the cores have been gone round since the block last rested without awaiting a turn, and which is first.
  int rounds_ = 0;
  size_t first_core_ = 0;
  // Whether the block has just had a turn, which is no break in a spin.
  bool had_turn_ = false;
  bool started_ = false;
  bool checks_ = false;
};

}  // namespace tilepipe
