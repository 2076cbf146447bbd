// Runs a launch for its findings alone.
#pragma once

#include "launch/launch.h"

namespace tilepipe {

// As launch(), but on copies of all that the launch may change, so the arguments and their marks stay as they are.
// What the kernel prints is dropped.
LaunchResult launch_on_copies(const Program& program, std::vector<Argument> arguments, LaunchOptions options,
                              std::vector<ArgumentMarks> marks);

}  // namespace tilepipe
