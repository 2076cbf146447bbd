// The values of a vector function as they lie in its frame, and what its handlers do for each access to UB.
#pragma once

#include <cstdint>

#ifdef __BMI2__
#include <immintrin.h>
#endif

#include "engines/vf/accesses.h"
#include "machine/frame.h"

namespace tilepipe::vf {

// The unit of alignment and of block-strided access.
constexpr int kBlockBytes = 32;
constexpr int kBlocks = kRegisterBytes / kBlockBytes;

struct alignas(64) [[gnu::may_alias]] Register {
  uint8_t bytes[kRegisterBytes];
};

// One bit for each byte of a register. A lane is active if the bit of its first byte is set.
struct [[gnu::may_alias]] Mask {
  uint64_t bits[4];
  // The same, with one bit for each lane of 2 and of 4 bytes.
  uint64_t lanes16[2];
  uint64_t lanes32;
};

// A byte of UB, and the bytes of the tile that it was derived from.
struct [[gnu::may_alias]] TilePointer {
  int64_t address, begin, end, declaration;
};

// The latest accesses of one instruction, while they have one shape and are evenly spaced.
struct Trail {
  int64_t next = 0;
  int64_t step = 0;
  int64_t count = 0;
  // See shape_of(). Zero if there are none.
  int64_t shape = 0;
  // Whether any store of the instruction has changed a byte.
  bool has_changed = false;
};

// For BodyFrame::flagged_units, with none set.
extern const uint8_t* const kNoUnits;

struct BodyFrame : OwnedFrame {
  uint8_t* ub = nullptr;
  // By instruction. Null if no observer wants the accesses.
  Trail* trails = nullptr;
  // One bit for each byte of UB with a pending store: one made since the last barrier between stores and loads.
  uint8_t* stored = nullptr;
  // A byte for each block of UB. The observers are told before a load reads one that is not 0.
  const uint8_t* flagged_units = kNoUnits;
  // Whether an observer has started to watch in the middle of the running instruction.
  bool is_diverted = false;
  // Whether conversions to floats may saturate, and whether integer arithmetic does.
  bool saturates_floats = false;
  bool saturates_integers = false;
};

// One access of an instruction whose operands start at slot `first`.
struct Touch {
  const Instruction* instruction;
  int first;
  bool writes;
};

// Checks and records an access. Returns false if it must not be made.
bool admit(Frame& frame, Touch touch, int64_t address, int64_t bytes, int alignment);
void check_alignment(Frame& frame, Touch touch, int64_t address, int alignment);
// For an access within its tile that does not continue its trail.
void restart_trail(Frame& frame, Touch touch, int64_t address, int64_t shape);
// For a load within its tile that meets set bits of `stored`.
void meet_stores(Frame& frame, Touch touch, int64_t address, int64_t bytes);
// For a load that reads flagged units. Without `bytes`, for an instruction that is about to make garbage. The handler
// must then end with after_load().
void meet_flagged(Frame& frame, const Instruction* instruction, int64_t address = 0, int64_t bytes = 0);
const Instruction* divert(Frame& frame, const Instruction* instruction);
void tell_access(Frame& frame, Touch touch, int64_t address, int64_t shape);

// Each SIMD target has its own copy of these.
namespace {  // NOLINT(cert-dcl59-cpp, misc-anonymous-namespace-in-header)

template <class T>
inline T& operand(Frame& frame, const Instruction* instruction, int slot) {
  return *reinterpret_cast<T*>(frame.slots + instruction->slot[slot]);
}

inline BodyFrame& body_of(Frame& frame) { return static_cast<BodyFrame&>(frame); }

inline const Instruction* after_load(Frame& frame, const Instruction* instruction) {
  if (body_of(frame).is_diverted) [[unlikely]]
    return divert(frame, instruction);
  return instruction + 1;
}

// In place of an address that has overflowed, and must not wrap back into UB.
constexpr int64_t kOverflowed = INT64_MIN;

// `count` units of `bytes` each beyond `address`. The count is a signed number.
inline int64_t advanced(int64_t address, Slot count, int64_t bytes) {
  int64_t offset = 0;
  if (__builtin_mul_overflow(static_cast<int64_t>(count), bytes, &offset) ||
      __builtin_add_overflow(address, offset, &address)) [[unlikely]]
    return kOverflowed;
  return address;
}

inline int64_t address_of(Frame& frame, Touch touch) {
  auto part = [&](int slot) { return operand<Slot>(frame, touch.instruction, touch.first + slot); };
  return advanced(static_cast<int64_t>(part(kPointer)), part(kIndex), static_cast<int64_t>(part(kScale)));
}

// A run of bytes, or with a `pitch` eight blocks that far apart.
constexpr int64_t shape_of(int64_t bytes, int64_t pitch = 0) { return pitch << 32 | bytes; }

inline Trail& trail_of(Frame& frame, Touch touch) {
  return body_of(frame).trails[operand<Slot>(frame, touch.instruction, touch.first + kNumber)];
}

inline void extend_trail(Frame& frame, Touch touch, int64_t address, int64_t shape) {
  if (frame.watchers > 0) [[unlikely]]
    tell_access(frame, touch, address, shape);
  Trail& trail = trail_of(frame, touch);
  if (address != trail.next || shape != trail.shape) [[unlikely]] {
    restart_trail(frame, touch, address, shape);
    return;
  }
  trail.next += trail.step;
  ++trail.count;
}

// Bits 0, 2, 4 and so on, moved together.
inline uint64_t even_bits(uint64_t bits) {
#ifdef __BMI2__
  return _pext_u64(bits, 0x5555555555555555);
#else
  bits &= 0x5555555555555555;
  bits = (bits | bits >> 1) & 0x3333333333333333;
  bits = (bits | bits >> 2) & 0x0F0F0F0F0F0F0F0F;
  bits = (bits | bits >> 4) & 0x00FF00FF00FF00FF;
  bits = (bits | bits >> 8) & 0x0000FFFF0000FFFF;
  return (bits | bits >> 16) & 0xFFFFFFFF;
#endif
}

// The low 32 bits, moved to bits 0, 2, 4 and so on.
inline uint64_t spread_bits(uint64_t bits) {
#ifdef __BMI2__
  return _pdep_u64(bits, 0x5555555555555555);
#else
  bits &= 0xFFFFFFFF;
  bits = (bits | bits << 16) & 0x0000FFFF0000FFFF;
  bits = (bits | bits << 8) & 0x00FF00FF00FF00FF;
  bits = (bits | bits << 4) & 0x0F0F0F0F0F0F0F0F;
  bits = (bits | bits << 2) & 0x3333333333333333;
  return (bits | bits << 1) & 0x5555555555555555;
#endif
}

// The only way to write a mask.
inline void set_mask(Mask& mask, const uint64_t (&bits)[4]) {
  const uint64_t low = even_bits(bits[0]) | even_bits(bits[1]) << 32;
  const uint64_t high = even_bits(bits[2]) | even_bits(bits[3]) << 32;
  mask = {{bits[0], bits[1], bits[2], bits[3]}, {low, high}, even_bits(low) | even_bits(high) << 32};
}

inline bool has_bit(const Mask& mask, int byte) { return (mask.bits[byte / 64] >> byte % 64 & 1) != 0; }

// The bit of each lane's first byte.
constexpr uint64_t lane_starts(int width) { return ~uint64_t{0} / ((uint64_t{1} << width) - 1); }

template <int width>
inline bool is_full(const Mask& mask) {
  if constexpr (width == 4) return ~mask.lanes32 == 0;
  if constexpr (width == 2) return ~(mask.lanes16[0] & mask.lanes16[1]) == 0;
  return (~(mask.bits[0] & mask.bits[1] & mask.bits[2] & mask.bits[3]) & lane_starts(width)) == 0;
}

}  // namespace
}  // namespace tilepipe::vf
