#include "timing/arena.h"

#include <sys/mman.h>

#include <new>

namespace tilepipe::timing {
namespace {

constexpr size_t kHugePage = size_t{2} << 20, kLine = 64;
constexpr size_t kSmallest = size_t{32} << 10, kLargest = kHugePage / 2;

void* allocate_huge(size_t bytes) {
  void* pages = ::operator new(bytes, std::align_val_t{kHugePage});
#ifdef MADV_HUGEPAGE
  madvise(pages, bytes, MADV_HUGEPAGE);
#endif
  return pages;
}

}  // namespace

void Arena::Release::operator()(void* chunk) const { ::operator delete(chunk, std::align_val_t{alignment}); }

void* Arena::allocate(Arena* arena, size_t bytes) {
  if (bytes > kLargest) return allocate_huge(bytes);
  if (arena == nullptr || bytes < kSmallest) return ::operator new(bytes);
  bytes = (bytes + kLine - 1) / kLine * kLine;
  const std::scoped_lock lock(arena->mutex_);
  // A recording may keep thousands of small traces.
  if (arena->taken_ += bytes; arena->taken_ < kLargest)
    return arena->chunks_.emplace_back(::operator new(bytes, std::align_val_t{kLine}), Release{kLine}).get();
  if (arena->left_ < bytes) {
    arena->chunks_.emplace_back(allocate_huge(kHugePage), Release{kHugePage});
    arena->left_ = kHugePage;
  }
  arena->left_ -= bytes;
  return static_cast<std::byte*>(arena->chunks_.back().get()) + arena->left_;
}

void Arena::release(Arena* arena, void* piece, size_t bytes) {
  if (bytes > kLargest) return Release{kHugePage}(piece);
  if (arena == nullptr || bytes < kSmallest) ::operator delete(piece);
}

}  // namespace tilepipe::timing
