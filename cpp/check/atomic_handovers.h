// Finds the atomics with which a kernel's text means to order two accesses of different blocks.
#pragma once

#include "check/placement.h"

namespace tilepipe {

struct Handover {
  enum class Kind : uint8_t {
    // The text shows no such plan.
    None,
    // The first access comes before an atomic, and the second waits for the result of one.
    Signal,
    // Both lie between a spin and a later atomic.
    Lock,
    // Both lie in a loop that takes its work by an atomic.
    Queue,
  };

  Kind kind = Kind::None;
  // For a signal or a lock: the scalar atomic or the SIMT launch that lets the other block go on.
  const Site* release = nullptr;
};

// For cores of one kind. `first` stands before `second` in the text, or is the same.
Handover handover_between(const Program& program, CoreKind kind, const Placement& first, const Placement& second);

}  // namespace tilepipe
