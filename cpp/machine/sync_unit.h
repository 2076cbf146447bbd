// The flags, mutexes and cross-core events of a block. Each call issues the steps of one operation, and takes that
// operation's event, with the pipe that it acts on.
#pragma once

#include <array>
#include <deque>

#include "events/step.h"

namespace tilepipe {

class Block;

class SyncUnit {
 public:
  void reset(Block& block);

  void set_flag(const Event& event, Pipe target, int id);
  void wait_flag(const Event& event, Pipe source, int id);

  // A lock that does not wait leaves the waiting to its unlock.
  void lock(const Event& event, int id, bool waits = true);
  void unlock(const Event& event, int id);

  void barrier(const Event& event);
  void barrier_all(const Event& event);

  // In unicast mode the cube core reaches its second vector core by ids from 16.
  void cross_core_event(const Event& event, bool sets, CrossCoreMode mode, int id);
  // A barrier for all pipes of `members` cores. Those of one barrier pass the same `kinds`.
  void sync_all(const Event& event, CoreSet kinds, int members, bool is_soft);

  const std::deque<Channel>& channels() const { return channels_; }
  Mutex& mutex(int core, int id) { return mutexes_[core][id]; }
  // By core and id.
  const auto& mutexes() const { return mutexes_; }

 private:
  static constexpr int kFlagsPerCore = kPipeCount * kPipeCount * kFlagIds;
  // The two modes within a block share a bank of counters, and the vector cores have another.
  static constexpr int kCountersPerCore = kCoresPerBlock * 2 * kCrossCoreIds;

  Channel& channel(int core, int index, const Channel& identity);
  Channel& flag(int core, Pipe source, Pipe target, int id);
  std::array<Channel*, 2> counters(int core, bool sets, CrossCoreMode mode, int id);
  Membership& membership(const Event& event, int key, int members);

  void submit(const Step& step);

  Block* block_ = nullptr;
  // Made on first use, as a kernel uses few of the 1,464. Flags come first, then counters by their source.
  std::array<std::array<Channel*, kFlagsPerCore + kCountersPerCore>, kCoresPerBlock> by_index_{};
  std::deque<Channel> channels_;
  std::array<std::array<Mutex, kMutexIds>, kCoresPerBlock> mutexes_;
  std::array<std::deque<Membership>, kCoresPerBlock> memberships_;
};

}  // namespace tilepipe
