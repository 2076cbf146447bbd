#include "support/text.h"

#include <array>
#include <charconv>
#include <cstdio>

namespace tilepipe {

void append_text(std::string& text, std::string_view part) { text += part; }

void append_integer(std::string& text, int64_t part) { text += std::to_string(part); }

void append_real(std::string& text, double part) {
  std::array<char, 32> digits{};
  text.append(digits.data(), std::snprintf(digits.data(), digits.size(), "%.9g", part));
}

std::string enumerate(const std::vector<std::string>& items, std::string_view conjunction) {
  if (items.size() < 2) return join(items, "");
  return cat(join({items.begin(), items.end() - 1}, ", "), " ", conjunction, " ", items.back());
}

std::string join(const std::vector<std::string>& items, std::string_view separator) {
  std::string text;
  for (size_t i = 0; i < items.size(); ++i) {
    if (i > 0) text += separator;
    text += items[i];
  }
  return text;
}

std::string list_text(const std::vector<int64_t>& numbers) {
  std::vector<std::string> items;
  items.reserve(numbers.size());
  for (const int64_t number : numbers) items.push_back(std::to_string(number));
  return cat("[", join(items, ", "), "]");
}

std::string hex(uint64_t number) {
  std::array<char, 16> digits{};
  const char* end = std::to_chars(digits.data(), digits.data() + digits.size(), number, 16).ptr;
  return cat("0x", std::string_view(digits.data(), end - digits.data()));
}

}  // namespace tilepipe
