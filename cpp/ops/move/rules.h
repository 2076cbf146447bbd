// Portability rules for the transfers.
#pragma once

#include "ir/portability.h"
#include "machine/exec.h"

namespace tilepipe {

Rules load_rules();
Rules store_rules();
// For `move` and `insert`.
Rules tile_transfer_rules();
Rules transposing_move_rules();

// For the ways out of L0C: those that all share, and those of `move` and `insert`.
Rules fixpipe_rules();
Rules accumulator_move_rules();

inline Rules operator+(Rules first, const Rules& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace tilepipe
