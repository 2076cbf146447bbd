// Prepares the body of a vector function for the interpreter, whose cost is per instruction.
#pragma once

#include "ir/builder.h"

namespace tilepipe::vf {

// Removes the scopes that nothing leaves early, so that the passes below see a loop's body as one list.
void flatten_scopes(Region& region);

// Adds the instructions that fill in Exec::body_counts. Run it before optimise(), which moves what it counts.
void add_counters(Builder& builder, const RegionRef& body);

// Folds address arithmetic into the accesses, hoists what loops do not change, drops what nothing uses, and lets
// instructions work in the variables that loops carry. Afterwards a variable may be the result of an instruction.
void optimise(Builder& builder, const RegionRef& body);

}  // namespace tilepipe::vf
