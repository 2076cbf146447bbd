// The pitch with which each tile of L0A, L0B and L0C was last written.
//
// A matmul packs its operands to the extents of the product, while moves and stores step as the tile declares. The
// bytes do not say which it was, so a reader that assumes another pitch gets the wrong elements with no message.
#pragma once

#include <vector>

#include "check/event.h"
#include "layout/matrix.h"

namespace tilepipe {

class PitchLog {
 public:
  // Part of a tile, as one operation addresses it.
  struct Use {
    Matrix part;
    // Where the part starts in the tile, and the tile's shape.
    Shape2 corner, shape;
    Event event;
  };

  void reset() { writes_.clear(); }
  void record(const Use& write);
  // An earlier write through the same tile that put an element elsewhere than `read` seeks it, or null. Tiles of other
  // shapes on the same bytes are taken to be meant as they are.
  const Use* find_mismatch(const Use& read) const;

 private:
  std::vector<Use> writes_;
};

}  // namespace tilepipe
