// What an atomic makes of an element, on the scalar unit and in SIMT threads.
#pragma once

#include "ir/program.h"

namespace tilepipe {

enum class Atomic : uint8_t { Load, Store, Add, Sub, Exchange, Max, Min, And, Or, Xor, Increment, Decrement, Compare };

// Whether any order of such updates leaves the same bits.
constexpr bool commutes(Atomic atomic, DType dtype) {
  using enum Atomic;
  return !is_float(dtype) && EnumSet{Add, Sub, Max, Min, And, Or, Xor}.has(atomic);
}

// Only Compare uses `replacement`.
Slot atomic_result(Atomic atomic, DType dtype, Slot old, Slot operand, Slot replacement = 0);

}  // namespace tilepipe
