// What the cycle model knows of a kernel before it runs.
#pragma once

#include <cstdint>
#include <vector>

#include "ir/diagnostics.h"
#include "numerics/lanewise.h"

namespace tilepipe {

// Which rate of the chip sets an operation's duration.
enum class Cost : uint8_t {
  Scalar,
  Sync,
  Transfer,
  Matmul,
  // The rest are the vector unit's. This one is an addition, a conversion, or anything without a rate of its own.
  Vector,
  // A maximum or a logical operation.
  Quick,
  Product,
  Select,
  // An exponential, a logarithm, a root or a division, and two of those in a row.
  Slow,
  TwiceSlow,
  // From all lanes to one, and back.
  Fold,
  Spread,
  // It finds a place for each lane by itself.
  Indexed,
  Sort,
};

constexpr Cost cost_of(Lanewise operation) {
  using namespace lanewise;
  if (operation == Rsqrt) return Cost::TwiceSlow;
  if (Set{Exp, Log, Log2, Log10, Sqrt, Recip, Div, Rem, ExpDif}.has(operation)) return Cost::Slow;
  if (Set{Mul, MulAdd, Prelu}.has(operation)) return Cost::Product;
  return (kBitwise | kShifts | Set{Abs, Relu, Max, Min}).has(operation) ? Cost::Quick : Cost::Vector;
}

// One instruction of a vector function, as it was written.
struct RegisterInstruction {
  // None only passes registers on, and takes no time.
  enum class Unit : uint8_t { None, Compute, Load, Store, Barrier };

  Unit unit = Unit::None;
  Cost cost = Cost::Scalar;
  // The width of its lanes.
  uint8_t lane_bytes = 4;
  // For a barrier: the bits of engines/vf/accesses.h.
  uint8_t orders = 0;
  // For an access: how far apart its blocks of 32 bytes lie, in blocks.
  int64_t block_stride = 1;
  // Registers and masks, numbered through their function.
  std::vector<int32_t> results, sources;
  LocationRef location;
};

// Instructions with no control flow between them.
using Stretch = std::vector<RegisterInstruction>;

}  // namespace tilepipe
