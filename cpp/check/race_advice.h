// What a race's finding says beyond the facts.
#pragma once

#include "check/race_report.h"

namespace tilepipe {

// Adds notes on why the sync that the kernel has does not order the two accesses.
void explain_race(const Program& program, const Race& race, Finding& finding);

// The lines to add and where. Each "add before line N:" or "add after line N:" is followed by them, indented. Skips the
// first `events_advised` free cross-core ids, and counts the one that it takes.
std::string remedy_for(const Program& program, const Race& race, int& events_advised);

}  // namespace tilepipe
