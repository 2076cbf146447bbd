// The releases of the language that Tilepipe follows.
#pragma once

#include <cstdint>
#include <string_view>

#include "support/enum_set.h"

namespace tilepipe {

enum class Dialect : uint8_t { August2026, Latest };
// As the option `dialect` spells it.
constexpr std::string_view name_of(Dialect dialect) { return dialect == Dialect::Latest ? "2026-10" : "2026-08"; }

// For the help of a finding that the older dialect would not give.
constexpr std::string_view kOlderDialect = "code for the release of August 2026 needs the option dialect=\"2026-08\"";

using DialectSet = EnumSet<Dialect>;
constexpr DialectSet kAugust = Dialect::August2026;
constexpr DialectSet kToday = Dialect::Latest;
constexpr DialectSet kEveryDialect = kAugust | kToday;

}  // namespace tilepipe
