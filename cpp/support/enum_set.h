// A set of the members of a small enum.
#pragma once

#include <cstdint>
#include <initializer_list>

#include "support/text.h"

namespace tilepipe {

template <class Enum>
class EnumSet {
 public:
  constexpr EnumSet() = default;
  constexpr EnumSet(Enum member) : bits_(uint64_t{1} << static_cast<int>(member)) {}
  constexpr EnumSet(std::initializer_list<Enum> members) {
    for (const Enum member : members) bits_ |= EnumSet(member).bits_;
  }
  static constexpr EnumSet all() { return from_bits(~uint64_t{0}); }

  constexpr bool has(Enum member) const { return (bits_ & EnumSet(member).bits_) != 0; }
  constexpr bool empty() const { return bits_ == 0; }
  constexpr EnumSet operator|(EnumSet other) const { return from_bits(bits_ | other.bits_); }
  constexpr EnumSet operator-(EnumSet other) const { return from_bits(bits_ & ~other.bits_); }
  constexpr bool operator==(const EnumSet&) const = default;

  // "a, b or c". Not for all(), whose bits go past the last member.
  std::string text(std::string_view (*word)(Enum) = [](Enum member) {
    return std::string_view(name_of(member));
  }) const {
    std::vector<std::string> names;
    for (int i = 0; i < 64; ++i) {
      if ((bits_ >> i & 1U) != 0) names.emplace_back(word(static_cast<Enum>(i)));
    }
    return enumerate(names, "or");
  }

 private:
  static constexpr EnumSet from_bits(uint64_t bits) {
    EnumSet set;
    set.bits_ = bits;
    return set;
  }

  uint64_t bits_ = 0;
};

}  // namespace tilepipe
