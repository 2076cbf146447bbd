// Finds the elements that a SIMT function's accesses name.
#pragma once

#include <optional>

#include "engines/simt/thread.h"

namespace tilepipe::simt {

// The arguments of an atomic. A store has the first three, and a load the first two.
enum : uint8_t { kContainer, kIndex, kValue, kReplacement, kAtomic };

// For one thread. If there is no such element, that has been reported.
std::optional<Elements> locate(Thread& thread, const Instruction& instruction);
// For the crowd, using its first three buffers. Gives nothing, and reports nothing, if the threads must come singly.
std::optional<Elements> locate(ThreadBlock& team, const Instruction& instruction, Mode mode);

inline int32_t slot_of(const Instruction& instruction, int param, int item = 0) {
  return instruction.site->slots[instruction.site->first_leaf[param] + item];
}

}  // namespace tilepipe::simt
