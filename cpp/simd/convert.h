// Kernels that convert strided runs of elements. Each equals convert_bits on every input.
//
// Every dtype converts to and from one hub, FP32 or INT64, so that any pair takes at most two kernels.
#pragma once

#include <cstddef>
#include <cstdint>

#include "numerics/convert.h"
#include "simd/transfer.h"

namespace tilepipe::simd {

struct Conversion {
  Rounding rounding = Rounding::NearestEven;
  // For float results.
  bool saturates = false, keeps_nan = true;
  // Integer results are clamped to this range.
  int64_t lowest = 0, highest = 0;
  // For floats of 8 bits and fewer. As the source: the FP32 bits of each code. As the result: the code for each BF16
  // value, and three bytes to spare.
  const void* table = nullptr;
};

using ConvertKernel = void (*)(std::byte* dst, const std::byte* src, const Runs& runs, const Conversion& how);

// Each gives null for a dtype that has no kernel. A 4-bit element takes a whole byte here.
struct ConvertKernels {
  // Never saturates.
  ConvertKernel (*to_f32)(DType from);
  ConvertKernel (*from_f32)(DType to, const Conversion& how);
  ConvertKernel (*to_int64)(DType from);
  ConvertKernel (*from_int64)(DType to);
  // Without the hub, for integers that INT32 holds.
  ConvertKernel (*between_integers)(DType from, DType to);
  // From FP32 to the FP32 value of an integer.
  ConvertKernel round_f32;
};

}  // namespace tilepipe::simd
