// What passes and analyses may ask a record. None of them looks at an operation's name.
#pragma once

#include "support/enum_set.h"

namespace tilepipe {

// The kinds of code that an operation can stand in.
// A tile function is inlined into the kernel, so no record lists it.
enum class Scope : uint8_t { Kernel, VectorFunction, SimtFunction, TileFunction };
using ScopeSet = EnumSet<Scope>;
constexpr ScopeSet kOutsideVectorFunctions{Scope::Kernel, Scope::SimtFunction};
constexpr ScopeSet kAnyScope = kOutsideVectorFunctions | Scope::VectorFunction;

// The IR's own control flow and scalar data flow. ir/module.h gives their arguments and meanings.
enum class Construct : uint8_t {
  // clang-format off
  None, If, For, Loop, Scope, Exit, Section, Stage, Task, Assign, Copy, Select, Convert, Operator, GetCell, SetCell
  // clang-format on
};

// How an operation synchronises. Flags take (set pipe, wait pipe, id), events (pipe, id, mode) and locks (pipe, id).
// A barrier's pipe is its record's variant.
enum class SyncKind : uint8_t { None, SetFlag, WaitFlag, SetEvent, WaitEvent, Barrier, Lock };

enum class Trait : uint8_t {
  // It only computes its results, so it may run earlier, more often or not at all.
  Pure,
  // It is pure but for a warning, which must not come from a loop that never runs.
  MayWarn,
  // It writes no memory and waits for nothing, so a loop of such operations can only poll.
  Quiet,
  // It runs on S, and changes nothing but scalars or one element. See machine/shortcuts.h.
  KeepsLeases,
  // It reads or updates its first argument indivisibly, and past the scalar unit's cache.
  Atomic,
  // It is an atomic whose effect does not depend on its place among the others, such as an integer addition.
  Commutes,
  // The blocks of a launch run it one at a time, in a fixed order. See machine/launch_state.h.
  TakesTurn,
  // It stores a tile to global memory, which the control register can make atomic.
  StoresTile,
  // It multiplies a scalar, or shifts one to the left.
  Multiplies,
  // Its result tells the cores of one kind apart.
  DiffersByCore,
  // It assigns the variables in its list arguments.
  AssignsCells,
  // It changes the valid shape or the strides of its first argument.
  Reshapes,
  // In a vector function, of (pointer, index, scale): gives pointer + index * scale, or moves the pointer itself there.
  AdvancesPointer,
  MovesPointer,
  // A barrier between a vector function's loads and stores. Its argument has the bits of engines/vf/accesses.h.
  OrdersAccesses,
  // Of (register, mask): the inactive lanes of its result are garbage. Its variant is a LeftLanes.
  LeavesLanes,
  // Its indices name blocks of 32 bytes, not elements.
  IndexesBlocks,
  // It accesses blocks of 32 bytes that lie its last argument but one apart.
  StridesBlocks,
  // What it moves does not come into L2.
  BypassesL2,
  // It writes part of its target on purpose, so the rest is not stale.
  WritesPart,
  // It has a parameter with Role::Scratch.
  HasScratch,
  // The device overwrites the bytes that it writes. Here they keep their values.
  Stages,
  // The lanes of a SIMT warp run it together.
  WarpCollective,
  // It orders a SIMT thread's accesses before its later atomics: for the threads of its launch, or for all cores too.
  Fence,
  FencesAllCores,
  // A SIMT launch whose fences or atomics may order it with other cores, so that it does not count as one access.
  OrdersCores,
  // It prints, so SIMT threads run it in the order of their numbers.
  Prints,
  // It is a barrier of all threads of all blocks.
  MeetsGrid,
  // Its first argument is the descriptor of a tensor list, and its result points into one of the listed tensors.
  OpensList,
  // It tells a core of its place in the launch.
  AsksForPlace,
  // It knows the layouts of convolution. Every other operation refuses such tiles.
  Convolves,
  // In a vector function: each lane of its results comes from that lane of its registers and masks, as with
  // Flow::Lanewise.
  KeepsLanes,
  // Of (values, number, last line of the statement that follows): a debugger may look at the values here.
  Probes,
};
using Traits = EnumSet<Trait>;

// Whether such lanes have no value, or are stored although the kernel meant to leave them out.
enum class LeftLanes : uint8_t { Unfilled, Unmasked };

}  // namespace tilepipe
