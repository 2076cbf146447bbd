// Portability rules for the matmuls.
#pragma once

#include "ir/portability.h"

namespace tilepipe {

Rules matmul_rules(bool accumulates, bool is_mx);

}  // namespace tilepipe
