// The unit flags of L0C, by which a matmul and the read of its result wait for each other with no other sync.
#pragma once

#include <span>
#include <vector>

#include "events/event.h"
#include "layout/matrix.h"

namespace tilepipe {

struct UnitFlags {
  struct Flag {
    bool is_set = false;
    // The last operation with a `phase` on these bytes.
    Event last;
  };

  // The indices in `flags` of those under an accumulator. Valid until the next call on this thread.
  std::span<const int> under(const Matrix& accumulator);
  bool are_all(const Matrix& accumulator, bool wanted);

  // Empty until a kernel uses phases.
  std::vector<Flag> flags;
  // The `last` of the flag for which are_all() last failed. Its site is null if there is none.
  Event blocker;
};

}  // namespace tilepipe
