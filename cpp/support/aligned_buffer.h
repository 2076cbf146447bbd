// Uninitialised storage on a cache-line boundary, for on-chip memories, frames and scratch.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>

namespace tilepipe {

class AlignedBuffer {
 public:
  // Room for at least `count` elements. The contents are lost when the buffer grows.
  template <class T = std::byte>
  T* reserve(int64_t count) {
    const size_t bytes = static_cast<size_t>(count) * sizeof(T);
    if (bytes > capacity_) {
      storage_.reset(::operator new(bytes, kAlignment));
      capacity_ = bytes;
    }
    return static_cast<T*>(storage_.get());
  }

 private:
  static constexpr std::align_val_t kAlignment{64};
  struct Release {
    void operator()(void* storage) const { ::operator delete(storage, kAlignment); }
  };

  std::unique_ptr<void, Release> storage_;
  size_t capacity_ = 0;
};

}  // namespace tilepipe
