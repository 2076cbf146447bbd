// The predicted time of a script's launches with more sync, from their traces and without running them again.
#pragma once

#include "repair/study.h"
#include "repair/sync.h"

namespace tilepipe::repair {

// By log.
using Demands = std::map<const BlockLog*, std::vector<Demand>>;

class Pricing {
 public:
  explicit Pricing(const Part& part);

  // Each price is a simulation, and their work is bounded.
  bool can_afford(size_t prices) const { return steps_ > 0 && steps_ * static_cast<int64_t>(prices) <= budget_; }
  // The demands in `unmet` count as met by the best sync that there could be, so that only `syncs` are judged.
  // The start of a launch is left out, as it would hide what a short one says of a long one.
  double cycles_with(std::span<const Sync> syncs, const Demands& unmet);

 private:
  const Part& part_;
  int64_t steps_ = 0, budget_ = 30'000'000;
};

}  // namespace tilepipe::repair
