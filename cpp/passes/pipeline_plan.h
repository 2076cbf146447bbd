// What an automatic pipeline consists of, found from the functions of both kinds of core.
#pragma once

#include <array>
#include <vector>

#include "ir/module.h"

namespace tilepipe {

// One cross-core event of each task, before or after a stage.
struct Signal {
  Pipe pipe;
  // Used in turn.
  std::vector<int64_t> ids;
  // By how many tasks the wait follows the set. The first tasks must not wait, so the event is also set that often
  // before the loop, and awaited that often after it.
  int distance = 0;
};

struct PlannedStage {
  // An index into Module::stages.
  int index = -1;
  CoreKind core = CoreKind::Vector;
  // The section that holds the call, and the loops around it from the outermost. Operations move, but regions do not.
  RegionRef section;
  LocationRef section_location;
  std::vector<RegionRef> loops;
  std::vector<Value> loop_variables;
  // The stage's call.
  RegionRef body;
  LocationRef location;
  std::vector<Signal> waits, sets;
};

struct PlannedLoop {
  // In the order of the source.
  std::vector<PlannedStage> stages;
  // How many of the outermost loops hold another pipeline too. This pipeline fills and drains inside those loops.
  size_t shared_loops = 0;
  int preload = 0;
  // The outermost loop around the stages.
  LocationRef outermost;
};

// Also fills in Module::stages. Throws UserError.
std::vector<PlannedLoop> plan_pipelines(Module& module);

// Adds the waits and sets for the tile groups that have `fwd_ids` or `bwd_ids`. Throws UserError.
void plan_signals(Module& module, std::vector<PlannedLoop>& loops);

// Whether two operations, perhaps of different functions, come from the same source by the same calls.
bool same_source(const LocationRef& a, const LocationRef& b);

}  // namespace tilepipe
