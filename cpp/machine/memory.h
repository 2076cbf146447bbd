// The memories of a block, and the global memory that the kernel's arguments make up.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <mutex>
#include <vector>

#include "layout/span.h"
#include "machine/launch.h"
#include "support/aligned_buffer.h"

namespace tilepipe {

// A block numbers its memories: each on-chip space, then the second vector core's UB, then the kernel's arguments.
constexpr int kOnChipMemories = kOnChipSpaces + 1;
constexpr int on_chip_memory(Space space, int subblock) {
  return space == Space::Vec && subblock == 1 ? kOnChipSpaces : static_cast<int>(space);
}
constexpr int argument_memory(int argument) { return kOnChipMemories + argument; }
constexpr Space space_of_memory(int memory) {
  if (memory >= kOnChipMemories) return Space::DDR;
  return memory == kOnChipSpaces ? Space::Vec : static_cast<Space>(memory);
}

// What fresh memory holds: a NaN in every float type that has one, and -1 in every integer type.
constexpr std::byte kPoison{0xFF};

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
  int buffer_of(int argument) const { return buffers_[argument]; }
  const std::vector<int64_t>& offsets_in_buffer() const { return offsets_; }
  // A buffer that nothing writes can have no race.
  bool is_written(int buffer) const { return written_[buffer]; }

  struct Range {
    int buffer;
    Span span;
  };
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
