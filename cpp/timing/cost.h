// The time that one operation takes on the chip, from its cost class and the memory that it touched.
#pragma once

#include <array>

#include "events/work.h"
#include "ir/module.h"
#include "layout/matrix.h"
#include "target/control.h"
#include "target/rates.h"

namespace tilepipe::timing {

struct Touch {
  int64_t rows, cols;
  DType dtype;
  Space space;
  bool writes;
  // Whether its elements are adjacent.
  bool is_flat;
  // In a fractal layout: from one block of a row to the next, in blocks. Otherwise 1.
  int64_t block_stride;

  static Touch of(const Matrix& matrix, Space space, bool writes);
  int64_t bytes() const { return bytes_of(dtype, rows * cols); }
};

// The first few accesses of an operation. Only vector and SIMT functions make more, and their time has other sources.
struct Footprint {
  std::array<Touch, 8> touches;
  size_t count = 0;

  void add(const Touch& touch) {
    if (count < touches.size()) touches[count++] = touch;
  }
  const Touch* begin() const { return touches.data(); }
  const Touch* end() const { return touches.data() + count; }
};

struct Duration {
  double cycles = 0;
  // The part that bank conflicts cause.
  double conflict_cycles = 0;
};

// For an operation without a body, on any pipe but S. It leaves out global memory, whose speed depends on other cores.
Duration duration_of(const Op& op, const Footprint& footprint, const Control& control);

// For a SIMT function. `miss_share` is the part of its sectors that L2 does not have.
double cycles_of(const ThreadWork& work, double miss_share, const rates::Fitted& fitted);

}  // namespace tilepipe::timing
