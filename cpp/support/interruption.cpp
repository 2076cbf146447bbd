#include "support/interruption.h"

#include <utility>

namespace tilepipe {
namespace {

constexpr unsigned kCallsPerClockReading = 256;
constexpr std::chrono::milliseconds kInterval{50};

thread_local Interruptible* innermost = nullptr;

}  // namespace

Interruptible::Interruptible(std::function<void()> check)
    : check_(std::move(check)),
      outer_(std::exchange(innermost, this)),
      next_check_(std::chrono::steady_clock::now() + kInterval) {}

Interruptible::~Interruptible() { innermost = outer_; }

void allow_interruption() {
  Interruptible* const scope = innermost;
  if (scope == nullptr || ++scope->calls_ % kCallsPerClockReading != 0) return;
  if (const auto now = std::chrono::steady_clock::now(); now >= scope->next_check_) {
    scope->next_check_ = now + kInterval;
    scope->check_();
  }
}

}  // namespace tilepipe
