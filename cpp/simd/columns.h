// Kernels on a scalar of each of many SIMT threads. Every value takes 64 bits, as numerics/convert.h passes them.
//
// Each equals what one thread's own instruction gives, bit for bit.
#pragma once

#include <cstddef>
#include <cstdint>

#include "numerics/lanewise.h"

namespace tilepipe::simd {

// A value for each thread, or one for all.
struct Lanes {
  const uint64_t* values;
  bool is_uniform = false;

  uint64_t operator[](int position) const { return values[is_uniform ? 0 : position]; }
};

struct Bounds {
  int64_t lowest, highest;
};

// Returns false if it has met a divisor of zero.
using ColumnKernel = bool (*)(uint64_t* result, Lanes a, Lanes b, int count);

// `count` is at least 1.
struct ColumnKernels {
  // Each of these two gives null if it has no kernel. A conversion is a scalar's, and ignores `b`.
  ColumnKernel (*operation)(Lanewise operation, DType dtype);
  ColumnKernel (*conversion)(DType from, DType to);

  void (*line)(uint64_t* result, uint64_t first, uint64_t step, int count);
  // a * factor + b, for numbers below 2^32 in `a` and `factor`.
  void (*scale_and_add)(uint64_t* result, Lanes a, uint64_t factor, Lanes b, int count);
  Bounds (*bounds)(const uint64_t* values, int count);
  // Sets a bit for each value whose truth is as wanted, and gives their number.
  int (*find_truths)(uint64_t* bits, const uint64_t* values, bool wanted, int count);
  // The end of an iteration of `for`: whether each index goes on, and the index, which steps only if it does.
  void (*advance)(uint64_t* next, uint64_t* goes_on, const uint64_t* indices, Lanes stops, int64_t step, int count);

  // Between values and adjacent elements of memory.
  void (*load)(uint64_t* result, const std::byte* elements, DType dtype, int count);
  void (*store)(std::byte* elements, const uint64_t* values, int width, int count);
};

}  // namespace tilepipe::simd
