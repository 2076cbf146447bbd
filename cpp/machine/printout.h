// What a launch prints, in the order of its blocks whichever threads ran them.
#pragma once

#include <atomic>
#include <cstddef>
#include <limits>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

namespace tilepipe {

class Printout {
 public:
  // The output is cut after this many bytes.
  static constexpr size_t kLimit = size_t{8} << 20;

  // False once nothing more from this block can be kept.
  bool wants(int block) const { return block < first_cut_; }
  void add(int block, std::string_view text);
  std::string take();

 private:
  static constexpr int kUncut = std::numeric_limits<int>::max();

  std::mutex mutex_;
  std::map<int, std::string> by_block_;
  size_t size_ = 0;
  std::atomic<int> first_cut_ = kUncut;
};

}  // namespace tilepipe
