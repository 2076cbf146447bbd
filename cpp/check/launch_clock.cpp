#include "check/launch_clock.h"

#include <algorithm>
#include <atomic>
#include <numeric>

namespace tilepipe {

// A node of height h covers 8^h blocks. One that is lower than its place in the tree covers the first of that place's
// blocks. A subtree of zeros is null, so equal clocks have equal shapes.
struct LaunchClock::Node {
  int height;
  // Of all lanes below.
  int64_t sum;
};

namespace {

constexpr int kFanOutBits = 3, kFanOut = 1 << kFanOutBits;

using Node = LaunchClock::Node;
using Tree = std::shared_ptr<const Node>;
using Children = std::array<Tree, kFanOut>;

struct Leaf : Node {
  BlockClock lanes;
};
struct Branch : Node {
  Branch(Node node, Children below) : Node(node), children(std::move(below)) {}

  // Two chains of atomics can each keep a clock with all blocks, of which one covers the other. Remembering that spares
  // each join a walk over all that they have already compared.
  bool is_known_to_cover(const Branch& other) const { return covered[0] == other.id || covered[1] == other.id; }
  void note_cover(const Branch& other) const { covered[1] = covered[0].exchange(other.id); }

  Children children;
  // Unlike an address, it is never used again.
  const uint64_t id = ++count;
  mutable std::array<std::atomic<uint64_t>, 2> covered{};
  static inline std::atomic<uint64_t> count = 0;
};

const BlockClock& lanes_of(const Tree& leaf) { return static_cast<const Leaf&>(*leaf).lanes; }
const Branch& branch_of(const Tree& tree) { return static_cast<const Branch&>(*tree); }
const Children& children_of(const Tree& branch) { return branch_of(branch).children; }
int64_t sum_of(const Tree& tree) { return tree ? tree->sum : 0; }

Tree leaf(const BlockClock& lanes) {
  const int64_t sum = std::accumulate(lanes.begin(), lanes.end(), int64_t{0});
  return sum == 0 ? nullptr : std::make_shared<const Leaf>(Leaf{{0, sum}, lanes});
}

Tree branch(int height, Children children) {
  int64_t sum = 0;
  for (const Tree& child : children) sum += sum_of(child);
  if (sum == sum_of(children[0])) return children[0];
  return std::make_shared<const Branch>(Node{height, sum}, std::move(children));
}

Tree tree_of(std::span<const BlockClock> blocks) {
  if (blocks.size() == 1) return leaf(blocks[0]);
  int height = 1;
  while (blocks.size() > size_t{1} << kFanOutBits * height) ++height;
  const size_t share = size_t{1} << kFanOutBits * (height - 1);
  Children children;
  for (size_t i = 0; i * share < blocks.size(); ++i)
    children[i] = tree_of(blocks.subspan(i * share, std::min(share, blocks.size() - i * share)));
  return branch(height, std::move(children));
}

template <bool joins>
Tree combined(const Tree& a, const Tree& b) {
  if (a == b) return a;
  if (!a || !b) return joins ? (a ? a : b) : nullptr;
  const int height = std::max(a->height, b->height);
  const auto [small, large] = a->sum < b->sum ? std::tie(a, b) : std::tie(b, a);
  const bool are_branches = a->height > 0 && b->height > 0;
  if (are_branches && branch_of(large).is_known_to_cover(branch_of(small))) return joins ? large : small;
  BlockClock lanes;
  Children children;
  int64_t sum = 0;
  if (height == 0) {
    for (int lane = 0; lane < kLanes; ++lane) {
      const auto [low, high] = std::minmax(lanes_of(a)[lane], lanes_of(b)[lane]);
      sum += lanes[lane] = joins ? high : low;
    }
  }
  for (int i = 0; height > 0 && i < kFanOut; ++i) {
    static const Tree kZeros;
    auto child = [&](const Tree& tree) -> const Tree& {
      return tree->height == height ? children_of(tree)[i] : (i == 0 ? tree : kZeros);
    };
    children[i] = combined<joins>(child(a), child(b));
    sum += sum_of(children[i]);
  }
  // The result covers both or is covered by both, so it equals one that has the same sum.
  if (sum == (joins ? large : small)->sum) {
    if (are_branches) branch_of(large).note_cover(branch_of(small));
    return sum == a->sum ? a : b;
  }
  return height == 0 ? leaf(lanes) : branch(height, std::move(children));
}

std::strong_ordering order(const Tree& a, const Tree& b) {
  if (a == b) return std::strong_ordering::equal;
  if (sum_of(a) != sum_of(b)) return sum_of(a) <=> sum_of(b);
  if (a->height != b->height) return a->height <=> b->height;
  if (a->height == 0) return lanes_of(a) <=> lanes_of(b);
  return std::lexicographical_compare_three_way(children_of(a).begin(), children_of(a).end(), children_of(b).begin(),
                                                children_of(b).end(), order);
}

}  // namespace

LaunchClock::LaunchClock(int64_t block, const BlockClock& lanes) : root_(leaf(lanes)) {
  for (int height = 1; block != 0; ++height, block >>= kFanOutBits) {
    Children children;
    children[block % kFanOut] = std::move(root_);
    root_ = branch(height, std::move(children));
  }
}

LaunchClock::LaunchClock(std::span<const BlockClock> by_block) : root_(tree_of(by_block)) {}

const BlockClock& LaunchClock::operator[](int64_t block) const {
  static constexpr BlockClock kZeros{};
  for (const Tree* tree = &root_; *tree && block >> kFanOutBits * (*tree)->height == 0;) {
    if ((*tree)->height == 0) return lanes_of(*tree);
    const int shift = kFanOutBits * ((*tree)->height - 1);
    tree = &children_of(*tree)[block >> shift];
    block &= (int64_t{1} << shift) - 1;
  }
  return kZeros;
}

LaunchClock join(const LaunchClock& a, const LaunchClock& b) { return LaunchClock(combined<true>(a.root_, b.root_)); }
LaunchClock meet(const LaunchClock& a, const LaunchClock& b) { return LaunchClock(combined<false>(a.root_, b.root_)); }
std::strong_ordering compare(const LaunchClock& a, const LaunchClock& b) { return order(a.root_, b.root_); }

}  // namespace tilepipe
