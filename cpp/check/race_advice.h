// What a race's finding says beyond the facts.
#pragma once

#include "check/race_report.h"

namespace tilepipe {

// Adds notes on why the sync that the kernel has does not order the two accesses.
void explain_race(const Program& program, const Race& race, Finding& finding);

// Gives the finding its help and its edits. Skips the first `events_advised` free cross-core ids, and counts the one
// that it takes.
void add_remedy(const Program& program, const Race& race, int& events_advised, Finding& finding);

}  // namespace tilepipe
