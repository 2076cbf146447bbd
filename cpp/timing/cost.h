// The time that one operation takes on the chip, from its cost class and the memory that it touched.
#pragma once

#include <array>

#include "layout/matrix.h"
#include "target/chip.h"

namespace tilepipe {
class Exec;
}

namespace tilepipe::timing {

struct Touch {
  int64_t rows = 0, cols = 0;
  DType dtype = DType::UInt8;
  Space space = Space::DDR;
  bool writes = false;
  // Whether its elements are adjacent.
  bool is_flat = true;

  static Touch of(const Matrix& matrix, Space space, bool writes);
  int64_t bytes() const { return bytes_of(dtype, rows * cols); }
};

// The first few accesses of an operation. Only vector and SIMT functions make more, and BodyCounts give their cost.
struct Footprint {
  std::array<Touch, 8> touches;
  size_t count = 0;

  const Touch* begin() const { return touches.data(); }
  const Touch* end() const { return touches.data() + count; }
};

// Leaves out global memory, whose speed depends on the other cores.
double cycles_of(const Exec& exec, const Footprint& footprint);

}  // namespace tilepipe::timing
