#include "machine/unit_flags.h"

#include <algorithm>

#include "layout/span.h"
#include "support/integers.h"

namespace tilepipe {

std::span<const int> UnitFlags::under(const Matrix& accumulator) {
  const int64_t count = info_of(Space::Acc).size / kUnitFlagBytes;
  flags.resize(count);
  thread_local std::vector<int> indices;
  indices.clear();
  thread_local std::vector<Span> spans;
  spans.clear();
  // The hardware computes and reads whole fractals.
  append_spans(accumulator.resized(round_up(accumulator.rows, kFractalRows), round_up(accumulator.cols, kFractalRows)),
               spans);
  for (const Span& span : spans) {
    for (int64_t run = 0, begin = span.offset; run < span.count; ++run, begin += span.stride) {
      const int64_t end = std::min(count, ceil_div(begin + span.length, kUnitFlagBytes));
      for (int64_t i = begin / kUnitFlagBytes; i < end; ++i) indices.push_back(static_cast<int>(i));
    }
  }
  return indices;
}

bool UnitFlags::are_all(const Matrix& accumulator, bool wanted) {
  for (const int index : under(accumulator)) {
    if (flags[index].is_set == wanted) continue;
    blocker = flags[index].last;
    return false;
  }
  return true;
}

}  // namespace tilepipe
