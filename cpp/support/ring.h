// A queue that reuses its elements, and so their storage.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

namespace tilepipe {

template <class T>
class Ring {
 public:
  bool empty() const { return size_ == 0; }
  size_t size() const { return size_; }
  T& operator[](size_t index) { return items_[(head_ + index) & (items_.size() - 1)]; }
  T& front() { return items_[head_]; }

  // The new last element, still as it was when it was last popped.
  T& push() {
    if (size_ == items_.size()) {
      std::rotate(items_.begin(), items_.begin() + static_cast<std::ptrdiff_t>(head_), items_.end());
      head_ = 0;
      items_.resize(std::max<size_t>(2, 2 * size_));
    }
    return (*this)[size_++];
  }
  void pop() {
    head_ = (head_ + 1) & (items_.size() - 1);
    --size_;
  }
  void clear() { head_ = size_ = 0; }

 private:
  // Its size is a power of two.
  std::vector<T> items_;
  size_t head_ = 0, size_ = 0;
};

}  // namespace tilepipe
