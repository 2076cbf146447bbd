// Checks that each tile of L0A, L0B and L0C, each compact tile of UB and each convolution tile is read with the pitch
// with which it was last written.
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

  Pitches() : Observer({Topic::Accesses, Topic::Shortcuts, Topic::Plain}) {}
  void start(const Module& module) {
    module_ = &module;
    writes_.clear();
    ub_writes_.clear();
    convolution_loads_.clear();
  }
  void accessed(Exec& exec, const MemoryAccess& access) override;
  void scattered(Exec& exec, const MemoryAccess& access) override { accessed(exec, access); }
  void plain_begins(const PlainOperation& operation) override;

 private:
  // The latest write to a compact tile of UB, with the bytes from one block of its fractals to the next.
  struct UbWrite {
    int memory, declaration;
    int64_t pitch;
    Event event;
    // For a vector function's stores, from the tile's start: their end, and how late one starts within a pitch.
    int64_t end = 0, latest_start = 0;
  };

  struct ConvolutionLoad {
    int declaration;
    Extents6 valid;
    Event event;
  };

  void judge_l0(Exec& exec, const MemoryAccess& access);
  void note_ub_write(Exec& exec, const MemoryAccess& access);
  void judge_ub_read(Exec& exec, const MemoryAccess& access) const;
  bool are_interleaved(const UbWrite& write, const Declaration& tile, int64_t pitch) const;
  void note_l1_write(Exec& exec, const MemoryAccess& access);
  void judge_convolution_read(Exec& exec, const MemoryAccess& access) const;

  const Module* module_ = nullptr;
  std::vector<Use> writes_;
  std::vector<UbWrite> ub_writes_;
  std::vector<ConvolutionLoad> convolution_loads_;
};

}  // namespace tilepipe
