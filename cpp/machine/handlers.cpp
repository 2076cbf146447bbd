#include "machine/handlers.h"

#include "machine/block.h"
#include "machine/exec.h"

namespace tilepipe {

Event event_at(const Frame& frame, const Site& site) {
  const Core& core = *frame.core;
  Event event{
      .site = &site, .block = core.block->index, .core = static_cast<uint8_t>(core.index), .pipe = site.op->pipe};
  if (frame.owner != nullptr) event.pipe = frame.owner->event.pipe;
  event.stage = frame.owner != nullptr ? frame.owner->event.stage : core.stage;
  event.task = frame.owner != nullptr ? frame.owner->event.task : core.task;
  const size_t first = site.slots.size() - site.loops.size();
  for (size_t i = 0; i < site.loops.size(); ++i)
    event.loops[i] = static_cast<int32_t>(frame.slots[site.slots[first + i]]);
  return event;
}

void halt_at(const Frame& frame, const Instruction* instruction, Code code, std::string message, std::string help) {
  const Event event = event_at(frame, *instruction->site);
  frame.core->block->halt(code, event,
                          {.message = std::move(message), .help = std::move(help), .places = {event.place()}});
}

namespace handlers {
namespace {

bool is_before(int64_t index, int64_t stop, int64_t step) { return step > 0 ? index < stop : index > stop; }

int64_t integer(const Frame& frame, const Instruction* instruction, int operand) {
  return static_cast<int64_t>(frame.slots[instruction->slot[operand]]);
}

}  // namespace

const Instruction* run_operation(Frame& frame, const Instruction* instruction) {
  frame.core->issue(frame, *instruction->site);
  return frame.owner == nullptr && frame.core->must_pause() ? frame.pause(instruction + 1) : instruction + 1;
}

const Instruction* jump(Frame& /*frame*/, const Instruction* instruction) { return instruction + instruction->jump; }

const Instruction* jump_back(Frame& frame, const Instruction* instruction) {
  const Instruction* target = instruction + instruction->jump;
  return --frame.fuel > 0 ? target : frame.pause(target);
}

const Instruction* jump_unless(Frame& frame, const Instruction* instruction) {
  return instruction + (frame.slots[instruction->slot[0]] != 0 ? 1 : instruction->jump);
}

const Instruction* enter_for(Frame& frame, const Instruction* instruction) {
  const int64_t start = integer(frame, instruction, 2);
  const int64_t step = integer(frame, instruction, 4);
  if (step == 0) halt_at(frame, instruction, Code::InvalidArgument, "the step of `range` is 0");
  frame.slots[instruction->slot[0]] = start;
  return instruction + (is_before(start, integer(frame, instruction, 3), step) ? 1 : instruction->jump);
}

const Instruction* repeat_for(Frame& frame, const Instruction* instruction) {
  const int64_t step = integer(frame, instruction, 4);
  int64_t next = 0;
  if (__builtin_add_overflow(integer(frame, instruction, 0), step, &next) ||
      !is_before(next, integer(frame, instruction, 3), step)) {
    return instruction + 1;
  }
  frame.slots[instruction->slot[0]] = next;
  return jump_back(frame, instruction);
}

const Instruction* end(Frame& frame, const Instruction* /*instruction*/) { return frame.pause(nullptr); }

}  // namespace handlers
}  // namespace tilepipe
