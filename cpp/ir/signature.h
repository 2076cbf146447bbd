// Matches the arguments of a call with the parameters of its record.
#pragma once

#include "ir/builder.h"

namespace tilepipe {

// Fills call.op.args, one for each parameter, and checks kinds, memory spaces and dtypes. Throws UserError.
void bind_arguments(Call& call, std::vector<Operand> positional, Keywords keywords);

// "add(out, lhs, rhs)"
std::string signature_text(const OpDef& def);

}  // namespace tilepipe
