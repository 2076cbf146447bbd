// What an atomic makes of an element, on the scalar unit and in SIMT threads.
#pragma once

#include "ir/program.h"

namespace tilepipe {

enum class Atomic : uint8_t { Load, Store, Add, Sub, Exchange, Max, Min, And, Or, Xor, Increment, Decrement, Compare };

// Only Compare uses `replacement`.
Slot atomic_result(Atomic atomic, DType dtype, Slot old, Slot operand, Slot replacement = 0);

}  // namespace tilepipe
