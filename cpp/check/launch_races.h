// Finds races between blocks on global memory. It compares only when all blocks have ended or stand at one barrier,
// so that its findings do not depend on which thread ran what.
#pragma once

#include <mutex>
#include <vector>

#include "check/block_races.h"

namespace tilepipe {

class LaunchRaces {
 public:
  explicit LaunchRaces(LaunchState& launch)
      : launch_(launch),
        arguments_(launch.arguments),
        blocks_(launch.options.block_dim),
        reporter_(launch, findings_),
        accesses_(arguments_.size()) {}

  // Every pipe of the block has come to a barrier for the whole launch. Nothing before it can race with anything
  // after it, so the last block to come compares what is there and forgets it.
  void reach_barrier(BlockRaces& block);
  void retire(BlockRaces& block);
  // When all blocks have ended.
  bool has_read_back_values() const { return has_read_back_values_; }
  FindingLog finish();

 private:
  void collect(BlockRaces& block);
  // Gives up if the launch is cancelled meanwhile.
  void compare();
  void compare_all();

  LaunchState& launch_;
  const std::vector<Argument>& arguments_;
  const int blocks_;
  FindingLog findings_;
  RaceReporter reporter_;

  std::mutex mutex_;
  // By buffer.
  std::vector<std::vector<Series>> accesses_;
  std::vector<LineUse> lines_;
  std::vector<Evictions> evictions_;
  int at_barrier_ = 0;
  // Cache lines outlive barriers, so then the accesses must be kept.
  bool uses_caches_ = false;
  bool has_read_back_values_ = false;
};

}  // namespace tilepipe
