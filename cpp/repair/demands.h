// Finds which operations of a block must be in order, whatever sync it has.
#pragma once

#include "repair/log.h"

namespace tilepipe::repair {

// Within a core, the order of the program says which of two comes first.
void add_demands_within(BlockLog& log, int core);

// Between the cube core and a vector core only the data says so: each use of some bytes comes after the write that it
// matches, and before the next. Where writes and uses cannot be matched, this adds nothing.
void add_demands_between_cores(BlockLog& log);

}  // namespace tilepipe::repair
