#include "check/span_index.h"

#include <algorithm>

namespace tilepipe {

SpanIndex::Box SpanIndex::box_of(const Span& span, Tick time) {
  const int64_t column = span.count > 1 ? span.offset % span.stride : 0;
  const bool has_columns = span.count > 1 && column + span.length <= span.stride;
  return {span.offset, span.end(), has_columns ? span.stride : 0, column, column + span.length, time};
}

void SpanIndex::add(const Span& span, Tick time) {
  const Box box = box_of(span, time);
  size_t position = size_++;
  for (std::vector<Box>& level : levels_) {
    position >>= kFanOutBits;
    if (position == level.size()) level.push_back(box);
    Box& all = level[position];
    all = {std::min(all.begin, box.begin),
           std::max(all.end, box.end),
           all.stride == box.stride ? box.stride : 0,
           std::min(all.first_column, box.first_column),
           std::max(all.end_column, box.end_column),
           std::max(all.time, box.time)};
  }
}

void SpanIndex::clear() {
  for (std::vector<Box>& level : levels_) level.clear();
  size_ = 0;
}

size_t SpanIndex::skip(size_t end, const Span& span, Tick time) const {
  const Box box = box_of(span, time);
  auto misses = [&](const Box& all) {
    return all.time <= time || all.end <= box.begin || box.end <= all.begin ||
           (all.stride != 0 && all.stride == box.stride &&
            (all.end_column <= box.first_column || box.end_column <= all.first_column));
  };
  while (end > 0) {
    size_t shift = 0;
    for (const std::vector<Box>& level : levels_) {
      if (!misses(level[(end - 1) >> (shift + kFanOutBits)])) break;
      shift += kFanOutBits;
    }
    if (shift == 0) break;
    end = (end - 1) >> shift << shift;
  }
  return end;
}

}  // namespace tilepipe
