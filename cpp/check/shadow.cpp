#include "check/shadow.h"

#include <algorithm>
#include <cstring>

#include "support/integers.h"
#include "target/chip.h"

namespace tilepipe {

bool all_zero(const void* bytes, int64_t count) {
  const auto* first = static_cast<const uint8_t*>(bytes);
  return count <= 0 || (*first == 0 && (count == 1 || std::memcmp(first, first + 1, count - 1) == 0));
}

void Shadow::reach(int64_t end) {
  constexpr int64_t kStep = 128;
  if (end > std::ssize(units_) * kUnitBytes) units_.resize(round_up(ceil_div(end, kUnitBytes), kStep), kFreshUnit);
}

bool Shadow::units_are_defined(int64_t begin, int64_t end) const {
  return all_zero(&units_[begin / kUnitBytes], ceil_div(end, kUnitBytes) - begin / kUnitBytes);
}

bool Shadow::is_defined(const Span& span) {
  reach(span.end());
  if (units_are_defined(span.offset, span.end())) return true;
  for (int64_t run = 0, begin = span.offset; run < span.count; ++run, begin += span.stride) {
    if (!is_defined(begin, begin + span.length)) return false;
  }
  return true;
}

bool Shadow::is_defined(int64_t begin, int64_t end) {
  // The usual mixed unit is the last of a row.
  const int64_t last = (end - 1) / kUnitBytes * kUnitBytes;
  if (begin < last && units_are_defined(begin, last)) begin = last;
  while (begin < end) {
    const int64_t unit = begin / kUnitBytes;
    const int64_t next = std::min(end, (unit + 1) * kUnitBytes);
    if (units_[unit] == kFreshUnit) return false;
    if (units_[unit] == kMixedUnit) {
      const Mark* marks = mix(unit);
      if (!all_zero(marks + begin % kUnitBytes, next - begin)) return false;
      if (all_zero(marks, kUnitBytes)) units_[unit] = kDefinedUnit;
    }
    begin = next;
  }
  return true;
}

void Shadow::define(const Span& span) {
  reach(span.end());
  if (units_are_defined(span.offset, span.end())) return;
  for (int64_t run = 0, begin = span.offset; run < span.count; ++run, begin += span.stride)
    define(begin, begin + span.length);
}

void Shadow::define(int64_t begin, int64_t end) {
  const int64_t whole_begin = std::min(end, round_up(begin, kUnitBytes));
  const int64_t whole_end = std::max(whole_begin, end / kUnitBytes * kUnitBytes);
  define_within_unit(begin, whole_begin);
  std::fill(units_.begin() + whole_begin / kUnitBytes, units_.begin() + whole_end / kUnitBytes, kDefinedUnit);
  define_within_unit(whole_end, end);
}

void Shadow::define_within_unit(int64_t begin, int64_t end) {
  if (begin == end || units_[begin / kUnitBytes] == kDefinedUnit) return;
  std::fill_n(mix(begin / kUnitBytes) + begin % kUnitBytes, end - begin, 0);
}

Mark* Shadow::mix(int64_t unit) {
  Mark* marks = marks_.reserve<Mark>(size_) + unit * kUnitBytes;
  if (units_[unit] != kMixedUnit) std::memset(marks, units_[unit] == kFreshUnit ? kFresh : 0, kUnitBytes);
  units_[unit] = kMixedUnit;
  return marks;
}

std::byte* Shadow::open(const Span& span) {
  reach(span.end());
  for (int64_t run = 0, begin = span.offset; run < span.count; ++run, begin += span.stride) {
    const auto last = units_.begin() + ceil_div(begin + span.length, kUnitBytes);
    // Whole stretches at a time, as a tile's units are mostly alike.
    for (auto unit = units_.begin() + begin / kUnitBytes; unit != last;) {
      const uint8_t state = *unit;
      const bool is_uniform = std::equal(unit + 1, last, unit);
      const auto next = is_uniform ? last : std::find_if(unit, last, [state](uint8_t each) { return each != state; });
      if (state != kMixedUnit) {
        std::memset(marks_.reserve(size_) + (unit - units_.begin()) * kUnitBytes, state == kFreshUnit ? kFresh : 0,
                    (next - unit) * kUnitBytes);
        std::fill(unit, next, kMixedUnit);
      }
      unit = next;
    }
  }
  return marks_.reserve(size_);
}

}  // namespace tilepipe
