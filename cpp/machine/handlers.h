// The instructions that lowering emits for control flow, and the one that runs an operation's `run` hook.
#pragma once

#include "machine/frame.h"

namespace tilepipe {

// The slots of the two instructions of a `for` loop.
enum LoopSlot : uint8_t { kLoopIndex, kLoopLabel, kLoopStart, kLoopStop, kLoopStep };

namespace handlers {
const Instruction* run_operation(Frame& frame, const Instruction* instruction);
// Stands before an operation of the scalar unit that takes a turn. It has no site.
const Instruction* await_turn(Frame& frame, const Instruction* instruction);
const Instruction* jump(Frame& frame, const Instruction* instruction);
const Instruction* jump_back(Frame& frame, const Instruction* instruction);
// Slot 0 is the condition.
const Instruction* jump_unless(Frame& frame, const Instruction* instruction);
// The first jumps past an empty loop, and the second back into the body.
const Instruction* enter_for(Frame& frame, const Instruction* instruction);
const Instruction* repeat_for(Frame& frame, const Instruction* instruction);
const Instruction* end(Frame& frame, const Instruction* instruction);
}  // namespace handlers

}  // namespace tilepipe
