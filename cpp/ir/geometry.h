// Where the elements of a tile lie in its memory.
#pragma once

#include "ir/module.h"
#include "layout/matrix.h"

namespace tilepipe {

// The elements in 32 bytes: the width of a fractal, which the manuals call C0.
constexpr int64_t unit_elements(DType dtype) { return kUnitBytes * 8 / bits_of(dtype); }

// NZ: columns in blocks of `width`, each block `pitch` rows long.
Matrix nz_matrix(DType dtype, Shape2 shape, int64_t width, int64_t pitch);

// The whole of a tile at address 0. `packed` is the valid shape, which sets the pitch of a compact tile.
Matrix tile_geometry(const TileType& type, Shape2 packed);

// From a tile's first byte to its last, when all of it is valid.
int64_t tile_extent(const TileType& type);
// The help for a finding that may come from TileType::is_compact_by_default().
std::string default_compact_text(const Declaration& tile);
// Whether both are tiles, and have a byte in common.
bool share_bytes(const Declaration& a, const Declaration& b);

}  // namespace tilepipe
