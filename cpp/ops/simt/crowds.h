// Crowd handlers for the records that SIMT functions share with other code, and what all crowd handlers share.
#pragma once

#include "engines/simt/thread.h"

namespace tilepipe::simt {

// Slots: the result and two operands, both of `dtype`.
CrowdHandler operate_in_crowd(Lanewise operation, DType dtype);
// Slots: the result and the operand. As scalar code converts.
bool convert_in_crowd(ThreadBlock& team, const Instruction& instruction);
// From slot 1 to slot 0.
bool copy_in_crowd(ThreadBlock& team, const Instruction& instruction);
// Gives each thread's result from the slot that `choose(position)` names. Fails if that is negative for any.
template <class Choose>
bool choose_in_crowd(ThreadBlock& team, const Instruction& instruction, Choose choose) {
  const Crowd crowd = team.crowd();
  return team.set(instruction.slot[0], [&](Slot* results) {
    for (int position = 0; position < crowd.count; ++position) {
      const int32_t slot = choose(position);
      if (slot < 0) return false;
      results[position] = team.columns[slot][crowd[position]];
    }
    return true;
  });
}

// Runs a kernel on the instruction's first `arity` operands, unless they are uniform.
bool run_kernel(ThreadBlock& team, const Instruction& instruction, simd::ColumnKernel kernel, int arity);

// Gives each thread `compute(operands)`, of the instruction's first `arity` operands.
using Operands = std::array<Slot, 4>;
template <class Compute>
bool map_crowd(ThreadBlock& team, const Instruction& instruction, int arity, Compute compute) {
  if (run_once_if_uniform(team, instruction)) return true;
  constexpr static Slot kUnused = 0;
  std::array<simd::Lanes, 4> in;
  for (int i = 0; i < 4; ++i)
    in[i] = i < arity ? team.lanes_of(instruction.slot[1 + i], i) : simd::Lanes{&kUnused, true};
  return team.set(instruction.slot[0], [&, count = team.crowd().count](Slot* results) {
    for (int i = 0; i < count; ++i) results[i] = compute(Operands{in[0][i], in[1][i], in[2][i], in[3][i]});
    return true;
  });
}

// The two handlers of a function of up to four scalars. A `Meaning` is made from the instruction. It has an `arity`,
// and gives a result for Operands.
template <class Meaning>
const Instruction* apply(Frame& frame, const Instruction* instruction) {
  const Meaning meaning(*instruction);
  Operands operands{};
  for (int i = 0; i < meaning.arity; ++i) operands[i] = frame.slots[instruction->slot[1 + i]];
  frame.slots[instruction->slot[0]] = meaning(operands);
  return instruction + 1;
}

template <class Meaning>
bool apply_in_crowd(ThreadBlock& team, const Instruction& instruction) {
  const Meaning meaning(instruction);
  return map_crowd(team, instruction, meaning.arity, meaning);
}

}  // namespace tilepipe::simt
