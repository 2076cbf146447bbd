// Which of a vector function's accesses to UB the hardware keeps in order without a further vf.mem_bar.
#pragma once

#include "ir/module.h"

namespace tilepipe::vf {

// Character j of an access's `order` argument says how it stands to the earlier runs of access j.
enum class Order : char {
  None = '.',
  // Its data comes from that access, or from one that a barrier put after it.
  Follows = 'f',
  SameRegister = 'r',
};

// What a vf.mem_bar orders, as bits.
constexpr int kStoreThenLoad = 1;
constexpr int kLoadThenStore = 2;
constexpr int kStoreThenStore = 4;

// Numbers the accesses, fills in their `order`, and returns how many there are. Registers must still have the names
// that the user gave them.
int order_accesses(Region& body);

}  // namespace tilepipe::vf
