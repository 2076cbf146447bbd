// How a run describes what the threads of a SIMT function do.
#pragma once

#include <algorithm>
#include <optional>

#include "events/accesses.h"

namespace tilepipe {

// Threads that run an instruction side by side, in rising order.
struct Crowd {
  int first = 0, count = 0;
  // Null if their numbers are consecutive.
  const uint16_t* list = nullptr;

  int operator[](int position) const { return list != nullptr ? list[position] : first + position; }
  std::optional<int> position_of(int thread) const {
    const int position =
        list != nullptr ? static_cast<int>(std::lower_bound(list, list + count, thread) - list) : thread - first;
    if (position < 0 || position >= count || (*this)[position] != thread) return std::nullopt;
    return position;
  }
};

// An index for each thread of a crowd, by its position there: listed, or evenly spaced.
struct Indices {
  const int64_t* list = nullptr;
  int64_t first = 0, step = 0;
  // None lies outside these two.
  int64_t lowest = 0, highest = 0;

  int64_t operator[](int position) const { return list != nullptr ? list[position] : first + position * step; }
};

// UB, or the arguments that share a buffer. Its granules are as wide as the narrowest element that the function uses.
struct ThreadRegion {
  // Of UB or of the buffer's first argument.
  int32_t memory = 0;
  std::byte* data = nullptr;
  int64_t granules = 0;
  int shift = 0;
  // False in global memory that nothing writes.
  bool may_change = true;
  bool is_read = false;
};

// The granules of a crowd's accesses, in the order of its threads.
struct TouchedGranules {
  GranuleWords words;
  // Whether two threads share a granule of one entry. Several entries may have the same index.
  bool has_repeats = false;
};

// One instruction's accesses for a crowd of threads, to elements of one tile or tensor.
struct ThreadAccesses {
  const Instruction& instruction;
  Mode mode;
  Crowd threads;
  Indices elements;
  const ThreadRegion& region;
  // The byte of the region at which element 0 lies, and the bytes of an element.
  int64_t origin;
  int32_t width;
  int32_t declaration;
  // The tile's or the tensor's own memory, and the byte of the region at which that starts.
  int32_t memory;
  int64_t memory_start;
  // False if the function's text shows that no access of another thread can conflict with these.
  bool may_conflict;
  // For a write, by position.
  const Slot* values = nullptr;
  mutable TouchedGranules touched;

  int64_t byte_at(int position) const { return origin + elements[position] * width; }
  // Bytes of the region, among which are all that are touched.
  Span hull() const {
    return Span::range(origin + elements.lowest * width, (elements.highest - elements.lowest + 1) * width);
  }
  // Worked out at the first call, and valid until that of other accesses.
  const TouchedGranules& granules() const;
};

// One thread's access to one granule.
struct ThreadAccess {
  // In place of a granule, in global memory that the kernel never writes.
  static constexpr size_t kUnchanging = ~size_t{0};

  const Instruction& instruction;
  const Frame& frame;
  int thread;
  Mode mode;
  // See MemoryAccess.
  bool replaces;
  int32_t declaration;
  int32_t memory;
  Span bytes;
  // Tells apart the granules of the launch. Tiles and tensors that overlap share their numbers.
  size_t granule;
  // For a write: the granule's new value, and whether it had that value already.
  uint64_t value;
  bool keeps_value;

  bool is_used() const { return instruction.site->has_result(); }
};

// A thread's atomic, once it has been made. It acquires if its result is used, and releases if it changed the element.
struct ThreadAtomic {
  int thread;
  size_t granule;
  // Null in UB.
  const std::byte* element;
  bool acquires, releases;
};

struct Meeting;
namespace simt {
struct Warp;
}

struct ThreadSync {
  enum class Action : uint8_t { Start, Barrier, Meet, Fence, FenceAllCores, ArriveInGrid, LeaveGrid, End } action;
  // For a fence, its thread. In a meeting, thread + i takes part if bit i of `lanes` is set.
  int thread = 0;
  uint32_t lanes = 0;
  const simt::Warp* warp = nullptr;
  // At a barrier of the whole grid.
  const Meeting* meeting = nullptr;
};

}  // namespace tilepipe
