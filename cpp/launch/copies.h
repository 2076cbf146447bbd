// Arguments that lie in memory of their own, so that a launch on them leaves the user's alone.
#pragma once

#include "machine/grid.h"
#include "support/aligned_buffer.h"

namespace tilepipe {

class ArgumentCopies {
 public:
  // Copies the arguments that are `chosen`, and those that overlap them. The copies overlap in the same way.
  ArgumentCopies(std::vector<Argument> originals, const std::vector<bool>& chosen);
  ArgumentCopies(const ArgumentCopies&) = delete;
  // What such copies would take.
  static int64_t bytes_for(const std::vector<Argument>& originals, const std::vector<bool>& chosen);

  std::vector<Argument> arguments;

 private:
  std::vector<AlignedBuffer> storage_;
};

}  // namespace tilepipe
