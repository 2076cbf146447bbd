// Lets a long computation be given up, without a flag that is passed through each of its functions.
#pragma once

#include <chrono>
#include <functional>

namespace tilepipe {

// While one exists, allow_interruption() on its thread calls `check` some twenty times a second. To give up, `check`
// throws.
class Interruptible {
 public:
  explicit Interruptible(std::function<void()> check);
  ~Interruptible();
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;

 private:
  friend void allow_interruption();

  std::function<void()> check_;
  Interruptible* outer_;
  unsigned calls_ = 0;
  std::chrono::steady_clock::time_point next_check_;
};

// Cheap enough for each round of an inner loop.
void allow_interruption();

}  // namespace tilepipe
