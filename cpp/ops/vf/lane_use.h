// Warns of stores that the device carries out as written, but that are unlikely to be meant.
#pragma once

#include "ir/builder.h"

namespace tilepipe::vf {

// `call` is that of a vector function, with its body as it was written.
void warn_of_misused_lanes(Call& call);

}  // namespace tilepipe::vf
