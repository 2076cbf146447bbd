// All that watches one block while checks are on.
#pragma once

#include "check/block_races.h"
#include "check/tile_overlaps.h"
#include "check/undefined_data.h"
#include "machine/counters.h"

namespace tilepipe {

struct Checker {
  BlockRaces races;
  UndefinedData undefined;
  TileOverlaps overlaps;
  EventIds event_ids;
  // Of a barrier for the whole launch.
  size_t cores_at_barrier = 0;
};

}  // namespace tilepipe
