// Where the cores were when a launch was stopped.
#pragma once

#include <vector>

#include "events/event.h"

namespace tilepipe {

class Block;

// Appends the line that each of the block's cores is on, unless it has ended.
void append_positions(Block& block, std::vector<Event>& positions);

// Cores on one line share a place, so that 96 of them stay readable.
Finding describe_stop(std::vector<Event> positions, int ended_blocks, int block_dim);

}  // namespace tilepipe
