// Which work of a block has ended when other work starts, under the sync in its log and any that is added.
#pragma once

#include "repair/log.h"

namespace tilepipe::repair {

// One set with its wait. Each stands before the item of its spot.
struct Link {
  Spot set, wait;
  // At one place the sets come first, then the waits, and then the sets that are late.
  bool is_late = false;
};

// The link that orders just what a demand asks for.
inline Link link_for(const Demand& demand) {
  return {{demand.earlier.core, demand.earlier.item + 1, demand.earlier.pipe}, demand.later};
}

class Order {
 public:
  Order(const BlockLog& log, std::span<const Link> added);

  // Nothing else holds then.
  bool deadlocks() const { return deadlocks_; }
  // All work of the lane before the item that this gives has ended when `work` starts.
  int32_t ended_before(const Spot& work, int lane) const { return clocks_[node_of_[work.core][work.item]][lane]; }
  bool holds(const Spot& earlier, const Spot& later) const {
    return ended_before(later, earlier.lane()) > earlier.item;
  }

 private:
  using Clock = std::array<int32_t, timing::kBlockLanes>;
  struct Node {
    int lane;
    // The end of its lane's work, with its own.
    int32_t work_end;
    // It knows what these knew: the node before it on its lane, and the last of the scalar unit.
    int32_t previous, issuer;
    // It also waits for the work of their lanes.
    std::vector<int32_t> sources;
  };
  class Builder;

  void run();

  std::vector<Node> nodes_;
  std::vector<Clock> clocks_;
  std::array<std::vector<int32_t>, kCoresPerBlock> node_of_;
  bool deadlocks_ = false;
};

}  // namespace tilepipe::repair
