// The formats of `printf` and `pto_assert`. They are parsed here, so no text of the user's reaches the C library.
#pragma once

#include <string>

#include "ir/portability.h"
#include "machine/exec.h"

namespace tilepipe {

class Printout;

// The argument `format` is a string, and `values` the list of what it prints.
void verify_format(const Call& call, int format, int values);
// For an operation whose first two arguments are those.
extern const Rule kUnsignedConversion;
std::string formatted(const Exec& exec, int format, int values);

// "[add.py:12] " if the flag `loc` is set.
std::string location_prefix(const Exec& exec, int loc);

Printout& printout_of(const Exec& exec);

}  // namespace tilepipe
