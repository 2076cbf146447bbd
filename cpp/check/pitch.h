// Checks that each tile of L0A, L0B and L0C is read with the pitch with which it was last written.
//
// A matmul packs its operands to the extents of the product, while moves and stores step as the tile declares. The
// bytes do not say which it was, so a reader that assumes another pitch gets the wrong elements with no message.
#pragma once

#include <vector>

#include "events/observer.h"

namespace tilepipe {

class Pitches : public Observer {
 public:
  // Part of a tile, as one operation addresses it.
  struct Use {
    Matrix part;
    // Where the part starts in the tile, and the tile's shape.
    Shape2 corner, shape;
    Event event;
  };

  Pitches() : Observer(Topic::Accesses) {}
  void start() { writes_.clear(); }
  void accessed(Exec& exec, const MemoryAccess& access) override;

 private:
  std::vector<Use> writes_;
};

}  // namespace tilepipe
