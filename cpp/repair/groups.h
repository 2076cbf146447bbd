// The tile groups whose declarations could bring the missing sync: by mutex ids, or by a pipeline's event ids.
#pragma once

#include "repair/planner.h"

namespace tilepipe::repair {

struct TileGroup {
  // Of the call that makes it.
  LocationRef location;
  int depth = 0;
  bool has_mutex_ids = false, has_auto_mutex = false;
  // No other tile has any of its bytes, and the call makes no other group. So a list of ids can be written there.
  bool is_alone = true;
};

std::vector<TileGroup> racing_groups(const Plan& plan);
// Those of automatic pipelines that both kinds of core use.
std::vector<TileGroup> groups_between_stages(const Study& study, const Races& races);

}  // namespace tilepipe::repair
