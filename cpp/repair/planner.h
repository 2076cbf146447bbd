// Chooses the flags, barriers and events that order all that a script's launches leave unordered, at the least cost.
#pragma once

#include <set>

#include "repair/study.h"
#include "repair/sync.h"

namespace tilepipe::repair {

// What the checker has found.
struct Races {
  std::set<std::string> kernels;
  // Files and lines. Two writes of one pipe are often harmless, so they count only if both are here.
  std::set<std::pair<std::string, int>> lines;
};

struct PlannedSync {
  Sync sync;
  int first_id;
  // Two operations that it orders, and their bytes.
  LocationRef earlier, later;
  std::string buffer;
  // Whether no launch has needed it, but one with a longer loop would.
  bool is_for_longer_loops;
};

struct Plan {
  std::vector<PlannedSync> syncs;
  // The tiles that two pipes of one core use with no order.
  std::vector<std::pair<const Program*, int32_t>> racing_tiles;
};

// It leaves out what it has no sync for.
Plan plan_syncs(const Study& study, const Races& races);

// How many pairs of operations would be unordered if loops were longer.
int64_t count_races_in_longer_loops(const Study& study);

}  // namespace tilepipe::repair
