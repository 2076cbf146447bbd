// Kernels that combine rows of elements lane by lane, compare and select them, and reduce them.
#pragma once

#include <cstddef>
#include <cstdint>

#include "numerics/lanewise.h"

namespace tilepipe::simd {

struct Source {
  const std::byte* data;
  // In bytes. Zero repeats one row.
  int64_t pitch;
  // Whether each row is one element, repeated along it.
  bool broadcast;
};

constexpr int kMaxSources = 3;

// A source may be the destination itself, but may not overlap it in any other way.
struct Rows {
  std::byte* dst;
  int64_t dst_pitch;
  int64_t rows, cols;
  Source sources[kMaxSources];
};

using RowKernel = void (*)(const Rows& problem);
using CompareKernel = void (*)(const Rows& problem, Lanewise comparison);

// Each function of these tables returns null if it has no kernel. In a mask, bit c % 8 of byte c / 8 of a row stands
// for column c.
struct ElementwiseKernels {
  // Integers wrap. There is no remainder of floats.
  RowKernel (*lanewise)(Lanewise operation, DType dtype);
  // Whether any element of the first source has all its bits clear.
  bool (*has_zero)(const Rows& problem, DType dtype);
};

struct MaskKernels {
  // Writes a mask. The spare bits of each row's last byte are zero.
  CompareKernel (*compare)(DType dtype);
  // The sources are what a set bit picks, what a clear bit picks, and the mask.
  RowKernel (*select)(DType dtype);
};

struct ReduceKernels {
  // Add, Mul, Max or Min of each row of FP32. Column c goes into partial result c % 64, in rising order. Then the upper
  // half of the partial results goes into the lower, until one is left. Integers wrap, and also have Or.
  RowKernel (*each_row)(Lanewise operation, DType dtype);
};

}  // namespace tilepipe::simd
