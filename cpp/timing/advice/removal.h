// Whether syncs can be taken out of a trace with no harm, by vector clocks with and without them.
#pragma once

#include <functional>

#include "timing/trace.h"

namespace tilepipe::timing {

using StepFilter = std::function<bool(const TracedStep&)>;

// Whether each pair of steps that had to be in order, and was, still is without those that `is_removed` picks. The
// pairs are accesses to common bytes, a flag's wait and its next set, and anything that other blocks may depend on.
// Where it is in doubt it says no.
bool is_harmless(const Trace& trace, const StepFilter& is_removed);

// Calls `visit` with each wait that stays, and that orders any work which was not yet ordered.
void for_each_ordering_wait(const Trace& trace, const StepFilter& is_removed,
                            const std::function<void(const TracedStep&)>& visit);

}  // namespace tilepipe::timing
