// The events that the device's compiler adds where two groups of a pipeline take turns on the same bytes.
#pragma once

#include <utility>

#include "passes/pipeline_touches.h"

namespace tilepipe {

// An event from one stage of task t to another of task t + distance.
struct Handover {
  int setter, waiter;
  Pipe set_pipe, wait_pipe;
  int distance;
  std::vector<int64_t> ids;
};

using Reuse = std::pair<const PlacedGroup*, const PlacedGroup*>;

inline std::string name_of_stage(const Module& module, const PlannedLoop& loop, int stage) {
  return cat("`", module.stages[loop.stages[stage].index].name, "`");
}

// Adds to `handovers`, which holds those of the groups' own ids. Throws UserError.
void plan_reuse(const Module& module, const std::vector<Touch>& touches, const std::vector<Reuse>& reuses,
                std::vector<Handover>& handovers, const PlannedLoop& loop);

}  // namespace tilepipe
