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

// In `order`, after one character for each access, come as many again. Such a character is kComputedFrom if every lane
// that this store writes is the result of arithmetic on what that load read.
constexpr char kComputedFrom = 'c';

// What a vf.mem_bar orders, as bits.
constexpr int kStoreThenLoad = 1;
constexpr int kLoadThenStore = 2;
constexpr int kStoreThenStore = 4;

// Numbers the accesses, fills in their `order`, and returns how many there are. Registers must still have the names
// that the user gave them.
int order_accesses(Region& body);

}  // namespace tilepipe::vf
