// The part of a timeline that a viewer draws, cut down to a number that it can hold.
#pragma once

#include <string>
#include <vector>

#include "timing/timeline.h"

namespace tilepipe::timing {

// Slices of one track never overlap, except that a signal, which has no length, may lie within another.
struct Slice {
  enum class Kind : uint8_t { Work, Wait, Signal };

  Kind kind;
  int32_t step;
  int block, track;
  // In nanoseconds.
  int64_t start, end;
  // The slice of its StepTime::source, or kNone.
  int32_t source = kNone;
};

struct Slices {
  // Those of one track and kind are in order of time.
  std::vector<Slice> kept;
  // A sentence, or empty if nothing was left out.
  std::string left_out;
};

// All work, the waits that stalled or took a flag or event, and their signals. Beyond `limit` slices, whole cores are
// dropped, and the cores that finish last are kept. If even those have too many, only their earliest slices stay.
Slices slice(const Timeline& timeline, int64_t limit);

}  // namespace tilepipe::timing
