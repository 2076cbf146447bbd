// What the machine runs: flat, decoded instructions over numbered slots.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "ir/module.h"

namespace tilepipe {

// A scalar's bits, as numerics/convert.h passes them; a pointer; or the index of a tile's or tensor's descriptor.
using Slot = uint64_t;

// The slots that a value takes. A run of several starts on a multiple of its length, or of 64 bytes if that is less.
constexpr int slot_count(Kind kind) {
  if (kind == Kind::Register) return 32;
  if (kind == Kind::Mask) return 8;
  return kind == Kind::Address ? 4 : 1;
}

// A place in global memory. It knows its argument, so that it can never reach the bytes of another.
struct Pointer {
  static constexpr int kOffsetBits = 48;
  static constexpr int64_t kMaxOffset = int64_t{1} << (kOffsetBits - 2);

  // -1 in a variable that nothing was assigned to.
  int32_t argument = -1;
  // In bytes, and within kMaxOffset of zero.
  int64_t offset = 0;

  static Pointer from_slot(Slot slot) {
    return {static_cast<int16_t>(slot) - 1, static_cast<int64_t>(slot) >> (64 - kOffsetBits)};
  }
  Slot slot() const { return static_cast<Slot>(offset) << (64 - kOffsetBits) | static_cast<uint16_t>(argument + 1); }
};

// How many of the innermost loop variables a finding shows.
constexpr int kShownLoops = 3;

struct Routine;
namespace simt {
struct Plan;
}
namespace vf {
struct Sweep;
}

// An operation's place in a routine: all that its instruction needs beyond the hot path.
struct Site {
  struct Leaf {
    Kind kind;
    DType dtype;
  };

  const Op* op = nullptr;
  bool is_on_ai_cpu = false;
  bool has_running_rules = false;
  // Each argument's scalars and values, flattened in order; then the values that its body captures; then the loop
  // variables. None, enums and strings have no leaf.
  std::vector<Leaf> leaves;
  std::vector<int32_t> slots;
  // By parameter, and then one entry for the captures.
  std::vector<int32_t> first_leaf;
  // Outermost first.
  std::vector<Value> loops;
  // Their slots, and then slot 0, which holds 0.
  std::array<int32_t, kShownLoops> loop_slots{};
  std::vector<int32_t> results;
  // The first of the descriptors that the site owns, for a result or a variable that is a tile, group or tensor.
  int32_t descriptor = 0;
  // For a step: the scalar arithmetic around it, which runs as often as it does.
  float arithmetic = 0;
  // The routine made from the operation's region.
  const Routine* body = nullptr;

  // In a SIMT function, a result that nothing uses has been dropped.
  bool has_result() const { return !results.empty(); }
};

struct Instruction {
  Handler handler = nullptr;
  // The slots of the results and then of the leaves, as many as fit.
  std::array<int32_t, 7> slot{};
  // To the target of a jump, in instructions.
  int32_t jump = 0;
  const Site* site = nullptr;
};

struct Routine {
  struct Parameter {
    Kind kind;
    int32_t slot;
    int32_t descriptor;
  };

  std::vector<Instruction> code;
  // The slots as a run starts: constants, and zero elsewhere.
  std::vector<Slot> slots;
  std::vector<Parameter> parameters;
  // Descriptor 0 is what a variable holds before anything is assigned to it.
  int32_t tile_count = 1;
  int32_t tensor_count = 1;
  // The scalar arithmetic in one iteration of the longest loop that has no step.
  float bare_loop_arithmetic = 0;
  // For a vector function: by instruction, the sweep of the loop that it starts, and the slots after `slots` that the
  // sweeps need.
  std::vector<std::shared_ptr<const vf::Sweep>> sweeps;
  int32_t spare_slots = 0;
  // For a SIMT function.
  std::shared_ptr<const simt::Plan> plan;
};

struct SyncSite {
  SyncKind kind;
  const Site* site;
  // The pipe that it acts on, and for a flag the pipe at its other end.
  Pipe pipe = Pipe::ALL, peer = Pipe::ALL;
  // Empty if it is known only while running.
  std::optional<int64_t> id;
  CrossCoreMode mode = CrossCoreMode::IntraBlock;
  // The index of its instruction.
  int position = 0;

  const LocationRef& location() const { return site->op->location; }
};

// A comment on a line that drops the findings of one code there.
struct Silence {
  std::string file;
  int line;
  // As the user wrote it, so it may name no code.
  std::string code;
};

struct Program {
  std::shared_ptr<const Module> module;
  // Indexed by CoreKind. Null for a kind of core that the kernel does not use.
  std::array<const Routine*, 2> entries{};
  std::array<std::vector<SyncSite>, 2> sync_sites;
  // By declaration: the first tile that takes exactly the same bytes, which may be itself.
  std::vector<int> first_twins;
  // By kernel parameter.
  std::vector<bool> may_read, may_write, is_list;
  bool has_sections = false;
  // Whether a block may spin on global memory, so that blocks must take turns.
  bool polls = false;
  bool has_simt_functions = false;
  std::vector<Silence> silences;

  std::deque<Routine> routines;
  std::deque<Site> sites;

  bool uses(CoreKind kind) const { return entries[static_cast<int>(kind)] != nullptr; }
};

}  // namespace tilepipe
