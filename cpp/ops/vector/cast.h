// The rounding modes of the language, and the conversions that tiles have.
#pragma once

#include "ir/operand.h"
#include "numerics/convert.h"

namespace tilepipe {

class Call;

enum class RoundMode : uint8_t { None, Rint, Round, Floor, Ceil, Trunc, Odd };
// pl.RoundMode
const EnumDef& round_mode_enum();
Rounding rounding_of(RoundMode mode);

// The arguments are those of the result, the source and the mode.
void require_convertible(const Call& call, int out, int src, int mode);

}  // namespace tilepipe
