// Sets of bytes that have no pattern, as bitmaps. Each bit stands for a granule of 2^shift bytes.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <memory>
#include <span>
#include <vector>

#include "layout/span.h"

namespace tilepipe {

// Bit i stands for granule 64 * index + i.
struct GranuleWord {
  int64_t index;
  uint64_t bits;
};
using GranuleWords = std::span<const GranuleWord>;

// Calls `visit` with each word of the granules from `begin` to `end`.
template <class Visit>
void for_each_word(int64_t begin, int64_t end, Visit visit) {
  for (int64_t index = begin >> 6; index << 6 < end; ++index) {
    const uint64_t from_begin = ~uint64_t{0} << std::max<int64_t>(begin - (index << 6), 0);
    visit(GranuleWord{index, from_begin & ~uint64_t{0} >> std::max<int64_t>((index << 6) + 64 - end, 0)});
  }
}

// The same for the granules that hold any byte of a span.
template <class Visit>
void for_each_word(const Span& span, int shift, Visit visit) {
  for (int64_t run = 0, first = span.offset; run < span.count; ++run, first += span.stride)
    for_each_word(first >> shift, ((first + span.length - 1) >> shift) + 1, visit);
}

// Clearing it and listing it cost in proportion to what it holds, and unused parts take only address space.
class GranuleSet {
 public:
  // Empties it, and makes room for that many granules.
  void reset(int64_t granules);
  void clear();
  bool empty() const { return begin_ >= end_; }

  // Each returns whether any of the granules was there already.
  bool add(GranuleWords words);
  bool add(GranuleWord word) { return add({&word, 1}); }
  bool add(std::span<const int32_t> addresses, int shift);
  // Adds those that `other` has too.
  void add_common(const GranuleSet& other, GranuleWords words);

  uint64_t word(int64_t index) const { return words_[index]; }
  bool meets(GranuleWords words) const;
  bool holds(GranuleWords words) const;
  // In rising order, and none of them zero.
  std::vector<GranuleWord> words() const;

 private:
  template <class Item, class WordOf>
  bool add_each(std::span<const Item> items, WordOf word_of);
  template <class Visit>
  void for_each_index(Visit visit) const;

  struct Free {
    void operator()(uint64_t* words) const { std::free(words); }
  };
  // `used_` has a bit for each word, and lies in the same allocation. Only those from `begin_` to `end_` can be set.
  std::unique_ptr<uint64_t[], Free> words_;
  uint64_t* used_ = nullptr;
  int64_t capacity_ = 0;
  int64_t begin_ = INT64_MAX, end_ = 0;
};

// Such a set once it is complete. It is not empty.
struct Scatter {
  // As GranuleSet::words() gives them.
  std::vector<GranuleWord> words;
  int shift = 0;
  // The offset of granule 0.
  int64_t origin = 0;

  int64_t granules() const;
  int64_t runs() const;
  Span hull() const;
  std::vector<Span> spans() const;
  bool meets(const Span& span) const;
};

}  // namespace tilepipe
