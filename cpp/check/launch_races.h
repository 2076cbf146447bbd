// Finds races between blocks on global memory. It runs when all blocks have ended, so that its findings do not depend
// on which thread ran what.
#pragma once

#include <cstddef>
#include <vector>

#include "check/race_report.h"

namespace tilepipe {

// `accesses` are those of all blocks to one buffer, whose final contents are at `data`.
void find_races_between_blocks(const std::vector<Access>& accesses, const std::byte* data,
                               const RaceReporter& reporter);

}  // namespace tilepipe
