#include "check/scalar_cache.h"

#include <algorithm>
#include <bit>

namespace tilepipe {
namespace {

constexpr uint64_t kWholeLine = ~uint64_t{0};

uint64_t bits_of(const Span& range) {
  const int64_t first = range.offset % kCacheLineBytes;
  return (range.length >= kCacheLineBytes ? kWholeLine : (uint64_t{1} << range.length) - 1) << first;
}

}  // namespace

std::optional<Span> LineUse::overlap(const Span& span) const {
  for (uint64_t left = bytes; left != 0;) {
    const int first = std::countr_zero(left);
    const Span run = Span::range(line() * kCacheLineBytes + first, std::countr_one(left >> first));
    if (const std::optional<Span> common = first_overlap(run, span)) return common;
    left &= ~bits_of(run);
  }
  return std::nullopt;
}

void ScalarCache::reset() {
  for (const int slot : used_) lines_[slot] = {};
  used_.clear();
  held_.clear();
  uses_.clear();
  is_used_ = has_writes_ = false;
}

const Clock& ScalarCache::access(int memory, const Access& access, const Clock& known) {
  is_used_ = true;
  lines_.resize(kLines);
  const int64_t number = access.span.offset / kCacheLineBytes;
  const int slot = slot_of(memory, number);
  Line& line = lines_[slot];
  if (line.memory < 0) used_.push_back(slot);
  if (!line.is_held && held_.size() < kLines) held_.push_back(slot);
  if (line.memory != memory || line.number != number) {
    // An evicted line gives no warning, as we do not know when it lands.
    if (line.written.bytes != kWholeLine) release(line, line.written.access.event.tick);
    line.memory = memory;
    line.number = number;
    line.is_held = false;
    line.written.bytes = 0;
  }
  if (!line.is_held) line.filled = known;
  line.is_held = true;
  if (access.mode == Mode::Read) {
    if (line.filled.others != known.others) keep({memory, access, bits_of(access.span), line.filled});
  } else if (line.written.bytes != 0 && line.written.landed == kNever) {
    line.written.access = access;
    line.written.bytes |= bits_of(access.span);
  } else {
    line.written = {memory, access, bits_of(access.span), line.filled};
    has_writes_ = true;
  }
  return line.filled;
}

void ScalarCache::release(Line& line, Tick now) {
  if (line.is_held && line.written.bytes != 0 && line.written.landed == kNever) {
    line.written.landed = now;
    keep(line.written);
  }
  line.is_held = false;
}

void ScalarCache::keep(const LineUse& use) {
  // Of whole lines in a row, the last tells all that the others would.
  if (use.bytes == kWholeLine)
    uses_.erase({use.memory, use.line() - 1, kWholeLine, use.access.mode, use.access.others.identity()});
  uses_[{use.memory, use.line(), use.bytes, use.access.mode, use.access.others.identity()}] = use;
}

void ScalarCache::clean(int memory, int64_t offset, Tick now) {
  if (!is_used_) return;
  Line& line = lines_[slot_of(memory, offset / kCacheLineBytes)];
  if (line.memory == memory && line.number == offset / kCacheLineBytes) release(line, now);
}

void ScalarCache::clean_all(Tick now) {
  // A full list may have missed some.
  for (const int slot : held_.size() < kLines ? held_ : used_) release(lines_[slot], now);
  held_.clear();
}

const LineUse* ScalarCache::find_unlanded(int memory, const Span& span, Tick known) const {
  if (!has_writes_) return nullptr;
  const int64_t first = span.offset / kCacheLineBytes;
  const int64_t count = (span.end() - 1) / kCacheLineBytes + 1 - first;
  const bool by_address = count < std::ssize(used_);
  for (int64_t i = 0; i < std::min(count, std::ssize(used_)); ++i) {
    const LineUse& use = lines_[by_address ? slot_of(memory, first + i) : used_[i]].written;
    if (use.memory == memory && use.landed > known && use.access.event.tick <= known && use.overlap(span)) return &use;
  }
  return nullptr;
}

void ScalarCache::export_uses(std::vector<LineUse>& uses) {
  clean_all(kNever);
  for (auto& keyed : uses_) uses.push_back(std::move(keyed.second));
  reset();
}

}  // namespace tilepipe
