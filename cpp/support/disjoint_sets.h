// Sets of numbers that can be joined.
#pragma once

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <vector>

namespace tilepipe {

class DisjointSets {
 public:
  explicit DisjointSets(size_t count = 0) : parents_(count) { std::iota(parents_.begin(), parents_.end(), 0); }

  // Gives the new number.
  size_t add() { return parents_.emplace_back(parents_.size()); }
  // The least of its set.
  size_t root_of(size_t member) {
    while (parents_[member] != member) member = parents_[member] = parents_[parents_[member]];
    return member;
  }
  void join(size_t a, size_t b) {
    const size_t one = root_of(a), other = root_of(b);
    parents_[std::max(one, other)] = std::min(one, other);
  }

 private:
  std::vector<size_t> parents_;
};

}  // namespace tilepipe
