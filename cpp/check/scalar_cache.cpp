#include "check/scalar_cache.h"

#include <algorithm>
#include <bit>
#include <deque>

#include "support/interruption.h"

namespace tilepipe {
namespace {

constexpr uint64_t kWholeLine = ~uint64_t{0};

uint64_t bits_of(const Span& range) {
  const int64_t first = range.offset % kCacheLineBytes;
  return (range.length >= kCacheLineBytes ? kWholeLine : (uint64_t{1} << range.length) - 1) << first;
}

// Whether both lines were filled with the same knowledge of the scalar units of other cores.
bool know_alike(const LineUse& a, const LineUse& b) {
  for (int core = 0; core < kCoresPerBlock; ++core) {
    const int lane = lane_of(core, Pipe::S);
    if (core != a.access.event.core && a.filled.own[lane] != b.filled.own[lane]) return false;
  }
  return a.filled.others == b.filled.others;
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

void ScalarCache::reset(bool is_alone) {
  is_alone_ = is_alone;
  open_evictions_.clear();
  evictions_.clear();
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
    if (line.written.bytes != kWholeLine) evict(line);
    line.memory = memory;
    line.number = number;
    line.is_held = false;
    line.written.bytes = 0;
  }
  if (!line.is_held) {
    line.filled = known;
    line.filled_at = access.event.tick;
  }
  line.is_held = true;
  if (access.mode == Mode::Read) {
    if (line.filled.others != known.others) keep({memory, access, bits_of(access.span), line.filled});
  } else if (line.written.bytes != 0 && line.written.landed == kNever) {
    line.written.access = access;
    line.written.bytes |= bits_of(access.span);
  } else {
    line.written.memory = memory;
    line.written.access = access;
    line.written.bytes = bits_of(access.span);
    line.written.filled = line.filled;
    line.written.landed = kNever;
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

// An evicted line gives no warning, as we do not know when it lands.
void ScalarCache::evict(Line& line) {
  constexpr size_t kMostUnpacked = 1024, kMostOpen = 8;
  const LineUse& use = line.written;
  if (uses_.size() < kMostUnpacked) return release(line, use.access.event.tick);
  if (!line.is_held || use.bytes == 0 || use.landed != kNever) return;
  Access access = use.access;
  access.fingerprint = use.bytes;
  const Series series(std::move(access));
  for (auto each = open_evictions_.rbegin(); each != open_evictions_.rend(); ++each) {
    auto& [first, packed] = *each;
    if (first.memory == use.memory && know_alike(first, use) && packed.append(Series(first.access), series)) return;
  }
  if (open_evictions_.size() == kMostOpen) close_evictions(1);
  open_evictions_.emplace_back(use, PackedSeries(series));
}

void ScalarCache::close_evictions(size_t count) {
  for (auto& [first, packed] : std::span(open_evictions_).first(count))
    evictions_.push_back({first, std::move(packed).close(Series(first.access))});
  open_evictions_.erase(open_evictions_.begin(), open_evictions_.begin() + static_cast<ptrdiff_t>(count));
}

void ScalarCache::keep(const LineUse& use) {
  if (is_alone_) return;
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
  for (int64_t i = 0; i < std::min<int64_t>(count, std::ssize(used_)); ++i) {
    const LineUse& use = lines_[by_address ? slot_of(memory, first + i) : used_[i]].written;
    if (use.memory == memory && use.landed > known && use.access.event.tick <= known && use.overlap(span)) return &use;
  }
  return nullptr;
}

void ScalarCache::export_uses(std::vector<LineUse>& uses, std::vector<Evictions>& evictions) {
  clean_all(kNever);
  close_evictions(open_evictions_.size());
  std::ranges::move(evictions_, std::back_inserter(evictions));
  for (auto& keyed : uses_) uses.push_back(std::move(keyed.second));
  reset();
}

void unfold_shared_lines(std::vector<Evictions>& evictions, std::vector<LineUse>& uses) {
  if (evictions.empty()) return;
  constexpr int kLineShift = std::countr_zero<uint64_t>(kCacheLineBytes);
  // By memory, and then by block and core.
  std::map<int, std::map<std::pair<int, int>, std::vector<const Series*>>> writes;
  std::deque<Series> unpacked;
  auto add = [&](const LineUse& use, const Series& series) {
    writes[use.memory][{use.access.event.block, use.access.event.core}].push_back(&series);
  };
  for (const Evictions& each : evictions) add(each.first, each.uses);
  for (const LineUse& use : uses) {
    if (use.access.mode != Mode::Read) add(use, unpacked.emplace_back(use.access));
  }
  std::vector<GranuleWord> words;
  for (const auto& [memory, by_core] : writes) {
    int64_t end = 0;
    for (const auto& [core, own] : by_core) {
      for (const Series* series : own) end = std::max(end, series->cover().end());
    }
    GranuleSet written, shared;
    written.reset(end / kCacheLineBytes + 1);
    shared.reset(end / kCacheLineBytes + 1);
    for (const auto& [core, own] : by_core) {
      words.clear();
      for (const Series* series : own) append_words(*series, kLineShift, words);
      shared.add_common(written, words);
      written.add(words);
    }
    for (const Evictions& each : evictions) {
      if (each.first.memory != memory || shared.empty()) continue;
      each.uses.irregular()->unfold(each.uses, [&](Series&& part) {
        allow_interruption();
        const Access& access = part.first();
        const int64_t line = access.span.offset / kCacheLineBytes;
        if ((shared.word(line / 64) >> line % 64 & 1) != 0)
          uses.push_back({each.first.memory, access, access.fingerprint, each.first.filled, access.event.tick});
      });
    }
  }
  evictions.clear();
}

}  // namespace tilepipe
