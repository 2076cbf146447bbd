// What the records of SIMT operations share.
#pragma once

#include "ir/builder.h"
#include "machine/exec.h"
#include "numerics/convert.h"

namespace tilepipe::simt {

// Scalar argument `index` of an instruction that has one result.
inline Slot operand(const Frame& frame, const Instruction& instruction, int index) {
  return frame.slots[instruction.slot[1 + index]];
}
inline Slot& result(const Frame& frame, const Instruction& instruction) { return frame.slots[instruction.slot[0]]; }
inline DType operand_dtype(const Instruction& instruction, int index = 0) {
  return instruction.site->leaves[index].dtype;
}
inline DType result_dtype(const Instruction& instruction) { return instruction.site->op->results[0]->type.dtype; }

// The scalar parameters of a function. Unless `names` says otherwise, they are `value`, or `lhs`, `rhs` and `addend`.
// They also go by x, y, z and w, in that order, where none of `names` is among those.
using Names = std::array<std::string_view, 4>;
std::vector<Param> operands_named(int count, Names names = {});
// Converts the first `count` arguments to one dtype of `allowed`, and returns it. Literals follow the values.
DType unify(Call& call, int count, DTypeSet allowed);

// As to_double() and from_double(), but quick for FP32.
inline double real_of(Slot bits, DType dtype) { return dtype == DType::FP32 ? float_of(bits) : to_double(bits, dtype); }
inline Slot bits_of_real(double real, DType dtype) {
  return dtype == DType::FP32 ? bits_of_float(static_cast<float>(real)) : from_double(real, dtype);
}

}  // namespace tilepipe::simt
