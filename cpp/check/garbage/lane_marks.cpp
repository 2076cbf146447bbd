#include "check/garbage/lane_marks.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "check/garbage/spreading.h"
#include "machine/block.h"
#include "support/integers.h"

namespace tilepipe {
namespace {

using vf::Mask, vf::Register;

constexpr int kRegisterSlots = slot_count(Kind::Register);

// In every dtype these are zero, numbers of both signs and of different sizes, and last a NaN or -1.
constexpr std::array<uint8_t, 5> kFillings{0x00, 0x3C, 0xC1, 0x47, 0xFF};

Mask& mask_in(Register& storage) { return reinterpret_cast<Mask&>(storage); }
const Mask& mask_in(const Register& storage) { return reinterpret_cast<const Mask&>(storage); }

uint64_t lane_at(const Register& source, int byte, int width) {
  uint64_t bits = 0;
  std::memcpy(&bits, source.bytes + byte, width);
  return bits;
}

}  // namespace

void LaneMarks::start(const vf::Body& body) {
  // Handlers may read the loop variables, at their usual slots.
  first_slot_ = static_cast<int32_t>(round_up(std::ssize(body.owner->site.body->slots), kRegisterSlots));
  frame_.slots = storage_.reserve<Slot>(first_slot_ + kMaxValues * kRegisterSlots);
  std::fill_n(frame_.slots, first_slot_, 0);
  frame_.owner = body.owner;
  frame_.saturates_floats = body.saturates_floats;
  frame_.saturates_integers = body.saturates_integers;
  frame_.streams = body.streams;
  for (vf::Stream& stream : frame_.streams) stream.bytes = {};
  core_ = *body.core;
  frame_.core = &core_;
}

Kind LaneMarks::kind(int index) const {
  const Site& site = *instruction_.site;
  return index < results_ ? site.op->results[index]->type.kind : site.leaves[index - results_].kind;
}

void LaneMarks::save(const vf::Body& body, const Instruction& instruction) {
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

Register& LaneMarks::scratch(int index) { return vf::operand<Register>(frame_, &instruction_, index); }

void LaneMarks::run() {
  core_.squeezed = squeezed_;
  // The real run has made its findings already.
  FindingLog kept = std::exchange(core_.block->findings, {});
  instruction_.handler(frame_, &instruction_);
  core_.block->findings = std::move(kept);
}

void LaneMarks::finish_register(int result) { marks[result].mark = std::ranges::max(marks[result].detail.bytes); }

void LaneMarks::replay(std::byte* ub) {
  frame_.ub = reinterpret_cast<uint8_t*>(ub);
  const ValueMarks* doubtful_mask = nullptr;
  for (int index = results_; index < count_; ++index) {
    const ValueMarks& own = marks[index];
    const bool is_data = !steers_[index] && (kind(index) == Kind::Register || kind(index) == Kind::Mask);
    scratch(index) = !is_data ? saved_[index] : (own.mark != 0 ? own.detail : Register{});
    if (results_ > 0 || !steers_[index] || kind(index) != Kind::Mask || own.mark == 0) continue;
    doubtful_mask = &own;
    const Mask &real = mask_in(saved_[index]), &doubt = own.bits();
    vf::set_mask(mask_in(scratch(index)), {real.bits[0] | doubt.bits[0], real.bits[1] | doubt.bits[1],
                                           real.bits[2] | doubt.bits[2], real.bits[3] | doubt.bits[3]});
  }
  if (doubtful_mask != nullptr && kind(vf::kAccessOperands) == Kind::Register) {
    const auto width = static_cast<int>(bytes_of(instruction_.site->leaves[vf::kAccessOperands].dtype));
    for (int byte = 0; byte < kRegisterBytes; byte += width) {
      if (vf::has_bit(doubtful_mask->bits(), byte))
        std::fill_n(scratch(vf::kAccessOperands).bytes + byte, width, computed(doubtful_mask->mark));
    }
  }
  run();
  for (int result = 0; result < results_; ++result) {
    marks[result].detail = scratch(result);
    if (kind(result) == Kind::Register) finish_register(result);
  }
}

void LaneMarks::fill_garbage(int index, uint8_t filling) {
  const ValueMarks& own = marks[index];
  Register& value = scratch(index);
  if (kind(index) == Kind::Register) {
    for (int byte = 0; byte < kRegisterBytes; ++byte)
      value.bytes[byte] = own.detail.bytes[byte] != 0 ? filling : value.bytes[byte];
  } else if (kind(index) == Kind::Mask) {
    const uint64_t bits = (filling & 1) != 0 ? ~uint64_t{0} : 0;
    auto word = [&](int i) { return (mask_in(value).bits[i] & ~own.bits().bits[i]) | (bits & own.bits().bits[i]); };
    vf::set_mask(mask_in(value), {word(0), word(1), word(2), word(3)});
  } else {
    std::fill_n(value.bytes, sizeof(Slot), filling);
  }
}

void LaneMarks::probe(bool only_steering) {
  auto is_varied = [&](int index) { return marks[index].mark != 0 && (steers_[index] || !only_steering); };
  Mark mark = 0;
  for (int index = results_; index < count_; ++index)
    mark = std::max(mark, is_varied(index) ? marks[index].mark : Mark{0});
  if (mark == 0) return;
  std::array<Register, 2> first;
  const size_t fillings = kFillings.size() - (is_stale(mark) ? 1 : 0);
  for (size_t round = 0; round < fillings; ++round) {
    for (int index = results_, varied = 0; index < count_; ++index) {
      scratch(index) = saved_[index];
      // Different operands get different fillings, or a difference of two would look constant.
      if (twins_[index] != index) {
        scratch(index) = scratch(twins_[index]);
      } else if (is_varied(index)) {
        fill_garbage(index, kFillings[varied++ == 0 || round == 0 ? round : round % (fillings - 1) + 1]);
      }
    }
    run();
    for (int result = 0; result < results_; ++result) {
      if (round == 0) first.at(result) = scratch(result);
      if (round > 0) add_differences(result, first.at(result), computed(mark));
    }
  }
}

void LaneMarks::add_differences(int result, const Register& first, Mark mark) {
  const Register& now = scratch(result);
  ValueMarks& own = marks[result];
  if (std::memcmp(&first, &now,
                  kind(result) == Kind::Mask ? sizeof(Mask::bits) : slot_count(kind(result)) * sizeof(Slot)) == 0)
    return;
  if (own.mark == 0) own.detail = {};
  if (kind(result) == Kind::Mask) {
    auto word = [&](int i) { return own.bits().bits[i] | (mask_in(first).bits[i] ^ mask_in(now).bits[i]); };
    vf::set_mask(own.bits(), {word(0), word(1), word(2), word(3)});
  }
  if (kind(result) != Kind::Register) {
    own.mark = std::max(own.mark, mark);
    return;
  }
  const DType dtype = instruction_.site->op->results[result]->type.dtype;
  const auto width = static_cast<int>(bytes_of(dtype));
  for (int byte = 0; byte < kRegisterBytes; byte += width) {
    const uint64_t a = lane_at(first, byte, width), b = lane_at(now, byte, width);
    const bool are_zeros = kFloats.has(dtype) && (a | b) << (65 - 8 * width) == 0;
    if (a != b && !are_zeros) std::fill_n(own.detail.bytes + byte, width, mark);
  }
  finish_register(result);
}

void LaneMarks::drop_masked(const Register& result) {
  bool has_sound_register = false;
  for (int index = results_; index < count_; ++index)
    has_sound_register = has_sound_register || (kind(index) == Kind::Register && marks[index].mark == 0);
  const DType dtype = instruction_.site->op->results[0]->type.dtype;
  if (!has_sound_register || !is_float(dtype)) return;
  const auto width = static_cast<int>(bytes_of(dtype));
  for (int byte = 0; byte < kRegisterBytes; byte += width) {
    const uint64_t bits = lane_at(result, byte, width);
    // Probing has already found the zeros that do not depend on the stale lane.
    if (is_stale(marks[0].detail.bytes[byte]) && bits != 0 && is_masked_out(bits, dtype))
      std::fill_n(marks[0].detail.bytes + byte, width, 0);
  }
  finish_register(0);
}

// Few values make a test for equality come out differently, so a comparison is not probed.
void LaneMarks::compare() {
  enum : uint8_t { kResult, kFirst, kSecond, kMask };
  const auto width = static_cast<int>(bytes_of(instruction_.site->op->results[0]->type.dtype));
  uint64_t words[4]{};
  Mark mark = 0;
  for (int byte = 0; byte < kRegisterBytes; byte += width) {
    Mark lane = marks[kMask].mark != 0 && vf::has_bit(marks[kMask].bits(), byte) ? marks[kMask].mark : 0;
    for (const int source : {kFirst, kSecond}) {
      const uint8_t* bytes = marks[source].detail.bytes + byte;
      if (marks[source].mark != 0 && vf::has_bit(mask_in(saved_[kMask]), byte))
        lane = std::max(lane, *std::max_element(bytes, bytes + width));
    }
    words[byte / 64] |= uint64_t{lane != 0} << byte % 64;
    mark = std::max(mark, lane);
  }
  vf::set_mask(marks[kResult].bits(), words);
  marks[kResult].mark = computed(mark);
}

}  // namespace tilepipe
