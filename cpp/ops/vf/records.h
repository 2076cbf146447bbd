// What the records and handlers of vf operations share.
#pragma once

#include <cstring>
#include <initializer_list>

#include "ir/builder.h"
#include "numerics/convert.h"
#include "ops/vf/kernels.h"
#include "simd/dispatch.h"

namespace tilepipe::vf {

Param reg(std::string_view name, DTypeSet allowed = DTypeSet::all());
Param reg_or_mask(std::string_view name);
Param mask(std::string_view name = "preg");
Param merge_mode(std::string_view name = "mode");
// The register that the result is assigned to, as it was before. The front end passes it.
Param target(Implicit when = Implicit::TargetIfMerging);
Param cast_layout();
Param round_mode();

// For the dtypes that August's compiler takes.
constexpr DTypeSet kWithoutBF16 = kArithmetic - DType::BF16;
constexpr DTypeSet kWideLanes = kArithmetic - DTypeSet{DType::Int8, DType::UInt8};
constexpr DTypeSet kShortLanes = kScalarTypes - DTypeSet{DType::Int64, DType::UInt64};

enum class Merge : uint8_t { Zeroing, Merging };

// Adds an operation of `vf`. The device takes its operands by position and its options by keyword.
void add_operation(Registry& registry, OpDef def);
// Adds an operation that is one instruction, whose `verify` leaves the arguments as its handler wants them. It may end
// with merge_mode() and target(), if it has a mask().
void add_instruction(Registry& registry, OpDef def);

const ComputeKernels& compute_kernels();
const MoveKernels& move_kernels();
inline const SweepKernels& sweep_kernels() { return simd::kernels<SweepKernels>(); }

// The bytes of a lane. Two 4-bit elements share one.
inline int width_of(DType dtype) { return static_cast<int>(bytes_of(dtype)); }
inline int width_of(const Operand& operand) { return width_of(operand.dtype()); }
inline Type register_type(DType dtype) { return {Kind::Register, dtype}; }
inline Type mask_type(DType dtype) { return {Kind::Mask, dtype}; }

// The dtype that an optional argument gives, or `fallback`.
DType dtype_or(const Operand& argument, DType fallback);
// The same, for a `dtype` that reinterprets the lanes and so must keep their width.
DType same_width_dtype(const Call& call, int index, DType fallback);
// Two registers whose lanes have one width, or two masks.
void require_alike(const Call& call, int first, int second);
// A register with the scalar in each lane.
Value splat(Builder& builder, const Operand& scalar, DType dtype);
Value all_lanes(Builder& builder, DType dtype);
// `fresh` in the active lanes, and elsewhere what the target held, or undefined bytes if it held nothing.
Operand merged(Builder& builder, const Operand& old, const Operand& fresh, const Operand& active);
// The target, which must be a register.
const Operand& required_target(const Call& call, int index);

inline const Op& op_of(const Instruction* instruction) { return *instruction->site->op; }

// A lane's bits, as numerics/convert.h passes values.
inline uint64_t get_lane(const Register& source, int lane, DType dtype) {
  auto read = [&]<class T>(T value) -> uint64_t {
    std::memcpy(&value, source.bytes + lane * sizeof(T), sizeof(T));
    return value;
  };
  switch (bits_of(dtype)) {
    case 4: return extend(source.bytes[lane / 2] >> lane % 2 * 4, dtype);
    case 8: return extend(read(uint8_t{}), dtype);
    case 16: return extend(read(uint16_t{}), dtype);
    case 32: return extend(read(uint32_t{}), dtype);
    default: return read(uint64_t{});
  }
}

// A 4-bit lane must be zero before.
inline void set_lane(Register& result, int lane, DType dtype, uint64_t bits) {
  auto write = [&]<class T>(T value) { std::memcpy(result.bytes + lane * sizeof(T), &value, sizeof(T)); };
  switch (bits_of(dtype)) {
    case 4: result.bytes[lane / 2] |= (bits & 15) << lane % 2 * 4; break;
    case 8: write(static_cast<uint8_t>(bits)); break;
    case 16: write(static_cast<uint16_t>(bits)); break;
    case 32: write(static_cast<uint32_t>(bits)); break;
    default: write(bits);
  }
}

// Calls `visit` with the number of each active lane, in rising order.
template <class Visit>
void for_each_active(const Mask& active, int width, Visit visit) {
  const int shift = __builtin_ctz(width);
  const uint64_t starts = lane_starts(width);
  for (int word = 0; word < 4; ++word) {
    for (uint64_t bits = active.bits[word] & starts; bits != 0; bits &= bits - 1)
      visit((64 * word + __builtin_ctzll(bits)) >> shift);
  }
}

// Writes the instruction's register: `lane(i)` in each active lane, and zero elsewhere.
template <class Lane>
const Instruction* map_lanes(Frame& frame, const Instruction* instruction, const Mask& active, Lane lane) {
  const DType dtype = op_of(instruction).results[0]->type.dtype;
  Register result{};
  for_each_active(active, width_of(dtype), [&](int i) { set_lane(result, i, dtype, lane(i)); });
  operand<Register>(frame, instruction, 0) = result;
  return instruction + 1;
}

}  // namespace tilepipe::vf
