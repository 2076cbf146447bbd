#include "check/access_log.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace tilepipe {

void AccessLog::add(Access&& access) {
  const size_t open = series_.size() - index_.size();
  if (open >= 1 && series_.back().yield_to(access)) return;
  Series next(std::move(access));
  if (open >= 1) {
    Series& last = series_.back();
    if (last.absorb(next)) return;
    if (open >= 2 && last.rounds() == 1 && series_[series_.size() - 2].absorb(last, &next)) {
      series_.pop_back();
      if (series_.back().absorb(next)) return;
    }
    close(series_.size() - 1);
  }
  if (series_.size() >= compact_at_) compact();
  series_.push_back(std::move(next));
}

// The series will not grow, so it may be a round of the one before. If it is not, that one will not grow either.
void AccessLog::close(size_t position) {
  const size_t lowest = std::max(index_.size(), position - std::min(position, kOpenSeries / 2));
  for (; position > lowest && series_[position].rounds() > 1; --position) {
    Series& before = series_[position - 1];
    if (series_[position].supersedes(before)) {
      before = std::move(series_[position]);
    } else if (!before.absorb(series_[position])) {
      continue;
    }
    series_.erase(series_.begin() + static_cast<ptrdiff_t>(position));
    return;
  }
}

void AccessLog::search(Tick known, const Span& span, AccessVisitor visit) {
  size_t end = series_.size();
  for (; end > 0 && series_[end - 1].last_tick() > known; --end) {
    if (end + kOpenSeries <= series_.size()) {
      while (index_.size() < end) index_.add(series_[index_.size()].cover(), series_[index_.size()].last_tick());
      end = index_.skip(end, span, known);
      if (end == 0) return;
    }
    if (!series_[end - 1].visit_after(known, span, visit)) return;
  }
}

void AccessLog::compact() {
  if (series_.size() < 2) return;
  // An open hash table of the series kept so far, which gather at the end.
  std::vector<const Series*> table(std::bit_ceil(2 * series_.size()));
  auto kept = series_.end();
  for (auto series = series_.end(); series-- != series_.begin();) {
    const uint64_t key = static_cast<uint64_t>(series->cover().offset + series->cover().end() * 31) +
                         std::bit_cast<uintptr_t>(series->first().others.identity());
    size_t bucket = (key * 0x9E3779B97F4A7C15U >> 32) & (table.size() - 1);
    while (table[bucket] != nullptr && !table[bucket]->supersedes(*series)) bucket = (bucket + 1) & (table.size() - 1);
    if (table[bucket] != nullptr) continue;
    if (--kept != series) *kept = std::move(*series);
    table[bucket] = &*kept;
  }
  series_.erase(series_.begin(), kept);
  index_.clear();
  compact_at_ = std::max(kFirstCompaction, 2 * series_.size());
}

void AccessLog::clear() {
  series_.clear();
  index_.clear();
  compact_at_ = kFirstCompaction;
}

std::vector<Series> AccessLog::take() {
  index_.clear();
  if (!series_.empty()) close(series_.size() - 1);
  compact();
  compact_at_ = kFirstCompaction;
  return std::exchange(series_, {});
}

}  // namespace tilepipe
