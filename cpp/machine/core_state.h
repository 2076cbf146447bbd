// What operations can see and change of the core that runs them: its place in the launch, and its special registers.
#pragma once

#include "events/event.h"
#include "machine/grid.h"
#include "target/control.h"

namespace tilepipe {

class Block;
class Leases;

struct VectorMask {
  uint64_t high = ~uint64_t{0}, low = ~uint64_t{0};
  // Whether `low` is a number of elements.
  bool counts = false;
  // The operation that last changed it from its default.
  Event changed_by;

  bool has_all_bits() const { return (high & low) == ~uint64_t{0}; }
};

// A core spins when it is in a loop that only polls, and an iteration has changed neither a variable nor memory. It
// will then go round for ever unless something else changes memory.
struct Spin {
  // The loop, and its variables as the last iteration started. The site is null outside such a loop.
  Event loop;
  std::vector<Slot> variables;
  // Iterations in a row that changed nothing, and whether such a row has been broken since the block last looked.
  int64_t idle = 0;
  bool was_broken = false;

  void end() {
    loop.site = nullptr;
    idle = 0;
    was_broken = true;
  }
};

struct CoreState {
  CoreKind kind() const { return kind_of_core(index); }
  // 0 or 1 for a vector core, and 0 for a cube core.
  int subblock() const { return index == vector_core(1) ? 1 : 0; }
  // Its number among the launch's cores of its kind.
  int rank() const { return block_index * grid->cores_per_block(kind()) + subblock(); }
  // Fills in all of an event but its loops and its order.
  void place(const Site& site, Event& event) const {
    event.site = &site;
    event.block = block_index;
    event.core = static_cast<uint8_t>(index);
    event.pipe = site.op->pipe;
    event.stage = stage;
    event.task = task;
  }

  const Grid* grid = nullptr;
  Block* block = nullptr;
  int block_index = 0, index = 0;
  Leases* leases = nullptr;
  // Changed on V, so that it is in program order for the operations that use it.
  VectorMask mask;
  // The AR register: the bytes of squeezed lanes that have been stored, and those of the last squeeze if they have not.
  struct Squeezed {
    int64_t stored = 0, waiting = 0;
    // Whether the launch has reset it.
    bool is_known = false;
    // The squeeze whose bytes are waiting, and one before it that was never stored.
    const Site *squeeze = nullptr, *skipped = nullptr;
    // The last squeezed store, and the address from which it counted.
    const Site* store = nullptr;
    int64_t base = 0;
    // Whether squeezes and stores have been found not to alternate.
    bool is_out_of_step = false;
  } squeezed;
  Control control;
  // What `get_cycle` last gave, and the delays since.
  int64_t cycle_counter = 0;
  // The pipeline stage and task that the core is issuing; -1 outside a stage.
  int16_t stage = -1;
  int32_t task = 0;
  Spin spin;
  // Set to let the block's other cores have a turn after the current operation.
  bool gives_way = false;
  // The operation in which the core learnt that the launch was cancelled, if any.
  Event stopped_at;
};

}  // namespace tilepipe
