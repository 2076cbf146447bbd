// One access to memory as the race checker logs it, and a series: the evenly spaced accesses of a loop, kept as one.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "check/clock.h"
#include "events/accesses.h"

namespace tilepipe {

constexpr int kModeCount = 3;

struct Access {
  Span span;
  TickedEvent event;
  Mode mode = Mode::Read;
  // Whether the hardware finishes it before the next operation of its pipe touches the same bytes.
  bool in_order = false;
  // Whether its operation ran past a dimension of its tensor or past its tile.
  bool overruns = false;
  int32_t declaration = -1;
  // For global memory: a hash of the written bytes and their place, and the pipe's clock for the other blocks.
  uint64_t fingerprint = 0;
  LaunchClock others;
  // In a SIMT launch that orders cores: the thread, and its time by ThreadOrder. Otherwise the thread is -1.
  int32_t thread = -1;
  Tick thread_time = 0;
  // See ThreadOrder::atomics_seen().
  int32_t atomics_seen = 0;

  // Whether this atomic of a SIMT thread is over for `later`, whose thread has used the result of one after it.
  bool is_seen_by(const Access& later) const {
    return mode == Mode::Atomic && later.mode != Mode::Atomic && atomics_seen > 0 && atomics_seen <= later.atomics_seen;
  }
  // Whether a fence and an atomic have put this access of a SIMT thread before whatever has that clock.
  bool is_released_to(const LaunchClock& clock) const {
    return thread >= 0 &&
           std::max(thread_time_in(clock, event, thread), thread_time_in(clock, event, kAllThreads)) > thread_time;
  }
};

uint64_t fingerprint(const std::byte* data, const Span& span);
// The same, from a copy of the span's runs that lie `step` bytes apart.
uint64_t fingerprint_of_copy(const std::byte* first_run, int64_t step, const Span& span);
inline uint64_t fingerprint_of_hash(uint64_t hash, int64_t offset) {
  auto scramble = [](uint64_t bits) {
    bits = (bits ^ bits >> 32) * 0x9E3779B97F4A7C15U;
    return bits ^ bits >> 29;
  };
  return scramble(scramble(hash) + scramble(offset + 1));
}
// The same for one element, from its bits.
inline uint64_t fingerprint_of_element(uint64_t bits, int width, int64_t offset) {
  return fingerprint_of_hash(bits & ~uint64_t{0} >> (64 - 8 * width), offset);
}

// A callback that is not stored, so it needs no allocation. It gets an access and the first bytes that overlap, and
// returns whether to go on.
class AccessVisitor {
 public:
  template <class Visit>
  AccessVisitor(const Visit& visit)
      : state_(&visit), call_([](const void* state, const Access& access, const Span& bytes) -> bool {
          return (*static_cast<const Visit*>(state))(access, bytes);
        }) {}
  bool operator()(const Access& access, const Span& bytes) const { return call_(state_, access, bytes); }

 private:
  const void* state_;
  bool (*call_)(const void*, const Access&, const Span&);
};

class Irregular;

// Accesses of one site whose places, ticks and loop variables advance evenly, as in nested loops. Each single access
// can be rebuilt exactly, except for its fingerprint: the series keeps one for all.
class Series {
 public:
  explicit Series(Access access) : first_(std::move(access)), cover_(first_.span), last_tick_(first_.event.tick) {}
  // One that stands for irregular accesses, which lie within the span of `hull`. It cannot be visited.
  Series(Access hull, Tick last_tick, std::shared_ptr<const Irregular> irregular)
      : first_(std::move(hull)),
        cover_(first_.span),
        last_tick_(last_tick),
        is_exact_(false),
        irregular_(std::move(irregular)) {}
  const Irregular* irregular() const { return irregular_.get(); }

  // A series of at most one loop is given by its numbers and its fingerprint, and by another that is packed like it.
  static constexpr size_t kStepNumbers = 7 + kShownLoops;
  using Numbers = std::array<int64_t, 2 * kStepNumbers + 1>;
  Series(Access like, const Numbers& numbers);
  bool is_packed_like(const Series& other) const;
  // A single access leaves those of the step as they are.
  void give_numbers(Numbers& numbers) const;

  const Access& first() const { return first_; }
  Tick last_tick() const { return last_tick_; }
  // A span with every byte of the series. It has no other bytes if is_exact().
  const Span& cover() const { return cover_; }
  bool is_exact() const { return is_exact_; }
  bool has_same_places(const Series& other) const;
  // Whether whatever races with `earlier` races with this too.
  bool supersedes(const Series& earlier) const {
    // An access with an older clock for other blocks may race where the later access does not.
    return first_.thread < 0 && cover_ == earlier.cover_ && first_.others == earlier.first_.others &&
           has_same_places(earlier);
  }

  // Becomes `later` if that supersedes it. This is the usual fate of a tile's access, and cheaper than a new series.
  bool yield_to(Access& later) {
    if (depth_ != 0 || irregular_ || later.thread >= 0 || later.span != cover_ || later.others != first_.others)
      return false;
    last_tick_ = later.event.tick;
    first_ = std::move(later);
    return true;
  }

  // Appends `next` if it continues the series. Any two accesses form a series, so a pair with a gap between them needs
  // `third` to confirm the step. `third` itself is not appended.
  bool absorb(const Series& next, const Series* third = nullptr);
  // Appends `count` single accesses, if they go on as this series of one loop has gone. `first` has the sum of their
  // fingerprints. Unless it is the only one, the others follow it by `bytes` and `loops` and differ in nothing else.
  bool extend(const Access& first, int64_t count = 1, int64_t bytes = 0, std::array<uint32_t, kShownLoops> loops = {});
  // The rounds of the outermost loop, each as a series without a fingerprint.
  int64_t rounds() const { return depth_ == 0 ? 1 : repeats_[depth_ - 1].count; }
  Series round(int64_t number) const;
  uint64_t fingerprint_of(const std::byte* data) const;

  // Visits the accesses after tick `known` that share a byte with `span`, newest first. Returns whether to go on.
  bool visit_after(Tick known, const Span& span, AccessVisitor visit) const;

 private:
  struct Step {
    int64_t bytes = 0;
    Tick ticks = 0;
    uint32_t orders = 0, tasks = 0;
    int32_t threads = 0;
    Tick thread_times = 0;
    int32_t atomics = 0;
    std::array<uint32_t, kShownLoops> loops{};

    // Written out, as the arrays' own operator calls memcmp.
    bool operator==(const Step& other) const {
      bool same = bytes == other.bytes && ticks == other.ticks && orders == other.orders && tasks == other.tasks &&
                  threads == other.threads && thread_times == other.thread_times && atomics == other.atomics;
      for (int i = 0; i < kShownLoops; ++i) same = same && loops[i] == other.loops[i];
      return same;
    }
    Step times(int64_t count) const;
  };
  struct Repeat {
    int64_t count = 0;
    Step step;

    bool operator==(const Repeat&) const = default;
  };
  static constexpr int kMaxDepth = 3;

  Step step_to(const Access& next) const;
  bool is_like(const Access& other) const;
  bool is_round_like(const Series& next) const;
  void measure();
  bool visit_rounds(const Series& inner, int64_t begin, int64_t end, Tick known, const Span& span,
                    AccessVisitor visit) const;

  Access first_;
  Span cover_;
  Tick last_tick_ = 0;
  bool is_exact_ = true;
  uint8_t depth_ = 0;
  // Innermost first.
  std::array<Repeat, kMaxDepth> repeats_{};
  std::shared_ptr<const Irregular> irregular_;
};

}  // namespace tilepipe
