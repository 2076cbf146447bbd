#include "check/irregular.h"

#include <algorithm>
#include <bit>
#include <climits>
#include <cstring>
#include <utility>

#include "support/interruption.h"

namespace tilepipe {
namespace {

void append_words_of(const Span& span, int shift, std::vector<GranuleWord>& words) {
  allow_interruption();
  for_each_word(span, shift, [&](GranuleWord word) { words.push_back(word); });
}

class ScatteredBytes : public Irregular {
 public:
  ScatteredBytes(std::shared_ptr<const Scatter> bytes, int64_t offset, const std::byte* data)
      : bytes_(std::move(bytes)), offset_(offset) {
    shift = std::countr_zero<uint64_t>(origin() | 1 << bytes_->shift);
    if (data == nullptr) return;
    values_.resize(bytes_->granules() << bytes_->shift);
    switch (bytes_->shift) {
      case 0: keep_values<1>(data); break;
      case 1: keep_values<2>(data); break;
      case 2: keep_values<4>(data); break;
      default: keep_values<8>(data);
    }
  }

  void unfold(const Series& whole, const std::function<void(Series&&)>& take) const override {
    const std::byte* values = values_.data();
    for (const Span& span : bytes_->spans()) {
      Access access = whole.first();
      access.span = span.shifted(offset_);
      if (!values_.empty()) {
        access.fingerprint = fingerprint_of_copy(values, span.length, access.span);
        values += span.bytes();
      }
      take(Series(std::move(access)));
    }
  }

  bool may_meet(const Series& /*whole*/, Tick /*known*/, const Span& span) const override {
    return bytes_->meets(span.shifted(-offset_));
  }

  void append_words(const Series& whole, int wanted, std::vector<GranuleWord>& words) const override {
    if (wanted != bytes_->shift || origin() != 0) return Irregular::append_words(whole, wanted, words);
    words.insert(words.end(), bytes_->words.begin(), bytes_->words.end());
  }

  bool is_scatter() const override { return true; }

 private:
  int64_t origin() const { return bytes_->origin + offset_; }

  template <int width>
  void keep_values(const std::byte* data) {
    std::byte* next = values_.data();
    for (const auto [index, bits] : bytes_->words) {
      const int64_t first = origin() + index * 64 * width;
      for (uint64_t rest = bits; rest != 0; rest &= rest - 1, next += width)
        std::memcpy(next, data + (first + int64_t{std::countr_zero(rest)} * width), width);
    }
  }

  const std::shared_ptr<const Scatter> bytes_;
  // From the bytes as they were told to those of the series.
  const int64_t offset_;
  // In the order of their addresses.
  std::vector<std::byte> values_;
};

// Seven bits a byte, the lowest first.
uint8_t* write_number(uint8_t* next, uint64_t number) {
  for (; number >= 0x80; number >>= 7) *next++ = static_cast<uint8_t>(number | 0x80);
  *next = static_cast<uint8_t>(number);
  return next + 1;
}

uint64_t read_number(const uint8_t*& next) {
  uint64_t number = 0;
  for (int shift = 0;; shift += 7) {
    number |= uint64_t{*next & 0x7FU} << shift;
    if (*next++ < 0x80) return number;
  }
}

// Moves the sign to the lowest bit, so that a small negative number is short too.
uint64_t fold_sign(int64_t number) { return static_cast<uint64_t>(number) << 1 ^ static_cast<uint64_t>(number >> 63); }
int64_t unfold_sign(uint64_t number) { return static_cast<int64_t>(number >> 1 ^ (0 - (number & 1))); }

// Calls `visit` with the parts of a series that have an exact cover, or with itself if it is irregular.
template <class Visit>
void for_each_exact_part(const Series& series, Visit&& visit) {
  if (series.irregular() != nullptr || series.is_exact()) return visit(series);
  for (int64_t round = 0; round < series.rounds(); ++round) for_each_exact_part(series.round(round), visit);
}

void append_exact_words(const Series& series, int shift, std::vector<GranuleWord>& words) {
  for_each_exact_part(series, [&](const Series& part) { append_words(part, shift, words); });
}

// The shift of the granules in which to look for contested bytes. None if comparing all series is cheaper.
std::optional<int> choose_shift(const std::vector<Series>& accesses) {
  constexpr int64_t kManyParts = 1 << 14;
  int shift = INT_MAX;
  bool has_irregular = false;
  int64_t parts = 0;
  for (const Series& series : accesses) {
    if (series.irregular() == nullptr && series.is_exact()) continue;
    has_irregular = has_irregular || series.irregular() != nullptr;
    for_each_exact_part(series, [&](const Series& part) {
      shift = std::min(shift, shift_of(part));
      ++parts;
    });
  }
  return has_irregular || parts > kManyParts ? std::optional(shift) : std::nullopt;
}

// The granules that blocks have touched in modes that conflict.
GranuleSet find_contested(const std::vector<Series>& accesses, int shift, int64_t granules) {
  GranuleSet contested;
  contested.reset(granules);
  std::array<GranuleSet, kModeCount> earlier;
  std::array<std::vector<GranuleWord>, kModeCount> own;
  for (auto next = accesses.begin(); next != accesses.end();) {
    for (const int block = next->first().event.block; next != accesses.end() && next->first().event.block == block;
         ++next)
      append_exact_words(*next, shift, own[static_cast<int>(next->first().mode)]);
    for (int mode = 0; mode < kModeCount; ++mode) {
      for (int other = 0; other < kModeCount; ++other) {
        if (conflict(static_cast<Mode>(mode), static_cast<Mode>(other)))
          contested.add_common(earlier[other], own[mode]);
      }
    }
    for (int mode = 0; mode < kModeCount; ++mode) {
      if (earlier[mode].empty() && !own[mode].empty()) earlier[mode].reset(granules);
      earlier[mode].add(own[mode]);
      own[mode].clear();
    }
  }
  return contested;
}

}  // namespace

int shift_of(const Series& series) {
  constexpr int64_t kPage = 4096;
  if (series.irregular() != nullptr) return series.irregular()->shift;
  const Span& span = series.cover();
  return std::countr_zero<uint64_t>(span.offset | span.length | span.stride | kPage);
}

void Irregular::append_words(const Series& whole, int wanted, std::vector<GranuleWord>& words) const {
  unfold(whole, [&](Series&& part) { append_words_of(part.cover(), wanted, words); });
}

void append_words(const Series& series, int shift, std::vector<GranuleWord>& words) {
  if (series.irregular() != nullptr) return series.irregular()->append_words(series, shift, words);
  append_words_of(series.cover(), shift, words);
}

Series scattered_series(Access access, std::shared_ptr<const Scatter> bytes, const std::byte* data) {
  const int64_t offset = access.span.offset - bytes->hull().offset;
  const Tick tick = access.event.tick;
  return {std::move(access), tick, std::make_shared<const ScatteredBytes>(std::move(bytes), offset, data)};
}

void drop_covered_scatters(std::vector<Series>& log) {
  auto is_scatter = [](const Series& series) {
    return series.irregular() != nullptr && series.irregular()->is_scatter();
  };
  const auto newest = std::find_if(log.rbegin(), log.rend(), is_scatter);
  if (newest == log.rend()) return;
  const int shift = shift_of(*newest);
  const LaunchClock others = newest->first().others;
  int64_t end = 0;
  for (const Series& series : log) end = std::max(end, series.cover().end());
  GranuleSet covered;
  covered.reset((end >> shift) + 1);
  std::vector<GranuleWord> words;
  const auto kept = std::remove_if(log.rbegin(), log.rend(), [&](const Series& series) {
    if (!is_scatter(series) || shift_of(series) != shift || series.first().others != others) return false;
    words.clear();
    append_words(series, shift, words);
    if (covered.holds(words)) return true;
    covered.add(words);
    return false;
  });
  log.erase(log.begin(), kept.base());
}

PackedSeries::PackedSeries(const Series& first) : shape_(first.first().span) {
  shift = shift_of(first);
  append(first, first);
}

bool PackedSeries::append(const Series& first, const Series& next) {
  if (count_ == kMaxCount || !first.is_packed_like(next)) return false;
  Series::Numbers numbers = trend_->numbers;
  next.give_numbers(numbers);
  constexpr size_t kLongestNumber = 10;
  std::array<uint8_t, kLongestNumber*(numbers.size() + 2)> record;
  uint8_t* const after_mask = record.data() + kLongestNumber;
  uint8_t* end = after_mask;
  uint64_t changes = 0;
  for (size_t i = 0; i < numbers.size(); ++i) {
    const int64_t step = numbers[i] - trend_->numbers[i];
    if (step == std::exchange(trend_->steps[i], step)) continue;
    changes |= uint64_t{2} << i;
    end = write_number(end, fold_sign(step));
  }
  if (const uint64_t fingerprint = next.first().fingerprint; fingerprint != 0) {
    changes |= 1;
    std::memcpy(end, &fingerprint, sizeof fingerprint);
    end += sizeof fingerprint;
  }
  bytes_.insert(bytes_.end(), record.data(), write_number(record.data(), changes));
  bytes_.insert(bytes_.end(), after_mask, end);
  trend_->numbers = numbers;
  ++count_;
  shift = std::min(shift, shift_of(next));
  begin_ = std::min(begin_, next.cover().offset);
  end_ = std::max(end_, next.cover().end());
  last_tick_ = std::max(last_tick_, next.last_tick());
  return true;
}

Series PackedSeries::close(const Series& first) && {
  trend_.reset();
  bytes_.shrink_to_fit();
  Access hull = first.first();
  hull.span = Span::range(begin_, end_ - begin_);
  const Tick last_tick = last_tick_;
  return {std::move(hull), last_tick, std::make_shared<const PackedSeries>(std::move(*this))};
}

void PackedSeries::unfold(const Series& whole, const std::function<void(Series&&)>& take) const {
  Trend trend;
  Access access = whole.first();
  access.span = shape_;
  const uint8_t* next = bytes_.data();
  for (int entry = 0; entry < count_; ++entry) {
    const uint64_t changes = read_number(next);
    for (uint64_t rest = changes >> 1; rest != 0; rest &= rest - 1)
      trend.steps[std::countr_zero(rest)] = unfold_sign(read_number(next));
    for (size_t i = 0; i < trend.numbers.size(); ++i) trend.numbers[i] += trend.steps[i];
    access.fingerprint = 0;
    if ((changes & 1) != 0) {
      std::memcpy(&access.fingerprint, next, sizeof access.fingerprint);
      next += sizeof access.fingerprint;
    }
    take(Series(access, trend.numbers));
  }
}

bool PackedSeries::may_meet(const Series& whole, Tick known, const Span& span) const {
  bool found = false;
  unfold(whole,
         [&](Series&& part) { found = found || (part.last_tick() > known && first_overlap(part.cover(), span)); });
  return found;
}

void unfold_contested(std::vector<Series>& accesses) {
  const std::optional<int> shift = choose_shift(accesses);
  if (!shift) return;
  int64_t end = 0;
  for (const Series& series : accesses) end = std::max(end, series.cover().end());
  const GranuleSet contested = find_contested(accesses, *shift, (end >> *shift) + 1);
  std::vector<GranuleWord> words;
  auto is_contested = [&](const Series& series) {
    allow_interruption();
    if (contested.empty()) return false;
    words.clear();
    append_exact_words(series, *shift, words);
    return contested.meets(words);
  };
  for (Series& series : std::exchange(accesses, {})) {
    if (!is_contested(series)) continue;
    if (series.irregular() == nullptr) {
      accesses.push_back(std::move(series));
      continue;
    }
    series.irregular()->unfold(series, [&](Series&& part) {
      if (is_contested(part)) accesses.push_back(std::move(part));
    });
  }
}

}  // namespace tilepipe
