#include "timing/memory_system.h"

#include <algorithm>
#include <limits>

#include "support/integers.h"
#include "target/rates.h"

namespace tilepipe::timing {

L2Cache::Traffic L2Cache::access(const Transfer* transfer) {
  using rates::kSectorBytes;
  int64_t sectors = 0;
  uint32_t missed = 0;
  for (bool more = true; more; more = !(transfer++)->is_last) {
    const Span& span = transfer->span;
    if (transfer->buffer >= std::ssize(last_use_)) last_use_.resize(transfer->buffer + 1);
    std::vector<uint32_t>& last_use = last_use_[transfer->buffer];
    last_use.resize(std::max(std::ssize(last_use), ceil_div(span.end(), kSectorBytes)));
    uint32_t* const stamps = last_use.data();
    const uint32_t now = filled_;
    int64_t next = 0;
    for (int64_t run = 0, begin = span.offset; run < span.count; ++run, begin += span.stride) {
      const int64_t end = ceil_div(begin + span.length, kSectorBytes);
      next = std::max(next, begin / kSectorBytes);
      sectors += end - next;
      for (; next < end; ++next) missed += now - std::exchange(stamps[next], now) >= kSectors ? 1 : 0;
    }
  }
  filled_ += missed;
  return {sectors * kSectorBytes, missed * kSectorBytes};
}

void SharedBandwidth::start(double time, int64_t bytes, int user) {
  if (!jobs_.empty()) served_ += (time - time_) * rate_ / static_cast<double>(jobs_.size());
  time_ = time;
  jobs_.emplace(served_ + static_cast<double>(bytes), user);
}

double SharedBandwidth::next_end() const {
  if (jobs_.empty()) return std::numeric_limits<double>::infinity();
  return time_ + std::max(0.0, jobs_.top().first - served_) * static_cast<double>(jobs_.size()) / rate_;
}

int SharedBandwidth::finish() {
  time_ = next_end();
  const auto [served, user] = jobs_.top();
  served_ = served;
  jobs_.pop();
  return user;
}

}  // namespace tilepipe::timing
