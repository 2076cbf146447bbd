#include "machine/memory.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "support/integers.h"

namespace tilepipe {

void OnChipMemory::extend(Space space, int64_t end) {
  constexpr int64_t kStep = 4096;
  const int64_t size = info_of(space).size;
  data_ = storage_.reserve(size);
  end = std::min(round_up(end, kStep), size);
  std::fill(data_ + prepared_, data_ + end, fresh_byte);
  prepared_ = end;
}

GlobalMemory::GlobalMemory(const std::vector<Argument>& arguments, const std::vector<bool>& may_write)
    : buffers_(arguments.size()), offsets_(arguments.size()), written_(arguments.size()) {
  auto address = [&](int argument) { return std::bit_cast<intptr_t>(arguments[argument].data); };
  std::vector<int> by_address(arguments.size());
  std::iota(by_address.begin(), by_address.end(), 0);
  std::ranges::sort(by_address, {}, [&](int argument) { return std::pair(address(argument), argument); });
  int buffer = -1;
  intptr_t end = 0;
  for (const int argument : by_address) {
    if (buffer < 0 || address(argument) >= end) buffer = argument;
    end = std::max<intptr_t>(end, address(argument) + arguments[argument].bytes);
    buffers_[argument] = buffer;
    offsets_[argument] = address(argument) - address(buffer);
    if (may_write[argument]) written_[buffer] = true;
  }
}

void GlobalMemory::hold(const std::vector<Range>& ranges) {
  auto is_free = [&] {
    for (const std::vector<Range>* others : held_) {
      for (const Range& other : *others) {
        for (const Range& range : ranges) {
          if (other.buffer == range.buffer && first_overlap(other.span, range.span)) return false;
        }
      }
    }
    return true;
  };
  std::unique_lock lock(mutex_);
  released_.wait(lock, is_free);
  held_.push_back(&ranges);
}

void GlobalMemory::release(const std::vector<Range>& ranges) {
  const std::scoped_lock lock(mutex_);
  std::erase(held_, &ranges);
  released_.notify_all();
}

}  // namespace tilepipe
