#include "timing/register_model.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>

#include "engines/vf/accesses.h"
#include "target/rates.h"

namespace tilepipe::timing {
namespace {

using namespace rates;
using Unit = RegisterInstruction::Unit;

// Which cycles of some equal ports are taken.
class Ports {
 public:
  explicit Ports(int count) : count_(count) {}

  // Takes `busy` cycles in a row, from `earliest` on, and gives the first.
  int64_t take(int64_t earliest, int busy) {
    int64_t first = earliest >= full_begin_ ? std::max(earliest, full_end_) : earliest;
    for (int64_t cycle = first; cycle < first + busy; ++cycle) {
      if (taken(cycle) == count_) first = cycle + 1;
    }
    for (int64_t cycle = first; cycle < first + busy; ++cycle) ++taken(cycle);
    if (first > full_end_ && taken(first) == count_) full_begin_ = full_end_ = first;
    while (taken(full_end_) == count_) ++full_end_;
    return first;
  }

 private:
  // No two instructions of one window start further apart.
  static constexpr size_t kCycles = 2048;

  int& taken(int64_t cycle) {
    auto& [known, count] = cycles_[static_cast<size_t>(cycle) % kCycles];
    if (std::exchange(known, cycle) != cycle) count = 0;
    return count;
  }

  const int count_;
  // A run of cycles with no free port, which saves searching them.
  int64_t full_begin_ = 0, full_end_ = 0;
  std::vector<std::pair<int64_t, int>> cycles_{kCycles};
};

InstructionRate rate_of(const RegisterInstruction& instruction, bool has_conflicts) {
  const int lanes = kRegisterBytes / instruction.lane_bytes;
  const auto indexed = static_cast<int>(lanes / kIndexedLanesPerCycle);
  if (instruction.unit != Unit::Compute) {
    const int64_t stride = instruction.block_stride;
    const int busy = instruction.cost == Cost::Indexed
                         ? indexed
                         : strided_access_cycles(stride) - (has_conflicts ? 0 : conflict_cycles_of(stride));
    return {(instruction.unit == Unit::Load ? kLoad : kStore).latency + busy - 1, busy};
  }
  switch (instruction.cost) {
    case Cost::Quick: return kQuick;
    case Cost::Product: return kProduct;
    case Cost::Spread: return kSpread;
    case Cost::Fold: return kFold;
    case Cost::Slow: {
      const int busy = std::max(kSlow.busy * lanes / (kRegisterBytes / 4), kSlow.busy);
      return {kSlow.latency + busy - kSlow.busy, busy};
    }
    case Cost::Indexed: return {kSlow.latency + indexed, indexed};
    default: return kAddition;
  }
}

// The cycles of a whole unit that the instruction takes up.
double occupancy_of(const RegisterInstruction& instruction) {
  const double busy = rate_of(instruction, true).busy;
  switch (instruction.unit) {
    case Unit::Load: return busy / kLoadPorts;
    case Unit::Store: return busy / kStorePorts;
    case Unit::Compute:
      return busy / (instruction.cost == Cost::Fold || instruction.cost == Cost::Spread ? kFoldPorts : kComputePorts);
    default: return 0;
  }
}

class VectorUnit {
 public:
  explicit VectorUnit(bool has_conflicts) : has_conflicts_(has_conflicts) {}

  void run(const Stretch& stretch, const RegisterWork::Run& run) {
    if (run.is_loop) dispatched_ += kLoopEntryCycles;
    if (stretch.empty()) return;
    const double cycles_before = cycles();
    // A long loop settles into a steady pace, which is measured over its second stretch of iterations.
    const int64_t sample = std::max<int64_t>(8, 4 * kWindow / std::ssize(stretch));
    const bool is_long = run.count > 3 * sample;
    repeat(stretch, is_long ? sample : run.count);
    if (is_long) {
      const double before = finished_;
      repeat(stretch, sample);
      skipped_ += (finished_ - before) * static_cast<double>(run.count - 2 * sample) / static_cast<double>(sample);
    }
    shares[&stretch] += cycles() - cycles_before;
  }

  double cycles() const { return finished_ + skipped_; }

  // By how much each stretch has put off the end.
  std::map<const Stretch*, double> shares;

 private:
  void repeat(const Stretch& stretch, int64_t count) {
    for (; count > 0; --count) {
      // An iteration takes a cycle at least.
      const double next = dispatched_ + 1;
      for (const RegisterInstruction& instruction : stretch) start(instruction);
      dispatched_ = std::max(dispatched_, next);
    }
  }

  double& ready(int32_t number) {
    if (number >= std::ssize(ready_)) ready_.resize(2 * static_cast<size_t>(number) + 1);
    return ready_[number];
  }

  void start(const RegisterInstruction& instruction) {
    double earliest = 0;
    for (const int32_t source : instruction.sources) earliest = std::max(earliest, ready(source));
    if (instruction.unit == Unit::Barrier) return pass_barrier(instruction.orders);
    if (instruction.unit != Unit::None) earliest = execute(instruction, earliest);
    for (const int32_t result : instruction.results) ready(result) = earliest;
  }

  void pass_barrier(int orders) {
    if ((orders & vf::kStoreThenLoad) != 0) loads_wait_ = stored_;
    if ((orders & vf::kLoadThenStore) != 0) stores_wait_ = std::max(stores_wait_, loaded_);
    if ((orders & vf::kStoreThenStore) != 0) stores_wait_ = std::max(stores_wait_, stored_);
  }

  // Gives the time of its result.
  double execute(const RegisterInstruction& instruction, double operands) {
    double& oldest = window_[position_++ % kWindow];
    dispatched_ = std::max(dispatched_, oldest);
    double earliest = std::max(dispatched_, operands);
    const InstructionRate rate = rate_of(instruction, has_conflicts_);
    // Tile operations show what UB sustains.
    auto pace = [&](double& clock, double cycles) {
      clock = std::max(clock, dispatched_);
      earliest = std::max(earliest, std::exchange(clock, clock + cycles));
    };
    if (instruction.unit != Unit::Compute) pace(access_clock_, kTwoSources.flat.per_unit / 3);
    if (instruction.unit == Unit::Store) pace(store_clock_, kOneSource.flat.per_unit);

    auto take = [&](Ports& ports, int busy) {
      earliest = std::max(earliest, static_cast<double>(ports.take(static_cast<int64_t>(earliest), busy)));
    };
    if (instruction.unit == Unit::Load) {
      earliest = std::max(earliest, loads_wait_);
      take(loads_, rate.busy);
      loaded_ = std::max(loaded_, earliest + rate.latency);
    } else if (instruction.unit == Unit::Store) {
      earliest = std::max(earliest, stores_wait_);
      take(stores_, rate.busy);
      stored_ = std::max(stored_, earliest + rate.latency);
    } else {
      if (rate.busy > 1) take(slow_units_, rate.busy);
      if (instruction.cost == Cost::Fold || instruction.cost == Cost::Spread) take(folds_, 1);
      take(computes_, 1);
    }
    oldest = earliest;
    dispatched_ += 1.0 / kDispatchWidth;
    finished_ = std::max(finished_, earliest + rate.latency);
    return earliest + rate.latency;
  }

  const bool has_conflicts_;
  Ports computes_{kComputePorts}, slow_units_{kComputePorts}, folds_{kFoldPorts};
  Ports loads_{kLoadPorts}, stores_{kStorePorts};
  // By register.
  std::vector<double> ready_;
  // When each of the latest instructions started, and so left the window.
  std::array<double, kWindow> window_{};
  size_t position_ = 0;
  double dispatched_ = 0, finished_ = 0, access_clock_ = 0, store_clock_ = 0;
  // When all loads and all stores so far have finished, and when barriers let the next ones start.
  double loaded_ = 0, stored_ = 0, loads_wait_ = 0, stores_wait_ = 0;
  // The time of the iterations that were not followed.
  double skipped_ = 0;
};

FunctionTime time_of(const RegisterWork& work, const std::vector<Stretch>& stretches) {
  auto follow = [&](bool has_conflicts) {
    VectorUnit unit(has_conflicts);
    for (const RegisterWork::Run& run : work.path) unit.run(stretches[run.stretch], run);
    return unit;
  };
  // What the path has no room for is taken to go at the same pace.
  const double scale = work.listed > 0 ? work.instructions / work.listed : 1;
  const VectorUnit unit = follow(true);
  FunctionTime time{kFunctionStartCycles + kFunctionDrainCycles + scale * unit.cycles()};
  for (const auto& [stretch, share] : unit.shares) {
    double occupancy = 0;
    for (const RegisterInstruction& instruction : *stretch) occupancy += occupancy_of(instruction);
    for (const RegisterInstruction& instruction : *stretch) {
      if (const double own = occupancy_of(instruction); own > 0)
        time.shares.emplace_back(&instruction, scale * share * own / occupancy);
      if (time.conflicting == nullptr && conflict_cycles_of(instruction.block_stride) > 0)
        time.conflicting = &instruction;
    }
  }
  if (time.conflicting != nullptr)
    time.conflict_cycles = std::max(0.0, scale * (unit.cycles() - follow(false).cycles()));
  return time;
}

}  // namespace

int strided_access_cycles(int64_t stride) {
  if (stride == 0 || stride == 1) return 1;
  return std::max(kStridedAccessCycles, std::gcd(static_cast<int>(stride % kBankGroups), kBankGroups));
}

int conflict_cycles_of(int64_t stride) { return std::max(strided_access_cycles(stride) - kStridedAccessCycles, 0); }

uint64_t FunctionTimes::key_of(const RegisterWork& work) {
  auto key = std::bit_cast<uint64_t>(work.instructions);
  auto mix = [&key](uint64_t word) {
    key = (key ^ word) * 0x9E3779B97F4A7C15;
    key ^= key >> 29;
  };
  for (const RegisterWork::Run& run : work.path) {
    mix(run.stretch + 1);
    mix(run.count);
  }
  return key;
}

const FunctionTime& FunctionTimes::of(uint64_t key, const RegisterWork& work, const std::vector<Stretch>& stretches) {
  const std::scoped_lock lock(mutex_);
  const auto found = known_.find(key);
  return found != known_.end() ? found->second : known_.emplace(key, time_of(work, stretches)).first->second;
}

}  // namespace tilepipe::timing
