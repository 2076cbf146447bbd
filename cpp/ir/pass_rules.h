// The portability rules that a pass or an observer judges, as they look beyond one operation.
#pragma once

#include "ir/portability.h"

namespace tilepipe {

extern const Rule kAdjacentStages, kSlotsForPreload, kPipelinesInOneLoop, kReusedAlike;
extern const Rule kFenceBeforeGridSync;

}  // namespace tilepipe
