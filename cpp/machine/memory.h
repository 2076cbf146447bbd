// The memories of a block, and the global memory that the kernel's arguments make up.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <mutex>
#include <vector>

#include "layout/span.h"
#include "machine/grid.h"
#include "support/aligned_buffer.h"

namespace tilepipe {

class OnChipMemory {
 public:
  // The start of the memory, with the bytes below `end` ready for use. Only those are poisoned, which keeps small
  // launches cheap.
  std::byte* prepare(Space space, int64_t end) {
    if (end > prepared_) extend(space, end);
    return data_;
  }
  void reset() { prepared_ = 0; }

 private:
  void extend(Space space, int64_t end);

  AlignedBuffer storage_;
  std::byte* data_ = nullptr;
  int64_t prepared_ = 0;
};

class GlobalMemory {
 public:
  GlobalMemory(const std::vector<Argument>& arguments, const std::vector<bool>& may_write);

  // Arguments that overlap share a buffer, which has the number of the one that starts lowest.
  struct Range {
    int buffer;
    Span span;
  };
  // Where bytes of an argument lie in its buffer.
  Range range_of(int argument, Span span) const {
    span.offset += offsets_[argument];
    return {buffers_[argument], span};
  }
  // Whether the kernel may write to the argument's buffer.
  bool may_change(int argument) const { return written_[buffers_[argument]]; }

  // Waits until no other thread holds any of the bytes. `ranges` must stay as it is until it is released.
  void hold(const std::vector<Range>& ranges);
  void release(const std::vector<Range>& ranges);

 private:
  std::vector<int> buffers_;
  std::vector<int64_t> offsets_;
  std::vector<bool> written_;

  std::mutex mutex_;
  std::condition_variable released_;
  std::vector<const std::vector<Range>*> held_;
};

}  // namespace tilepipe
