// Builds messages without the compile time of a formatting library.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace tilepipe {

void append_text(std::string& text, std::string_view part);
void append_integer(std::string& text, int64_t part);
void append_real(std::string& text, double part);

// Joins strings, numbers and enums. An enum needs a `name_of` overload.
template <class... Parts>
std::string cat(const Parts&... parts) {
  std::string text;
  auto append = [&text]<class Part>(const Part& part) {
    if constexpr (std::is_enum_v<Part>) {
      append_text(text, name_of(part));
    } else if constexpr (std::is_integral_v<Part>) {
      append_integer(text, static_cast<int64_t>(part));
    } else if constexpr (std::is_floating_point_v<Part>) {
      append_real(text, part);
    } else {
      append_text(text, part);
    }
  };
  (append(parts), ...);
  return text;
}

// "a, b or c" for the conjunction "or".
std::string enumerate(const std::vector<std::string>& items, std::string_view conjunction);
std::string join(const std::vector<std::string>& items, std::string_view separator);
// "[64, 128]"
std::string list_text(const std::vector<int64_t>& numbers);
std::string hex(uint64_t number);

}  // namespace tilepipe
