// Reductions, for the operations that are one only when they are given `dim`.
#pragma once

namespace tilepipe {

class Call;

// The first two arguments are the result and the source. The variant says which reduction it is.
void verify_reduction(Call& call);

}  // namespace tilepipe
