// Kernels that combine rows of elements lane by lane.
#pragma once

#include <cstddef>
#include <cstdint>

#include "numerics/dtype.h"

namespace tilepipe::simd {

struct Source {
  const std::byte* data;
  // In bytes. Zero repeats one row.
  int64_t pitch;
  // Whether each row is one element, repeated along it.
  bool broadcast;
};

enum class Binary : uint8_t { Add, Sub, Mul };

using BinaryKernel = void (*)(std::byte* dst, int64_t dst_pitch, Source lhs, Source rhs, int64_t rows, int64_t cols);

struct ElementwiseKernels {
  // Null where the operation has no meaning for the dtype. Only `rhs` may broadcast.
  BinaryKernel (*binary)(Binary operation, DType dtype);
};

}  // namespace tilepipe::simd
