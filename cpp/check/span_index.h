// Finds, in a growing list of spans with times, those that may meet a span, without looking at each.
#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "check/clock.h"
#include "layout/span.h"

namespace tilepipe {

class SpanIndex {
 public:
  size_t size() const { return size_; }
  void add(const Span& span, Tick time);
  void clear();
  // The greatest position p <= end such that entry p - 1 may meet `span` and be later than `time`, or 0.
  size_t skip(size_t end, const Span& span, Tick time) const;

 private:
  // Bounds a group of spans by address and, if all have one stride, by column: tall tiles differ only in that.
  struct Box {
    int64_t begin, end;
    // 0 if the columns say nothing.
    int64_t stride, first_column, end_column;
    Tick time;
  };
  static constexpr size_t kFanOutBits = 3;

  static Box box_of(const Span& span, Tick time);

  // Level l has a box for each 8^(l + 1) entries.
  std::array<std::vector<Box>, 6> levels_;
  size_t size_ = 0;
};

}  // namespace tilepipe
