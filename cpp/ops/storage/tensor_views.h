// Pointers, and tensors that a kernel makes from them.
#pragma once

#include "machine/exec.h"

namespace tilepipe {

// How many elements from its start belong to a tensor, the gaps between its rows included.
int64_t reach_of(const TensorValue& tensor, const Type& type);

}  // namespace tilepipe
