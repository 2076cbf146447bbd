// Slices of tiles, and tiles of another type on the same bytes.
#pragma once

#include "machine/exec.h"

namespace tilepipe {

// Every other tile belongs to a group, if only of one.
inline bool is_slice(const TileValue& tile) { return tile.depth == 0; }

}  // namespace tilepipe
