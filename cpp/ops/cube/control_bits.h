// The bits of the control register that only stores and matmuls read. target/control.h has those for conversions.
#pragma once

namespace tilepipe {

// Three bits: the dtype with which every store to global memory is atomic, or 0.
constexpr int kAtomicTypeBit = 6;
// Two bits: add, max or min.
constexpr int kAtomicOperationBit = 9;
// Matmuls convert FP8E4M3FN inputs to HF8.
constexpr int kMatmulInHf8Bit = 45;

}  // namespace tilepipe
