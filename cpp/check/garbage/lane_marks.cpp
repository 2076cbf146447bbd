#include "check/garbage/lane_marks.h"

#include <algorithm>
#include <cstring>

#include "check/garbage/spreading.h"

namespace tilepipe {
namespace {

using vf::kFillings, vf::Mask, vf::Register;

uint64_t lane_at(const Register& source, int byte, int width) {
  uint64_t bits = 0;
  std::memcpy(&bits, source.bytes + byte, width);
  return bits;
}

}  // namespace

void LaneMarks::finish_register(int result) { marks[result].mark = std::ranges::max(marks[result].detail.bytes); }

void LaneMarks::replay(std::byte* ub) {
  frame.ub = reinterpret_cast<uint8_t*>(ub);
  const ValueMarks* doubtful_mask = nullptr;
  for (int index = results(); index < count(); ++index) {
    const ValueMarks& own = marks[index];
    const bool is_data = !steers(index) && (kind(index) == Kind::Register || kind(index) == Kind::Mask);
    scratch(index) = !is_data ? saved(index) : (own.mark != 0 ? own.detail : Register{});
    if (results() > 0 || !steers(index) || kind(index) != Kind::Mask || own.mark == 0) continue;
    doubtful_mask = &own;
    const Mask &real = mask_in(saved(index)), &doubt = own.bits();
    vf::set_mask(mask_in(scratch(index)), {real.bits[0] | doubt.bits[0], real.bits[1] | doubt.bits[1],
                                           real.bits[2] | doubt.bits[2], real.bits[3] | doubt.bits[3]});
  }
  if (doubtful_mask != nullptr && kind(vf::kAccessOperands) == Kind::Register) {
    const auto width = static_cast<int>(bytes_of(site().leaves[vf::kAccessOperands].dtype));
    for (int byte = 0; byte < kRegisterBytes; byte += width) {
      if (vf::has_bit(doubtful_mask->bits(), byte))
        std::fill_n(scratch(vf::kAccessOperands).bytes + byte, width, computed(doubtful_mask->mark));
    }
  }
  run();
  for (int result = 0; result < results(); ++result) {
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
  auto is_varied = [&](int index) { return marks[index].mark != 0 && (steers(index) || !only_steering); };
  Mark mark = 0;
  for (int index = results(); index < count(); ++index)
    mark = std::max(mark, is_varied(index) ? marks[index].mark : Mark{0});
  if (mark == 0) return;
  std::array<Register, 2> first;
  const size_t fillings = kFillings.size() - (is_stale(mark) ? 1 : 0);
  for (size_t round = 0; round < fillings; ++round) {
    for (int index = results(), varied = 0; index < count(); ++index) {
      scratch(index) = saved(index);
      // Different operands get different fillings, or a difference of two would look constant.
      if (twin(index) != index) {
        scratch(index) = scratch(twin(index));
      } else if (is_varied(index)) {
        fill_garbage(index, kFillings[varied++ == 0 || round == 0 ? round : round % (fillings - 1) + 1]);
      }
    }
    run();
    for (int result = 0; result < results(); ++result) {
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
  const DType dtype = site().op->results[result]->type.dtype;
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
  for (int index = results(); index < count(); ++index)
    has_sound_register = has_sound_register || (kind(index) == Kind::Register && marks[index].mark == 0);
  const DType dtype = site().op->results[0]->type.dtype;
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
  const auto width = static_cast<int>(bytes_of(site().op->results[0]->type.dtype));
  uint64_t words[4]{};
  Mark mark = 0;
  for (int byte = 0; byte < kRegisterBytes; byte += width) {
    Mark lane = marks[kMask].mark != 0 && vf::has_bit(marks[kMask].bits(), byte) ? marks[kMask].mark : 0;
    for (const int source : {kFirst, kSecond}) {
      const uint8_t* bytes = marks[source].detail.bytes + byte;
      if (marks[source].mark != 0 && vf::has_bit(mask_in(saved(kMask)), byte))
        lane = std::max(lane, *std::max_element(bytes, bytes + width));
    }
    words[byte / 64] |= uint64_t{lane != 0} << byte % 64;
    mark = std::max(mark, lane);
  }
  vf::set_mask(marks[kResult].bits(), words);
  marks[kResult].mark = computed(mark);
}

}  // namespace tilepipe
