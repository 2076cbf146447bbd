// How a run describes its accesses to memory.
#pragma once

#include <span>
#include <vector>

#include "events/event.h"
#include "layout/granule_set.h"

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
  // For an access that is told as scattered: its bytes. The matrix and the spans then cover their hull.
  const std::shared_ptr<const Scatter>* scatter = nullptr;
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

}  // namespace tilepipe
