#include "check/garbage/shadow.h"

#include <algorithm>
#include <cstring>
#include <span>

#include "simd/bytes.h"
#include "simd/dispatch.h"
#include "support/integers.h"
#include "support/zeros.h"
#include "target/chip.h"

namespace tilepipe {

void Shadow::reach(int64_t end) {
  constexpr int64_t kStep = 128;
  if (end > std::ssize(units_) * kUnitBytes) units_.resize(round_up(ceil_div(end, kUnitBytes), kStep), initial_);
}

Shadow Shadow::clone() {
  Shadow copy;
  copy.reset(size_, initial_ == kFreshUnit);
  copy.units_ = units_;
  for (int64_t unit = 0; unit < std::ssize(units_); ++unit) {
    if (units_[unit] == kMixedUnit) std::copy_n(mix(unit), kUnitBytes, copy.mix(unit));
  }
  return copy;
}

void Shadow::restore(const std::vector<uint8_t>& before) {
  for (size_t unit = 0; unit < units_.size(); ++unit) {
    const uint8_t state = unit < before.size() ? before[unit] : static_cast<uint8_t>(initial_);
    if (state != kMixedUnit) units_[unit] = state;
  }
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

const uint8_t* Shadow::units() {
  reach(size_);
  return units_.data();
}

void Shadow::spoil(const Span& span, Mark mark) {
  reach(span.end());
  for (int64_t run = 0, begin = span.offset; run < span.count; ++run, begin += span.stride) {
    const auto first = units_.begin() + begin / kUnitBytes,
               last = units_.begin() + ceil_div(begin + span.length, kUnitBytes);
    if (*first == kFreshUnit && std::equal(first + 1, last, first)) continue;
    auto* marks = reinterpret_cast<Mark*>(open(Span::range(begin, span.length)));
    simd::kernels<simd::ByteKernels>().replace(marks + begin, 0, mark, span.length);
  }
}

void Shadow::for_each_fresh(const Span& range, const std::function<void(const Span&)>& visit) {
  reach(range.end());
  Span run = Span::range(range.offset, 0);
  auto add = [&](int64_t begin, int64_t end) {
    if (run.end() != begin) {
      if (run.length > 0) visit(run);
      run.offset = begin;
    }
    run = Span::range(run.offset, end - run.offset);
  };
  for (int64_t begin = range.offset, end = 0; begin < range.end(); begin = end) {
    const int64_t unit = begin / kUnitBytes;
    end = std::min(range.end(), (unit + 1) * kUnitBytes);
    if (units_[unit] == kFreshUnit) add(begin, end);
    for (int64_t byte = begin; units_[unit] == kMixedUnit && byte < end; ++byte) {
      if (mix(unit)[byte % kUnitBytes] == kFresh) add(byte, byte + 1);
    }
  }
  if (run.length > 0) visit(run);
}

std::array<bool, 256> Shadow::marks_in_use() {
  std::array<bool, 256> in_use{};
  for (auto unit = units_.begin(); (unit = std::find(unit, units_.end(), kMixedUnit)) != units_.end(); ++unit) {
    for (const Mark mark : std::span(mix(unit - units_.begin()), kUnitBytes)) in_use[mark] = true;
  }
  return in_use;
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
