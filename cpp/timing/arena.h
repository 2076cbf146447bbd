// Memory for traces, in huge pages where the system has them.
//
// A trace is written once and is larger than what the launch itself touches, so faults on small pages would take a
// third of the time of a recording.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

namespace tilepipe::timing {

// Hands out middling pieces, which last as long as it does. Any thread may use it.
class Arena {
 public:
  // `arena` may be null. Small and large pieces never come from it.
  static void* allocate(Arena* arena, size_t bytes);
  static void release(Arena* arena, void* piece, size_t bytes);

 private:
  struct Release {
    size_t alignment;
    void operator()(void* chunk) const;
  };

  std::mutex mutex_;
  std::vector<std::unique_ptr<void, Release>> chunks_;
  size_t taken_ = 0, left_ = 0;
};

template <class T>
struct ArenaAllocator {
  using value_type = T;  // NOLINT(readability-identifier-naming)

  ArenaAllocator(Arena* arena = nullptr) : arena(arena) {}
  template <class Other>
  ArenaAllocator(const ArenaAllocator<Other>& other) : arena(other.arena) {}

  T* allocate(size_t count) { return static_cast<T*>(Arena::allocate(arena, count * sizeof(T))); }
  void deallocate(T* piece, size_t count) { Arena::release(arena, piece, count * sizeof(T)); }
  // A copy is short-lived, and must not make the arena grow.
  ArenaAllocator select_on_container_copy_construction() const { return {}; }
  bool operator==(const ArenaAllocator&) const = default;

  Arena* arena;
};

template <class T>
using ArenaVector = std::vector<T, ArenaAllocator<T>>;

}  // namespace tilepipe::timing
