// Finds the one wrong pipe or id that keeps a kernel's flags and events from pairing up.
#pragma once

#include "repair/study.h"

namespace tilepipe::repair {

// With this value for this argument of one line, each flag and each event has as many waits as sets.
struct Slip {
  LocationRef line;
  std::string_view parameter;
  // An id, or the name of a pipe.
  std::string value;
};

// Often either of two lines could give way, and then both are listed.
std::vector<Slip> find_slips(const Study& study);

}  // namespace tilepipe::repair
