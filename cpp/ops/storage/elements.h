// Finds one element of a tile or a tensor, as scalar code addresses it.
#pragma once

#include "ir/builder.h"
#include "machine/exec.h"

namespace tilepipe {

// The argument `index` is a list with one integer for each dimension, or one integer that counts from the start.
void verify_element_index(const Call& call, int container, int index);

// The element as a 1 x 1 matrix, not yet accessed. Faults if it lies outside the container.
Matrix element_at(Exec& exec, int container, int index);

}  // namespace tilepipe
