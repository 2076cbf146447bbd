// Where a launch's time goes, by line of the source.
#pragma once

#include <vector>

#include "timing/timeline.h"

namespace tilepipe::timing {

// In cycles. The first two are means over the cores that can run the line.
struct LineTime {
  LocationRef location;
  double busy = 0, stalled = 0;
  // Its part of the critical path.
  double critical = 0;
};

// The lines that work or wait, by file and number. A helper's line stands for all its calls.
std::vector<LineTime> time_by_line(const Timeline& timeline);

}  // namespace tilepipe::timing
