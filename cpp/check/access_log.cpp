#include "check/access_log.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "check/irregular.h"

namespace tilepipe {

void AccessLog::add(Access&& access) {
  if (!recent_.empty()) settle();
  last_tick_ = access.event.tick;
  if (series_.size() > index_.size() &&
      (series_.back().yield_to(access) || (!filter_ && series_.back().extend(access))))
    return;
  append(Series(std::move(access)));
}

void AccessLog::add(Series&& next) {
  if (!recent_.empty()) settle();
  last_tick_ = next.last_tick();
  append(std::move(next));
}

void AccessLog::add_to_tile(const Span& span, const Event& event, Tick tick, Mode mode, int32_t declaration,
                            bool in_order, bool overruns) {
  last_tick_ = tick;
  Access* own = recent_.data();
  Access* const end = own + recent_.size();
  while (own != end && (own->span.offset != span.offset || own->span != span)) ++own;
  if (own == end) {
    if (recent_.size() == kMostRecent) settle();
    own = &recent_.emplace_back(Access{.span = span, .mode = mode});
  }
  static_cast<Event&>(own->event) = event;
  own->event.tick = tick;
  own->in_order = in_order;
  own->overruns = overruns;
  own->declaration = declaration;
}

void AccessLog::settle() {
  std::ranges::stable_sort(recent_, {}, [](const Access& each) { return each.event.tick; });
  for (Access& access : recent_) {
    if (series_.size() == index_.size() || !series_.back().yield_to(access)) append(Series(std::move(access)));
  }
  recent_.clear();
}

void AccessLog::append(Series&& next) {
  if (filter_) add_to_filter(next);
  const size_t open = series_.size() - index_.size();
  if (open >= 1) {
    Series& last = series_.back();
    if (last.absorb(next)) return;
    if (open >= 2 && last.rounds() == 1 && series_[series_.size() - 2].absorb(last, &next)) {
      series_.pop_back();
      if (series_.back().absorb(next)) return;
    }
    close(series_.size() - 1);
  }
  if (series_.size() >= compact_at_) compact(kMostUnpacked);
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
  constexpr int kLongSearch = 64;
  if (std::ranges::any_of(recent_,
                          [&](const Access& each) { return each.event.tick > known && overlap(each.span, span); }))
    settle();
  if (filter_ && !passes_filter(span)) return;
  size_t end = series_.size();
  for (int visits = 0; end > 0 && series_[end - 1].last_tick() > known; --end) {
    if (end + kOpenSeries <= series_.size()) {
      while (index_.size() < end) index_.add(series_[index_.size()].cover(), series_[index_.size()].last_tick());
      end = index_.skip(end, span, known);
      if (end == 0) return;
    }
    const Series& series = series_[end - 1];
    const bool is_irregular = series.irregular() != nullptr && first_overlap(series.cover(), span);
    visits += is_irregular ? kLongSearch / 2 : 1;
    if (visits > kLongSearch && !filter_) {
      start_filter();
      if (!passes_filter(span)) return;
    }
    if (is_irregular) {
      if (series.irregular()->may_meet(series, known, span)) end += unfold(end - 1);
    } else if (!series.visit_after(known, span, visit)) {
      return;
    }
  }
}

bool AccessLog::may_meet(Tick known, const Span& span) const {
  constexpr size_t kMostLooks = 64;
  for (const Access& each : recent_) {
    if (each.event.tick > known && overlap(each.span, span)) return true;
  }
  if (filter_ && !passes_filter(span)) return false;
  for (size_t end = series_.size(); end > 0 && series_[end - 1].last_tick() > known; --end) {
    if (end + kMostLooks < series_.size() || overlap(series_[end - 1].cover(), span)) return true;
  }
  return false;
}

size_t AccessLog::unfold(size_t position) {
  std::vector<Series> parts;
  series_[position].irregular()->unfold(series_[position], [&](Series&& part) { parts.push_back(std::move(part)); });
  const auto place = series_.erase(series_.begin() + static_cast<ptrdiff_t>(position));
  series_.insert(place, std::make_move_iterator(parts.begin()), std::make_move_iterator(parts.end()));
  index_.clear();
  return parts.size();
}

void AccessLog::start_filter() {
  filter_ = std::make_unique<Filter>(Filter{.shift = shift_of(series_[0]), .end = 0});
  for (const Series& series : series_) {
    filter_->shift = std::min(filter_->shift, shift_of(series));
    filter_->end = std::max(filter_->end, 2 * series.cover().end());
  }
  filter_->granules.reset((filter_->end >> filter_->shift) + 1);
  for (const Series& series : series_) add_to_filter(series);
}

void AccessLog::add_to_filter(const Series& series) {
  // The next long search makes one that fits.
  if (series.cover().end() > filter_->end || shift_of(series) < filter_->shift) return filter_.reset();
  thread_local std::vector<GranuleWord> words;
  words.clear();
  append_words(series, filter_->shift, words);
  filter_->granules.add(words);
}

bool AccessLog::passes_filter(const Span& span) const {
  bool found = span.end() > filter_->end;
  if (!found)
    for_each_word(span, filter_->shift,
                  [&](GranuleWord word) { found = found || filter_->granules.meets({&word, 1}); });
  return found;
}

void AccessLog::pack() {
  constexpr ptrdiff_t kFewest = 4;
  auto kept = series_.begin();
  for (auto first = series_.begin(), end = first; first != series_.end(); first = end) {
    end = std::find_if(first + 1, first + std::min(kFewest, series_.end() - first),
                       [&](const Series& next) { return !first->is_packed_like(next); });
    if (end - first < kFewest) {
      kept = kept == first ? end : std::move(first, end, kept);
      continue;
    }
    PackedSeries packed(*first);
    for (end = first + 1; end != series_.end() && packed.append(*first, *end);) ++end;
    *kept++ = std::move(packed).close(*first);
  }
  series_.erase(kept, series_.end());
}

void AccessLog::compact(size_t most) {
  if (series_.size() < 2) return;
  drop_covered_scatters(series_);
  // An open hash table of the series kept so far, which gather at the end.
  std::vector<const Series*> table(std::bit_ceil(2 * series_.size()));
  auto kept = series_.end();
  size_t unpacked = 0;
  for (auto series = series_.end(); series-- != series_.begin();) {
    if (series->irregular() != nullptr) {
      if (--kept != series) *kept = std::move(*series);
      continue;
    }
    const uint64_t key = static_cast<uint64_t>(series->cover().offset + series->cover().end() * 31) +
                         std::bit_cast<uintptr_t>(series->first().others.identity());
    size_t bucket = (key * 0x9E3779B97F4A7C15U >> 32) & (table.size() - 1);
    while (table[bucket] != nullptr && !table[bucket]->supersedes(*series)) bucket = (bucket + 1) & (table.size() - 1);
    if (table[bucket] != nullptr) continue;
    ++unpacked;
    if (--kept != series) *kept = std::move(*series);
    table[bucket] = &*kept;
  }
  series_.erase(series_.begin(), kept);
  if (unpacked > most) pack();
  index_.clear();
  compact_at_ = std::max(kFirstCompaction, 2 * series_.size());
}

void AccessLog::clear() {
  last_tick_ = 0;
  recent_.clear();
  series_.clear();
  index_.clear();
  filter_.reset();
  compact_at_ = kFirstCompaction;
}

std::vector<Series> AccessLog::take() {
  settle();
  last_tick_ = 0;
  index_.clear();
  if (!series_.empty()) close(series_.size() - 1);
  constexpr size_t kMostTakenUnpacked = 32;
  compact(kMostTakenUnpacked);
  filter_.reset();
  compact_at_ = kFirstCompaction;
  return std::exchange(series_, {});
}

}  // namespace tilepipe
