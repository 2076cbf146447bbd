// Runs a launch for `tilepipe fix`, on copies of its arguments.
#pragma once

#include "machine/grid.h"
#include "repair/study.h"

namespace tilepipe {

// The program must have a probe in each of the study's gaps.
void add_to_study(repair::Study& study, const Program& program, std::vector<Argument> arguments, LaunchOptions options,
                  std::vector<timing::ArgumentPlace> places);

}  // namespace tilepipe
