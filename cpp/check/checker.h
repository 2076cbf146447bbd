// All that watches one block while checks are on.
#pragma once

#include "check/block_races.h"
#include "check/undefined_data.h"
#include "machine/counters.h"

namespace tilepipe {

struct Checker {
  BlockRaces races;
  UndefinedData undefined;
  EventIds event_ids;
};

}  // namespace tilepipe
