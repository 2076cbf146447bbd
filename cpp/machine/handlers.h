// The instructions that lowering emits for control flow, and the one that runs an operation's `run` hook.
#pragma once

#include <string>

#include "check/event.h"
#include "machine/frame.h"

namespace tilepipe {

namespace handlers {
const Instruction* run_operation(Frame& frame, const Instruction* instruction);
const Instruction* jump(Frame& frame, const Instruction* instruction);
const Instruction* jump_back(Frame& frame, const Instruction* instruction);
// Slot 0 is the condition.
const Instruction* jump_unless(Frame& frame, const Instruction* instruction);
// Slots: index, label, start, stop, step. The first jumps past an empty loop, and the second back into the body.
const Instruction* enter_for(Frame& frame, const Instruction* instruction);
const Instruction* repeat_for(Frame& frame, const Instruction* instruction);
const Instruction* end(Frame& frame, const Instruction* instruction);
}  // namespace handlers

// The event of a site that is running in `frame`.
Event event_at(const Frame& frame, const Site& site);

// For handlers: reports an error at the instruction's line, and ends the block.
[[noreturn]] void halt_at(const Frame& frame, const Instruction* instruction, Code code, std::string message,
                          std::string help = {});

}  // namespace tilepipe
