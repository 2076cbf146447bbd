// A script's loops are often too short to reuse a tile, and sync made for them alone would race on a longer input. So
// such a loop is imagined to go on: its turns are repeated, and tile groups move on as they did.
#pragma once

#include "repair/study.h"

namespace tilepipe::repair {

// Each has one core, and demands only on the chip.
std::vector<BlockLog> imagine_longer_loops(const Part& part);

}  // namespace tilepipe::repair
