// The one way from the body of a vector or SIMT function to memory.
//
// A body checks its own bounds and works on the bytes directly, as a call for each access would cost more than the
// access. It gathers what each instruction touched into strided runs, and tells the observers of those.
#pragma once

#include <functional>

#include "machine/exec.h"

namespace tilepipe {

class Port {
 public:
  // `exec` is the operation that runs the body.
  explicit Port(Exec& exec) : exec_(exec) {}

  int ub_memory() const { return on_chip_memory(Space::Vec, exec_.core.subblock()); }
  // The start of this core's UB, with the bytes below `end` ready for use.
  std::byte* ub(int64_t end) const;
  // Calls `update` while no other thread of the host can touch those bytes of the argument atomically.
  void exclusively(int argument, const Span& bytes, const std::function<void()>& update) const;

  // Tells the observers of bytes that one instruction touches.
  void tell(const MemoryAccess& access) const { exec_.touch(access); }
  // The same for any set of bytes. Of the access's matrix, only the memory and the declaration count.
  void tell(MemoryAccess access, Scatter bytes) const;

 private:
  Exec& exec_;
};

}  // namespace tilepipe
