#include "machine/handlers.h"

#include "machine/core.h"

namespace tilepipe {

namespace handlers {
namespace {

bool is_before(int64_t index, int64_t stop, int64_t step) { return step > 0 ? index < stop : index > stop; }

int64_t integer(const Frame& frame, const Instruction* instruction, int operand) {
  return static_cast<int64_t>(frame.slots[instruction->slot[operand]]);
}

}  // namespace

const Instruction* run_operation(Frame& frame, const Instruction* instruction) {
  Core& core = static_cast<Core&>(*frame.core);
  const bool was_watched = frame.watchers > 0;
  core.issue(frame, *instruction->site);
  if (frame.owner == nullptr && core.must_pause()) return frame.pause(instruction + 1);
  // An observer of the operation may have started to watch the frame.
  return frame.watchers > 0 && !was_watched ? frame.step(instruction + 1) : instruction + 1;
}

const Instruction* await_turn(Frame& frame, const Instruction* instruction) {
  if (frame.core->grid->options.block_dim == 1) return instruction + 1;
  static_cast<Core&>(*frame.core).ask_for_turn(nullptr);
  return frame.pause(instruction + 1);
}

const Instruction* jump(Frame& /*frame*/, const Instruction* instruction) { return instruction + instruction->jump; }

const Instruction* jump_back(Frame& frame, const Instruction* instruction) {
  const Instruction* target = instruction + instruction->jump;
  return --frame.loop_budget > 0 ? target : frame.pause(target);
}

const Instruction* jump_unless(Frame& frame, const Instruction* instruction) {
  return instruction + (frame.slots[instruction->slot[0]] != 0 ? 1 : instruction->jump);
}

const Instruction* enter_for(Frame& frame, const Instruction* instruction) {
  const int64_t start = integer(frame, instruction, kLoopStart);
  const int64_t step = integer(frame, instruction, kLoopStep);
  if (step == 0) halt_at(frame, instruction, Code::InvalidArgument, "the step of `range` is 0");
  frame.slots[instruction->slot[kLoopIndex]] = start;
  return instruction + (is_before(start, integer(frame, instruction, kLoopStop), step) ? 1 : instruction->jump);
}

const Instruction* repeat_for(Frame& frame, const Instruction* instruction) {
  const int64_t step = integer(frame, instruction, kLoopStep);
  int64_t next = 0;
  if (__builtin_add_overflow(integer(frame, instruction, kLoopIndex), step, &next) ||
      !is_before(next, integer(frame, instruction, kLoopStop), step)) {
    return instruction + 1;
  }
  frame.slots[instruction->slot[kLoopIndex]] = next;
  return jump_back(frame, instruction);
}

const Instruction* end(Frame& frame, const Instruction* /*instruction*/) { return frame.pause(nullptr); }

}  // namespace handlers
}  // namespace tilepipe
