// Explains a block in which nothing can run: who waits for what.
#pragma once

#include <utility>

#include "events/event.h"

namespace tilepipe {

class Block;

// The finding, and the wait that is most likely its cause.
std::pair<Event, Finding> describe_deadlock(Block& block);

}  // namespace tilepipe
