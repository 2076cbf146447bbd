// How a run describes its accesses to memory.
#pragma once

#include <span>
#include <vector>

#include "events/event.h"
#include "layout/span.h"

namespace tilepipe {

enum class Mode : uint8_t { Read, Write, Atomic };
constexpr std::string_view name_of(Mode mode) { return std::array{"read", "write", "atomic"}[static_cast<int>(mode)]; }
constexpr bool conflict(Mode a, Mode b) { return a != b || a == Mode::Write; }

struct MemoryAccess {
  // The operation, or the instruction in its body, that makes the access.
  const Event& event;
  Matrix matrix;
  Mode mode;
  // The matrix's bytes, counted from the start of its memory or argument.
  std::span<const Span> spans;
  // For an operand that can lie in L0A, L0B or L0C: its parameter, and where the matrix starts in that tile.
  int param = -1;
  Shape2 corner;
  // For a write that only copies plain rows: their source, which is faster to read again than what was written.
  const Matrix* copied = nullptr;
  // For a write that is told only after it was made: whether it changed any byte.
  bool has_changed = false;
  // For an atomic: whether its result does not depend on what the memory held.
  bool replaces = false;
};

// Evenly spaced accesses of one load or store in a vector function, with no vf.mem_bar between them.
struct RegisterRun {
  Span span;
  // The first of those accesses.
  Event event;
  int32_t declaration = -1;
  // How many barriers came before: of any kind, and of each kind that orders a later store.
  struct Barriers {
    int32_t any = 0, load_store = 0, store_store = 0;
  } barriers;
};

// The accesses of one load or store in a vector function.
struct RegisterAccesses {
  std::vector<RegisterRun> runs;
  // All runs lie between these two addresses.
  int64_t begin = 0, end = 0;
  bool writes = false;
  // For a store: whether it has changed any byte, and the first run that no barrier has yet put before later loads.
  bool has_changed = false;
  size_t first_pending = 0;
  // For a load: whether it has read bytes of such a pending run.
  bool met_stores = false;

  bool overlaps(const RegisterAccesses& other) const {
    return !runs.empty() && !other.runs.empty() && begin < other.end && other.begin < end;
  }
};
// Indexed by the number that each load and store has in its function.
using RegisterLog = std::span<const RegisterAccesses>;

// A SIMT thread's access to one granule, which is as wide as the narrowest element that its launch uses.
struct ThreadAccess {
  // In place of a granule, in global memory that the kernel never writes. Only a watched thread tells of that.
  static constexpr size_t kUnchanging = ~size_t{0};

  const Instruction& instruction;
  const Frame& frame;
  int thread;
  Mode mode;
  // See MemoryAccess.
  bool replaces;
  // The element's number in the tile or tensor.
  int32_t declaration;
  int64_t index;
  int32_t memory;
  Span bytes;
  // Numbers the granules of the launch from 0, with few gaps. Tiles and tensors that overlap share their numbers.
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
struct Thread;
}

struct ThreadSync {
  enum class Action : uint8_t { Start, Barrier, Meet, Fence, FenceAllCores, ArriveInGrid, LeaveGrid, End } action;
  // For a fence, its thread. In a meeting, thread + i takes part if bit i of `lanes` is set, and is then members[i].
  int thread = 0;
  uint32_t lanes = 0;
  simt::Thread* const* members = nullptr;
  // At a barrier of the whole grid.
  const Meeting* meeting = nullptr;
};

}  // namespace tilepipe
