// The handlers of the operations that take masks in place of registers.
#pragma once

#include "simd/registers.h"

namespace tilepipe::vf {

// Not, And, Or or Xor.
Handler mask_logic(Arithmetic operation);
const Instruction* select_mask_bits(Frame& frame, const Instruction* instruction);

}  // namespace tilepipe::vf
