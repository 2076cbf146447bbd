// How a run describes the steps that take a short path. See machine/shortcuts.h.
#pragma once

#include "events/accesses.h"

namespace tilepipe {

// An operation on a free pipe that reads one or two spans and writes one. Each element that it writes depends only on
// those in the same place of what it reads. The tiles are not fractal, and no portability rule has to see it run.
struct PlainOperation {
  struct Part {
    // From the start of the memory or the argument.
    Span span;
    int32_t memory, declaration;
    // That start. The machine fills it in.
    std::byte* data;

    bool is_global() const { return memory >= kOnChipMemories; }
    std::byte* first_byte() const { return data + span.offset; }
  };

  std::span<const Part> reads() const { return {sources.data(), static_cast<size_t>(source_count)}; }

  Event event;
  std::array<Part, 2> sources;
  int source_count;
  Part target;
  bool writes_slice;
  // If the target is in global memory, it is a copy of the one source. This is from one of its runs to the next, there.
  int64_t source_step;
};

// A scalar read or write that has just been made, and that the same line may repeat on any elements among `bytes`.
struct Lease {
  Event event;
  Mode mode = Mode::Read;
  int32_t memory = 0, declaration = 0;
  int32_t width = 0;
  Span bytes;
};

struct LeasedAccess {
  const Lease* lease;
  int64_t offset;
  // For a write.
  Slot value;
  std::array<int32_t, kShownLoops> loops;

  Span span() const { return Span::range(offset, lease->width); }
  Event event() const {
    Event own = lease->event;
    own.loops = loops;
    return own;
  }
};

}  // namespace tilepipe
