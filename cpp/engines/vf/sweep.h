// Runs many iterations of a vector function's loop at a step.
//
// If the body of a loop has no branch, each of its instructions can run for all those iterations before the next one
// does. A register then becomes a column with an entry for each. Dispatch and checks are paid once for the column, a
// loaded register is read where it lies in UB, and a stored one is computed there.
#pragma once

#include <vector>

#include "engines/vf/registers.h"

namespace tilepipe::vf {

// A register or a run of UB for each iteration.
struct Strided {
  uint8_t* data;
  int64_t step;
};
// The result, and then the sources. It goes through the iterations in order, and computes all lanes.
using SweepKernel = void (*)(const Strided* operands, int count, const Frame& frame, const Op& op);

// What a record says of its instruction, for a sweep. Without it, only a pure instruction can stand in one.
struct SweepForm {
  // Null if the instruction's handler must run for each iteration.
  SweepKernel kernel = nullptr;
  // Its registers, which are the first operands of the instruction, or of a store those after the access operands.
  int sources = 0;
  // The kernel is right only if the mask after them has all lanes of this width, or 0 if there is no mask.
  int mask_width = 0;
  // And only if the control register asks for no saturation of that kind.
  bool may_saturate_floats = false, may_saturate_integers = false;
  // For an access: it stays within this many bytes from its address, and its kernel touches them all.
  int bytes = 0;
  // Whether the kernel only copies a register.
  bool copies = false;
  // Whether the instruction warns if its first operand is negative. No other that needs no register may warn.
  bool stops_at_negative = false;
};

struct Sweep {
  static constexpr int kMaxIterations = 32;
  static constexpr size_t kMaxAccesses = 16;

  // Where an operand is in the first iteration, and how far it moves with each. Both count slots.
  struct Place {
    int32_t slot = 0, step = 0;
    // The access at whose bytes a kernel finds it instead, or -1.
    int32_t access = -1;
  };
  struct Step {
    const Instruction* instruction;
    SweepForm form;
    // For a kernel, as it takes them. For a handler, by the instruction's slots.
    std::vector<Place> places;
    // How many steps from this one on must run iteration by iteration, as each iteration needs the one before.
    int32_t chain = 0;
  };
  struct Access {
    const Instruction* instruction;
    int32_t first_slot;
    bool writes, has_kernel;
    int32_t bytes;
    Place pointer, index;
    // The pointer may be moved by post-update: these are its moves.
    std::vector<const Instruction*> moves;
    // The positions in the body at which its bytes are first and last touched, in a sweep.
    int32_t begin, end;
  };
  // A value that the loop changes.
  struct Variable {
    int32_t slot, slots;
    // Of its last value in an iteration. The entry before the column has the value from before.
    Place column;
    bool is_carried;
  };
  struct MaskUse {
    Place mask;
    int width;
  };

  // The first `prelude` steps need no register, and change nothing but their columns.
  std::vector<Step> steps;
  size_t prelude = 0;
  std::vector<Access> accesses;
  std::vector<Variable> variables;
  std::vector<const Instruction*> moves;
  std::vector<MaskUse> masks;
  // The column of the loop's variable.
  int32_t indices = 0;
  int iterations = kMaxIterations;
  bool may_saturate_floats = false, may_saturate_integers = false;
};

// Gives each loop that is worth it a sweep, and a handler that tries that.
void plan_sweeps(Routine& routine);
// In place of handlers::enter_for.
const Instruction* enter_sweep(Frame& frame, const Instruction* instruction);

}  // namespace tilepipe::vf
