#include "machine/printout.h"

#include <algorithm>

#include "support/text.h"

namespace tilepipe {

void Printout::add(int block, std::string_view text) {
  const std::lock_guard lock(mutex_);
  if (!wants(block)) return;
  by_block_[block] += text;
  size_ += text.size();
  // Cutting from the end leaves the same bytes in whatever order the blocks came.
  while (size_ > kLimit) {
    auto& [last, kept] = *by_block_.rbegin();
    const size_t cut = std::min(size_ - kLimit, kept.size());
    first_cut_ = last;
    size_ -= cut;
    kept.resize(kept.size() - cut);
    if (kept.empty()) by_block_.erase(std::prev(by_block_.end()));
  }
}

std::string Printout::take() {
  std::string text;
  for (const auto& [block, part] : by_block_) text += part;
  if (first_cut_ != kUncut) text += cat("\n[the output of a launch is cut after ", kLimit >> 20, " MiB]\n");
  by_block_.clear();
  size_ = 0;
  first_cut_ = kUncut;
  return text;
}

}  // namespace tilepipe
