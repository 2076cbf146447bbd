// Notes on how a kernel could be simpler or faster.
#pragma once

#include <vector>

#include "timing/timeline.h"

namespace tilepipe::timing {

// `single-buffer` and `redundant-sync`. None unless the timeline is complete.
std::vector<Finding> advise(const Timeline& timeline);

}  // namespace tilepipe::timing
