// The handlers of vf operations that are built once for each SIMD target, from the files in kernels/.
//
// Every handler may be given one register as both source and result.
#pragma once

#include "engines/vf/sweep.h"
#include "numerics/lanewise.h"

namespace tilepipe::vf {

// Handlers for all cases, on which the fast ones fall back.
const Instruction* compute_lanes(Frame& frame, const Instruction* instruction);
const Instruction* store_lanes(Frame& frame, const Instruction* instruction);
const Instruction* store_block_lanes(Frame& frame, const Instruction* instruction);
const Instruction* convert_lanes(Frame& frame, const Instruction* instruction);
// Warns if the mask in that slot was made for lanes too wide to reach those that the instruction reads.
void report_unreached_lanes(Frame& frame, const Instruction* instruction, int mask_slot);

// The slots of each handler are its results and then the operands that its comment names. `width` is in bytes. Each
// function returns null if it has no handler.
struct ComputeKernels {
  // Sources, mask.
  Handler (*arithmetic)(Lanewise operation, DType dtype);
  // Two sources, mask.
  Handler (*compare)(Lanewise comparison, DType dtype);
  // Source, mask. Whole registers of floats.
  Handler (*reduce)(Lanewise reduction, DType dtype);
};

struct MoveKernels {
  // Source. For runs of that many slots.
  Handler (*copy)(int slots);
  // Scalar.
  Handler (*splat)(int width);
  // Two sources, mask.
  Handler (*select)(int width);
  // Two sources.
  Handler (*interleave)(int width);
  Handler (*de_interleave)(int width);
  // Source, mask. Between FP32 and the 16-bit floats.
  Handler (*convert)(DType from, DType to, int layout, bool ties_away);
  // The access operands.
  Handler load;
  Handler (*load_broadcast)(int width);
  Handler (*load_de_interleaved)(int width);
  Handler (*load_unpacked)(int width);
  Handler load_halved_mask;
  // The access operands, source, mask; and for blocks their stride.
  Handler (*store)(int width);
  Handler (*store_blocks)(int width);
};

// The same meanings for many registers, with all lanes. Each function returns null if it has no kernel.
struct SweepKernels {
  SweepKernel (*arithmetic)(Lanewise operation, DType dtype);
  SweepKernel (*convert)(DType from, DType to, int layout, bool ties_away);
  SweepKernel copy;
  // From one element, from half a register, and to the low halves of the lanes. `width` is that of what they read.
  SweepKernel (*broadcast)(int width);
  SweepKernel (*unpack)(int width);
  SweepKernel (*pack)(int width);
  // To the lowest quarters of 32-bit lanes.
  SweepKernel pack_bytes;
};

}  // namespace tilepipe::vf
