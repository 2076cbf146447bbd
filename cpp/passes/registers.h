// The passes over the body of a vector function, in the order in which they run.
#pragma once

#include "engines/vf/accesses.h"
#include "ir/builder.h"

namespace tilepipe::vf {

// Removes the scopes that nothing leaves early, so that the passes below see a loop's body as one list.
void flatten_scopes(Region& region);

// Fills in what engines/vf/accesses.h says of a call and its accesses to UB. Registers must still have the names that
// the user gave them.
void order_accesses(Op& call);

// Adds the body's stretches to the module, and the instructions that note which of them run. optimise() then moves what
// the stretches list.
void add_counters(Builder& builder, const RegionRef& body);

// Folds address arithmetic into the accesses, hoists what loops do not change, drops what nothing uses, and lets
// instructions work in the variables that loops carry. Afterwards a variable may be the result of an instruction.
void optimise(Builder& builder, const RegionRef& body);

}  // namespace tilepipe::vf
