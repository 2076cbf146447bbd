// Tells when a core spins: it is in a loop that only polls, and an iteration changed neither a variable nor memory.
// It will then go round for ever unless something else changes memory.
#pragma once

#include <vector>

#include "check/event.h"

namespace tilepipe {

struct Spin {
  // The loop, and its variables as the last iteration started. The site is null outside such a loop.
  Event loop;
  std::vector<Slot> variables;
  // Iterations in a row that changed nothing.
  int64_t idle = 0;
  // Whether such a row has been broken since the block last looked.
  bool was_broken = false;

  void end() {
    loop.site = nullptr;
    idle = 0;
    was_broken = true;
  }
};

}  // namespace tilepipe
