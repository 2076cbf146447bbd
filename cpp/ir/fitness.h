// What the builder refuses of every operation, whatever its record says.
#pragma once

#include "ir/builder.h"

namespace tilepipe {

// Unless the operation has Trait::Convolves, or only hands the tile on.
void refuse_convolution_tiles(const Call& call);

// For the kinds of code that have no engine of their own: a tile function and an AI CPU kernel. Needs `verify` done.
void require_fit_for_function(const Call& call);

}  // namespace tilepipe
