// Looks through a bitmap or a shadow for anything that is set.
#pragma once

#include <cstdint>
#include <cstring>

namespace tilepipe {

inline bool all_zero(const void* bytes, int64_t count) {
  const auto* first = static_cast<const uint8_t*>(bytes);
  auto word_at = [first](int64_t offset) {
    uint64_t word = 0;
    std::memcpy(&word, first + offset, sizeof word);
    return word;
  };
  // As many as a small tile has units.
  if (count >= 8 && count <= 16) return (word_at(0) | word_at(count - 8)) == 0;
  return count <= 0 || (*first == 0 && (count == 1 || std::memcmp(first, first + 1, count - 1) == 0));
}

}  // namespace tilepipe
