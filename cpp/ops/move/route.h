// What a `move` or an `insert` does, as far as its arguments tell.
#pragma once

#include "ir/module.h"

namespace tilepipe::route {

enum : uint8_t { kDst, kSrc, kOffset, kRelu, kScale, kPhase, kSplit };

// The variants. `gemm` reads its source transposed if it is asked to.
enum : uint8_t { kMove, kInsert, kTransposingMove };

enum class Split : uint8_t { FirstCore, SecondCore, ByRows, ByColumns };
Split split_of(const Op& op);

// From UB to L1 nothing is rearranged, so a tile without fractals arrives as the bytes that it is.
bool copies_bytes(const Op& op);

// UB to L1 copies fractals as they are, so a move between NZ and ZN delivers the transpose. Offsets then count along
// the source's axes.
bool flips(const Op& op);

// Whether the offset is a place in the destination. Otherwise it is one in the source.
bool inserts(const Op& op);

}  // namespace tilepipe::route
