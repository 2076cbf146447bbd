// Portability rules for placing tiles and making views of them.
#pragma once

#include "ir/portability.h"

namespace tilepipe {

Rules make_tile_rules();
Rules make_group_rules();
Rules set_valid_shape_rules();
Rules slice_rules();
Rules reinterpret_rules();
Rules assignment_rules();

// Whether the tile is a slot of a group that is chosen while running.
bool rotates(Value tile, const Survey& survey);

}  // namespace tilepipe
