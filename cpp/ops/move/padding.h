// The value that a tile's `pad` stands for.
#pragma once

#include <limits>

#include "ir/type.h"
#include "numerics/convert.h"

namespace tilepipe {

// Infinities where the type has them, and otherwise its limits.
inline uint64_t padding_of(const TileType& type) {
  if (type.pad <= Pad::Zero) return 0;
  const double infinity = std::numeric_limits<double>::infinity();
  const double limit = type.pad == Pad::Max ? infinity : -infinity;
  const uint64_t bits = from_double(limit, type.dtype);
  if (to_double(bits, type.dtype) == limit) return bits;
  return from_double(limit, type.dtype, {.overflow = Overflow::Saturate});
}

}  // namespace tilepipe
