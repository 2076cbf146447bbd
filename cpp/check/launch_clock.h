// The part of a vector clock that concerns other blocks.
//
// It is an immutable tree, and clocks share the subtrees in which they agree. So a clock that differs from an older one
// in one block costs a few nodes, however many blocks the launch has.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <memory>
#include <span>

#include "target/chip.h"

namespace tilepipe {

// Each core has a lane for each pipe, and one more. See clock.h.
constexpr int kLanesPerCore = kPipeCount + 1;
constexpr int kLanes = kLanesPerCore * kCoresPerBlock;

using Tick = int32_t;
using BlockClock = std::array<Tick, kLanes>;

class LaunchClock {
 public:
  struct Node;

  // Every lane of every block is 0.
  LaunchClock() = default;
  LaunchClock(int64_t block, const BlockClock& lanes);
  explicit LaunchClock(std::span<const BlockClock> by_block);

  const BlockClock& operator[](int64_t block) const;
  explicit operator bool() const { return root_ != nullptr; }
  // Equal clocks that were made apart from each other may differ in this.
  const void* identity() const { return root_.get(); }
  bool operator==(const LaunchClock& other) const = default;

  // The higher and the lower of each pair of lanes. Each is one of the two clocks where it can be.
  friend LaunchClock join(const LaunchClock& a, const LaunchClock& b);
  friend LaunchClock meet(const LaunchClock& a, const LaunchClock& b);
  // A total order by contents, in which a clock comes before every clock that covers it.
  friend std::strong_ordering compare(const LaunchClock& a, const LaunchClock& b);

 private:
  explicit LaunchClock(std::shared_ptr<const Node> root) : root_(std::move(root)) {}

  std::shared_ptr<const Node> root_;
};

LaunchClock join(const LaunchClock& a, const LaunchClock& b);

}  // namespace tilepipe
