// What passes and analyses may ask a record. None of them looks at an operation's name.
#pragma once

#include "support/enum_set.h"

namespace tilepipe {

// The kinds of code that an operation can stand in.
enum class Scope : uint8_t { Kernel, VectorFunction, SimtFunction };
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
  // It reads or updates global memory past the scalar unit's cache.
  Atomic,
  // It assigns the variables in its list arguments.
  AssignsCells,
  // It changes the valid shape or the strides of its first argument.
  Reshapes,
  // In a vector function, of (pointer, index, scale): gives pointer + index * scale, or moves the pointer itself there.
  AdvancesPointer,
  MovesPointer,
  // A barrier between a vector function's loads and stores. Its argument has the bits of engines/vf/accesses.h.
  OrdersAccesses,
  // Set by `verify`: a load that takes every lane from memory, and a mask in which every lane is active.
  FillsEveryLane,
  SelectsEveryLane,
  // The lanes of a SIMT warp run it together.
  WarpCollective,
  // It orders a SIMT thread's writes before its later atomics.
  Fence,
};
using Traits = EnumSet<Trait>;

}  // namespace tilepipe
