#include "engines/vf/rehearsal.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "machine/block.h"
#include "support/integers.h"

namespace tilepipe::vf {
namespace {

constexpr int kRegisterSlots = slot_count(Kind::Register);

}  // namespace

void Rehearsal::start(const Body& body) {
  // Handlers may read the loop variables, at their usual slots.
  first_slot_ = static_cast<int32_t>(round_up(std::ssize(body.owner->site.body->slots), kRegisterSlots));
  frame.slots = storage_.reserve<Slot>(first_slot_ + kMaxValues * kRegisterSlots);
  std::fill_n(frame.slots, first_slot_, 0);
  frame.owner = body.owner;
  frame.saturates_floats = body.saturates_floats;
  frame.saturates_integers = body.saturates_integers;
  frame.streams = body.streams;
  for (Stream& stream : frame.streams) stream.bytes = {};
  core_ = *body.core;
  frame.core = &core_;
}

Kind Rehearsal::kind(int index) const {
  return index < results_ ? site().op->results[index]->type.kind : site().leaves[index - results_].kind;
}

DType Rehearsal::dtype(int index) const {
  return index < results_ ? site().op->results[index]->type.dtype : site().leaves[index - results_].dtype;
}

void Rehearsal::save(const Body& body, const Instruction& instruction) {
  const Site& site = *instruction.site;
  instruction_ = instruction;
  results_ = static_cast<int>(site.results.size());
  count_ = std::min(results_ + site.first_leaf.back(), kMaxValues);
  squeezed_ = body.core->squeezed;
  for (int index = 0, param = 0; index < count_; ++index) {
    instruction_.slot[index] = first_slot_ + index * kRegisterSlots;
    if (index < results_) continue;
    while (site.first_leaf[param + 1] <= index - results_) ++param;
    twins_[index] =
        static_cast<int>(std::find(&instruction.slot[results_], &instruction.slot[index], instruction.slot[index]) -
                         instruction.slot.data());
    steers_[index] = site.op->def->params[param].steers;
    std::memcpy(&saved_[index], body.slots + instruction.slot[index], slot_count(kind(index)) * sizeof(Slot));
  }
}

void Rehearsal::run() {
  core_.squeezed = squeezed_;
  // The real run has made its findings already.
  FindingLog kept = std::exchange(core_.block->findings, {});
  instruction_.handler(frame, &instruction_);
  core_.block->findings = std::move(kept);
}

}  // namespace tilepipe::vf
