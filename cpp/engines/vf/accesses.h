// What the records, the passes, the engine and the observers of a vector function agree on about its accesses to UB.
#pragma once

#include "ir/program.h"

namespace tilepipe::vf {

// The arguments of the call of a vector function: the tiles that auto mutex locks; a value made just before the body,
// so that older ones are the caller's; how many instructions access UB, and whether the function is too long for their
// `order` to be worked out. A pass fills in the last two.
enum : uint8_t { kCallTiles, kCallFirstValue, kCallAccesses, kCallIsLong };

// Every instruction that touches UB starts with these arguments. It reaches the byte pointer + index * scale, and the
// pointer's role tells a load from a store. A pass fills in its number among the accesses, its `order`, and the names
// of its registers, with spaces between them.
enum AccessOperand : uint8_t { kPointer, kIndex, kScale, kNumber, kAccessOperands };
constexpr int kOrder = kAccessOperands, kRegisterNames = kOrder + 1;
// The first argument that is the instruction's own. Strings take no slot, so this is in slot kAccessOperands.
constexpr int kOwn = kRegisterNames + 1;

inline bool is_access(const Op& op) {
  return !op.args.empty() && op.args[kPointer].is(Kind::Address) && op.def->params[kPointer].role != Role::None;
}
inline bool is_store(const Op& op) { return op.def->params[kPointer].role == Role::Write; }

// `order` is a string. Its character j says whether the hardware keeps this access after earlier executions of access j
// on every path: by a shared register, by its data, by a barrier, or by a chain of such steps.
constexpr char kFollows = 'f', kMayOvertake = '.';
// Not for a long function.
inline bool may_overtake(const Site& access, size_t other) {
  return access.op->args[kOrder].string()[other] == kMayOvertake;
}

// What a vf.mem_bar orders, as bits.
constexpr int kStoreThenLoad = 1, kLoadThenStore = 2, kStoreThenStore = 4;

}  // namespace tilepipe::vf
