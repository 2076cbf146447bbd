#include "check/clock.h"

namespace tilepipe {

LaunchClock join(const LaunchClock& a, const LaunchClock& b) {
  if (!a || !b) return a ? a : b;
  std::vector<BlockClock> both = *a;
  for (size_t block = 0; block < both.size(); ++block) join_into(both[block], (*b)[block]);
  if (both == *a) return a;
  if (both == *b) return b;
  return std::make_shared<const std::vector<BlockClock>>(std::move(both));
}

}  // namespace tilepipe
