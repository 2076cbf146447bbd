// The run-time values of a routine, and the loop that interprets it.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "machine/core_state.h"
#include "support/aligned_buffer.h"

namespace tilepipe {

struct TileValue {
  int64_t address = 0;
  Shape2 valid;
  // The valid shape that sets the pitch of a compact tile. A slice keeps its parent's.
  Shape2 packed;
  // The valid shape of a convolution tile.
  Extents6 extents;
  // Where a slice starts in its parent.
  int32_t first_row = 0, first_col = 0;
  // Bit i stands for mutex id i.
  uint32_t mutexes = 0;
  // -1 in a variable that nothing was assigned to.
  int32_t declaration = -1;
  // In the first tile of a group.
  int32_t depth = 0, cursor = 0;
  // A view lives in a descriptor that its operation fills anew on each run, so a variable must keep a copy.
  bool is_view = false;

  // Every other tile belongs to a group, if only a group of one.
  bool is_slice() const { return depth == 0; }
};

// A group's slot holds the descriptors of its first tile and of the tile with the cursor, which aliases share.
constexpr Slot group_slot(int32_t first, int32_t cursor_owner) { return static_cast<Slot>(cursor_owner) << 32 | first; }
constexpr int32_t first_tile_of(Slot group) { return static_cast<int32_t>(group); }
constexpr int32_t cursor_owner_of(Slot group) { return static_cast<int32_t>(group >> 32); }

struct TensorValue {
  Pointer start;
  int32_t rank = 0;
  // For 4-bit elements: the kernel counts the last dimension in bytes. `shape` and `stride` never do.
  bool counts_pairs = false;
  bool is_view = false;
  std::array<int64_t, kMaxRank> shape{};
  // In elements, and not negative. An NZ tensor does not use the last two.
  std::array<int64_t, kMaxRank> stride{};
  // From set_stride, or -1: the elements from one row of a tile to the next, and from one column to the next. The
  // offsets of a transfer still count by `stride`.
  Shape2 steps{-1, -1};

  // Sets the strides of a tensor with no gaps.
  void make_dense(Layout layout, DType dtype);
};

// Values as an operation finds them: in a frame, or captured by a queued task.
struct Values {
  Slot* slots = nullptr;
  TileValue* tiles = nullptr;
  TensorValue* tensors = nullptr;
};

// A copy of the values of one site, with one slot for each leaf.
struct CapturedValues {
  // `from_slots` maps each leaf to its slot in `source`. Null maps leaf i to slot i.
  void take(const Site& site, const Values& source, const int32_t* from_slots);
  Values values() { return {slots.data(), tiles.data(), tensors.data()}; }

  std::vector<Slot> slots;
  std::vector<TileValue> tiles;
  std::vector<TensorValue> tensors;
};

struct Frame : Values {
  // Backward jumps from one pause to the next. Pauses let other cores run and let a launch be stopped.
  static constexpr int32_t kLoopBudget = 256;

  // Null once the routine has ended.
  const Instruction* resume = nullptr;
  int32_t loop_budget = kLoopBudget;
  CoreState* core = nullptr;
  // How many observers want to hear of each instruction.
  int watchers = 0;
  // The operation whose body this is. Null for the kernel itself.
  Exec* owner = nullptr;

  // What a handler returns to leave the interpreter, and go on at `next` later.
  const Instruction* pause(const Instruction* next) {
    resume = next;
    return nullptr;
  }
  // Runs until a pause or the end.
  void interpret(int32_t jumps = kLoopBudget) {
    loop_budget = jumps;
    for (const Instruction* next = watchers > 0 ? step(resume) : resume; next != nullptr;)
      next = next->handler(*this, next);
  }
  // The same from `next` on, telling the observers of each instruction. Returns null.
  const Instruction* step(const Instruction* next);
};

// A frame that owns its values, and keeps their storage from one run to the next.
class OwnedFrame : public Frame {
 public:
  void start(const Routine& routine, CoreState& runner);
  // `source` holds the descriptor, if `slot` is a tile or a tensor.
  void bind(const Routine::Parameter& parameter, Slot slot, const Values& source);

 private:
  AlignedBuffer slot_storage_;
  std::vector<TileValue> tile_storage_;
  std::vector<TensorValue> tensor_storage_;
};

// Ends the block. The finding has been reported.
struct Halt {};

// The values of the site's loop variables.
inline void read_loops(const Frame& frame, const Site& site, std::array<int32_t, kShownLoops>& loops) {
  for (int i = 0; i < kShownLoops; ++i) loops[i] = static_cast<int32_t>(frame.slots[site.loop_slots[i]]);
}
// The event of a site that is running in `frame`.
Event event_at(const Frame& frame, const Site& site);

// For handlers: reports an error at the instruction's line, and ends the block.
[[noreturn]] void halt_at(const Frame& frame, const Instruction* instruction, Code code, std::string message,
                          std::string help = {});

// For handlers: reports at the instruction's line, if checks are on.
void report_at(const Frame& frame, const Instruction* instruction, Severity severity, Code code, std::string message,
               std::string help = {});

}  // namespace tilepipe
