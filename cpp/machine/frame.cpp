#include "machine/frame.h"

#include <cstring>

#include "ir/geometry.h"
#include "machine/block.h"
#include "machine/exec.h"
#include "support/integers.h"

namespace tilepipe {

void TensorValue::make_dense(Layout layout, DType dtype) {
  int64_t step = 1;
  int axis = rank - 1;
  if (layout != Layout::ND && rank >= 2) {
    const int64_t rows = shape[rank - 2];
    const int64_t cols = shape[rank - 1];
    stride[rank - 2] = 1;
    stride[rank - 1] = rows;
    step = layout == Layout::DN ? saturating_mul(rows, cols)
                                : saturating_mul(round_up(rows, kFractalRows), round_up(cols, unit_elements(dtype)));
    axis -= 2;
  }
  for (; axis >= 0; --axis) {
    stride[axis] = step;
    step = saturating_mul(step, shape[axis]);
  }
}

void CapturedValues::take(const Site& site, const Values& source, const int32_t* from_slots) {
  slots.clear();
  tiles.clear();
  tensors.clear();
  for (size_t leaf = 0; leaf < site.leaves.size(); ++leaf) {
    Slot slot = source.slots[from_slots != nullptr ? from_slots[leaf] : leaf];
    if (site.leaves[leaf].kind == Kind::Tile) {
      tiles.push_back(source.tiles[slot]);
      slot = tiles.size() - 1;
    } else if (site.leaves[leaf].kind == Kind::Tensor) {
      tensors.push_back(source.tensors[slot]);
      slot = tensors.size() - 1;
    }
    slots.push_back(slot);
  }
}

void OwnedFrame::start(const Routine& routine, CoreState& runner) {
  slots = slot_storage_.reserve<Slot>(std::ssize(routine.slots) + routine.spare_slots);
  std::memcpy(slots, routine.slots.data(), routine.slots.size() * sizeof(Slot));
  tile_storage_.assign(routine.tile_count, {});
  tensor_storage_.assign(routine.tensor_count, {});
  tiles = tile_storage_.data();
  tensors = tensor_storage_.data();
  resume = routine.code.data();
  core = &runner;
  watchers = 0;
  runner.block->audience.tell<&Observer::frame_started>(Topic::Instructions, *this);
}

void OwnedFrame::bind(const Routine::Parameter& parameter, Slot slot, const Values& source) {
  slots[parameter.slot] = slot;
  if (parameter.kind == Kind::Tile) tiles[parameter.descriptor] = source.tiles[slot];
  if (parameter.kind == Kind::Tensor) tensors[parameter.descriptor] = source.tensors[slot];
  if (parameter.kind == Kind::Tile || parameter.kind == Kind::Tensor) slots[parameter.slot] = parameter.descriptor;
}

const Instruction* Frame::step(const Instruction* next) {
  const Audience& audience = core->block->audience;
  while (next != nullptr) {
    const Instruction& now = *next;
    audience.tell<&Observer::instruction_begins>(Topic::Instructions, *this, now);
    next = now.handler(*this, next);
    audience.tell<&Observer::instruction_ended>(Topic::Instructions, *this, now, next);
  }
  return nullptr;
}

Event event_at(const Frame& frame, const Site& site) {
  const CoreState& core = *frame.core;
  Event event;
  if (frame.owner != nullptr) {
    // What a body does counts as a part of the operation that runs it.
    event = frame.owner->event;
  } else {
    core.place(site, event);
  }
  event.site = &site;
  read_loops(frame, site, event.loops);
  return event;
}

void halt_at(const Frame& frame, const Instruction* instruction, Code code, std::string message, std::string help) {
  frame.core->block->halt(code, event_at(frame, *instruction->site),
                          {.message = std::move(message), .help = std::move(help)});
}

void report_at(const Frame& frame, const Instruction* instruction, Severity severity, Code code, std::string message,
               std::string help) {
  frame.core->block->report(code, severity, event_at(frame, *instruction->site), std::move(message), std::move(help));
}

}  // namespace tilepipe
