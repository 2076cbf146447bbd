// The rounding modes of the language, and the conversions that tiles have.
#pragma once

#include "ir/operand.h"
#include "numerics/convert.h"

namespace tilepipe {

class Call;

// pl.RoundMode, whose members are CAST_NONE and then those of Rounding.
const EnumDef& round_mode_enum();
constexpr int round_mode_of(Rounding rounding) { return 1 + static_cast<int>(rounding); }
// Nothing for CAST_NONE, and for None.
inline std::optional<Rounding> rounding_of(const Operand& mode) {
  return mode.integer() == 0 ? std::nullopt : std::optional(static_cast<Rounding>(mode.integer() - 1));
}

// The arguments are those of the result, the source and the mode.
void require_convertible(const Call& call, int out, int src, int mode);

}  // namespace tilepipe
