#include "layout/granule_set.h"

#include <functional>
#include <new>
#include <utility>

#include "layout/runs.h"
#include "support/integers.h"

namespace tilepipe {

void GranuleSet::reset(int64_t granules) {
  const int64_t wanted = round_up(ceil_div(granules, 64) + 1, 64);
  if (wanted <= capacity_) return clear();
  *this = {};
  // Unlike `new`, this leaves a large allocation untouched until it is used.
  words_.reset(static_cast<uint64_t*>(std::calloc(wanted + wanted / 64, sizeof(uint64_t))));
  if (!words_) throw std::bad_alloc();
  used_ = words_.get() + wanted;
  capacity_ = wanted;
}

template <class Visit>
void GranuleSet::for_each_index(Visit visit) const {
  for (int64_t group = begin_ / 64; group * 64 < end_; ++group) {
    for (uint64_t rest = used_[group]; rest != 0; rest &= rest - 1) visit(group * 64 + std::countr_zero(rest));
  }
}

void GranuleSet::clear() {
  if (empty()) return;
  for_each_index([&](int64_t index) { words_[index] = 0; });
  std::fill(used_ + begin_ / 64, used_ + ceil_div(end_, 64), 0);
  begin_ = INT64_MAX;
  end_ = 0;
}

template <class Item, class WordOf>
bool GranuleSet::add_each(std::span<const Item> items, WordOf word_of) {
  uint64_t* all = words_.get();
  uint64_t* used = used_;
  uint64_t common = 0;
  int64_t begin = begin_, last = end_ - 1;
  // Neighbours are gathered, or each would wait for the store of the one before.
  int64_t group = 0;
  uint64_t in_group = 0;
  for (const Item& item : items) {
    const auto [index, bits] = word_of(item);
    common |= all[index] & bits;
    all[index] |= bits;
    if (index >> 6 != group) used[std::exchange(group, index >> 6)] |= std::exchange(in_group, 0);
    in_group |= uint64_t{1} << (index & 63);
    begin = std::min(begin, index);
    last = std::max(last, index);
  }
  if (in_group != 0) used[group] |= in_group;
  begin_ = begin;
  end_ = last + 1;
  return common != 0;
}

bool GranuleSet::add(GranuleWords words) { return add_each(words, std::identity()); }

bool GranuleSet::add(std::span<const int32_t> addresses, int shift) {
  return add_each(addresses, [shift](int32_t address) {
    return GranuleWord{address >> shift >> 6, uint64_t{1} << (address >> shift & 63)};
  });
}

void GranuleSet::add_common(const GranuleSet& other, GranuleWords words) {
  if (other.empty()) return;
  for (const auto [index, bits] : words) {
    if (const uint64_t common = other.word(index) & bits) add({index, common});
  }
}

bool GranuleSet::meets(GranuleWords words) const {
  return !empty() && std::ranges::any_of(words, [&](GranuleWord each) { return (word(each.index) & each.bits) != 0; });
}

bool GranuleSet::holds(GranuleWords words) const {
  return std::ranges::all_of(words, [&](GranuleWord each) { return (~word(each.index) & each.bits) == 0; });
}

std::vector<GranuleWord> GranuleSet::words() const {
  size_t count = 0;
  for (int64_t group = begin_ / 64; group * 64 < end_; ++group) count += count_bits(used_[group]);
  std::vector<GranuleWord> listed(count);
  for_each_index([&, next = listed.data()](int64_t index) mutable { *next++ = {index, words_[index]}; });
  return listed;
}

int64_t Scatter::granules() const {
  int64_t count = 0;
  for (const GranuleWord& word : words) count += count_bits(word.bits);
  return count;
}

int64_t Scatter::runs() const {
  int64_t count = 0;
  for (GranuleWord before{-2, 0}; const GranuleWord& word : words) {
    const uint64_t carry = word.index == before.index + 1 ? before.bits >> 63 : 0;
    count += count_bits(word.bits & ~(word.bits << 1 | carry));
    before = word;
  }
  return count;
}

Span Scatter::hull() const {
  const int64_t begin = words.front().index * 64 + std::countr_zero(words.front().bits);
  const int64_t end = words.back().index * 64 + 64 - std::countl_zero(words.back().bits);
  return Span::range(origin + (begin << shift), (end - begin) << shift);
}

std::vector<Span> Scatter::spans() const {
  std::vector<Span> spans;
  int64_t begin = 0, end = 0;
  auto close = [&] {
    if (end > begin) append_run(spans, origin + (begin << shift), (end - begin) << shift);
  };
  for (const auto [index, bits] : words) {
    // Adding its lowest bit to a run of ones carries them away.
    for (uint64_t rest = bits; rest != 0; rest &= rest + (rest & -rest)) {
      const int first = std::countr_zero(rest);
      if (index * 64 + first != end) {
        close();
        begin = index * 64 + first;
      }
      end = index * 64 + first + std::countr_one(rest >> first);
    }
  }
  close();
  return spans;
}

bool Scatter::meets(const Span& span) const {
  const Span all = hull();
  auto next = words.begin();
  bool found = false;
  for (int64_t run = 0, first = span.offset; run < span.count && !found; ++run, first += span.stride) {
    const int64_t begin = std::max(first, all.offset), end = std::min(first + span.length, all.end());
    if (begin >= end) continue;
    for_each_word(Span::range(begin - origin, end - begin), shift, [&](GranuleWord word) {
      if (next->index < word.index)
        next = std::ranges::lower_bound(next, words.end(), word.index, {}, &GranuleWord::index);
      found = found || (next->index == word.index && (next->bits & word.bits) != 0);
    });
  }
  return found;
}

}  // namespace tilepipe
