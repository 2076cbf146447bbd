// Finds one element of a tile or a tensor, as scalar code addresses it.
#pragma once

#include <cstring>

#include "ir/builder.h"
#include "machine/exec.h"

namespace tilepipe {

// The argument `index` is a list with one integer for each dimension, or one integer that counts from the start.
void verify_element_index(const Call& call, int container, int index);

// The element as a 1 x 1 matrix, not yet accessed. Faults if it lies outside the container.
Matrix element_at(Exec& exec, int container, int index);

// One element, as a slot holds it. Blocks that race on a tensor race in these, so scripts/sanitize names them.
template <class T>
Slot peek(const std::byte* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return static_cast<Slot>(static_cast<int64_t>(value));
}

template <class T>
void poke(std::byte* address, Slot bits) {
  std::memcpy(address, &bits, sizeof(T));
}

}  // namespace tilepipe
