// What the records, the passes, the engine and the observers of a vector function agree on about its accesses to UB.
#pragma once

#include "ir/program.h"

namespace tilepipe::vf {

// The arguments of the call of a vector function: the tiles that auto mutex locks; a value made just before the body,
// so that older ones are the caller's; and how many instructions access UB, which a pass fills in.
enum : uint8_t { kCallTiles, kCallFirstValue, kCallAccesses };

// Every instruction that touches UB starts with these arguments. It reaches the byte pointer + index * scale, and the
// pointer's role tells a load from a store. A pass fills in its number among the accesses, and its `order`.
enum AccessOperand : uint8_t { kPointer, kIndex, kScale, kNumber, kAccessOperands };
constexpr int kOrder = kAccessOperands;
// The first argument that is the instruction's own. `order` takes no slot, so this is in slot kAccessOperands.
constexpr int kOwn = kOrder + 1;

inline bool is_access(const Op& op) {
  return !op.args.empty() && op.args[kPointer].is(Kind::Address) && op.def->params[kPointer].role != Role::None;
}
inline bool is_store(const Op& op) { return op.def->params[kPointer].role == Role::Write; }

// `order` is a string. Its character j says why the hardware keeps this access after earlier executions of access j.
enum class Order : char {
  // It does not, or only on some paths.
  None = '.',
  // On every path its data comes from that access, or a barrier lies between them, or a chain of such steps.
  Follows = 'f',
  SameRegister = 'r',
};
inline Order order_of(const Site& access, size_t other) {
  return static_cast<Order>(access.op->args[kOrder].string()[other]);
}

// What a vf.mem_bar orders, as bits.
constexpr int kStoreThenLoad = 1, kLoadThenStore = 2, kStoreThenStore = 4;

}  // namespace tilepipe::vf
