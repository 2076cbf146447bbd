// A set of the threads of one SIMT launch.
#pragma once

#include <array>
#include <bit>

#include "events/thread_accesses.h"
#include "support/integers.h"

namespace tilepipe::simt {

constexpr int kWarpSize = 32;
constexpr int kMaxThreads = 2048;

// Calls `visit` with the number of each set bit, in rising order.
template <class Visit>
void for_each_bit(uint64_t bits, Visit visit) {
  for (; bits != 0; bits &= bits - 1) visit(std::countr_zero(bits));
}

struct ThreadSet {
  static ThreadSet first(int count) {
    ThreadSet set;
    for_each_word(0, count, [&](GranuleWord word) { set.words[word.index] = word.bits; });
    return set;
  }

  bool has(int thread) const { return (words[thread / 64] >> thread % 64 & 1) != 0; }
  void flip(int thread) { words[thread / 64] ^= uint64_t{1} << thread % 64; }
  // The lanes of the warp that starts at that thread.
  uint32_t warp(int first) const { return static_cast<uint32_t>(words[first / 64] >> first % 64); }
  void flip_warp(int first, uint32_t lanes) { words[first / 64] ^= uint64_t{lanes} << first % 64; }
  // Adds a set that has none of these threads, or takes away a subset.
  void flip(const ThreadSet& other) {
    for (size_t i = 0; i < words.size(); ++i) words[i] ^= other.words[i];
  }

  bool empty() const {
    uint64_t any = 0;
    for (const uint64_t word : words) any |= word;
    return any == 0;
  }
  template <class Visit>
  void for_each(Visit visit) const {
    for (int i = 0; i < std::ssize(words); ++i) for_each_bit(words[i], [&](int bit) { visit(64 * i + bit); });
  }
  // It must not be empty. `storage` holds the list, if one is needed.
  Crowd crowd(std::array<uint16_t, kMaxThreads>& storage) const {
    int first = -1, end = 0, count = 0;
    for (int i = 0; i < std::ssize(words); ++i) {
      if (words[i] == 0) continue;
      if (first < 0) first = 64 * i + std::countr_zero(words[i]);
      end = 64 * i + 64 - std::countl_zero(words[i]);
      count += count_bits(words[i]);
    }
    if (end - first == count) return {first, count};
    for_each([next = storage.data()](int thread) mutable { *next++ = static_cast<uint16_t>(thread); });
    return {first, count, storage.data()};
  }

  std::array<uint64_t, kMaxThreads / 64> words{};
};

}  // namespace tilepipe::simt
