// Findings that the user is not shown.
#pragma once

#include <vector>

#include "ir/program.h"

namespace tilepipe {

// A comment on a call counts for all that is inlined there.
bool is_silenced(const Program& program, Code code, const LocationRef& location);
// Drops the findings on silenced lines and those with an ignored code, except for errors that halted a block.
void drop_silenced(const Program& program, EnumSet<Code> ignored, bool halted, std::vector<Finding>& findings);
// Drops the findings that most likely follow from another of them, so that one mistake gives one finding.
void drop_consequences(std::vector<Finding>& findings);
// The files that the program's lines are in.
std::vector<std::string> source_files(const Program& program);

}  // namespace tilepipe
