// Turns what a tile operation has told of its data flow into the links of a journal.
#pragma once

#include "inspect/history/journal.h"
#include "machine/exec.h"

namespace tilepipe::inspect {

// As the events of one operation give it.
struct ToldFlow {
  struct Carry {
    Matrix dst, src;
    Flow flow;
    // From Exec::depend().
    bool steers;
  };

  std::vector<std::pair<Matrix, Mode>> accesses;
  std::vector<Carry> carries;
  bool has_junk = false;
};

// Fills in all of `operation` but its patches and its uses.
void link_tiles(Operation& operation, const ToldFlow& flow, Exec& exec, Journal& journal);

}  // namespace tilepipe::inspect
