// The accesses of one pipe to one memory, oldest first.
//
// A new access needs only those that its clock does not cover, which are at the end, and few in a correct kernel.
// An access supersedes an earlier one of the same bytes: whatever races with the earlier races with the later too.
#pragma once

#include <cstdint>
#include <vector>

#include "check/event.h"
#include "layout/span.h"

namespace tilepipe {

enum class Mode : uint8_t { Read, Write, Atomic };
constexpr int kModeCount = 3;

constexpr bool conflict(Mode a, Mode b) { return a != b || a == Mode::Write; }

struct Access {
  Span span;
  Event event;
  Mode mode = Mode::Read;
  // Whether the hardware finishes it before the next operation of its pipe touches the same bytes.
  bool in_order = false;
  int32_t declaration = -1;
  // For global memory: a hash of what was written, and what the pipe knew of other blocks.
  uint64_t fingerprint = 0;
  LaunchClock others;
};

class AccessLog {
 public:
  void add(Access access);
  // Drops every superseded access.
  void compact();
  void clear();
  const std::vector<Access>& accesses() const { return accesses_; }

  // Calls `visit` with each access after tick `known` that shares a byte with `span`, and with the first such bytes,
  // newest first, until it returns false.
  template <class Visit>
  void visit_after(Tick known, const Span& span, Visit visit) const {
    for (size_t end = accesses_.size(); end > 0 && accesses_[end - 1].event.tick > known;) {
      if (const size_t skipped = disjoint_before(end, span)) {
        end -= skipped;
        continue;
      }
      const Access& access = accesses_[--end];
      if (const auto bytes = first_overlap(access.span, span); bytes && !visit(access, *bytes)) return;
    }
  }

 private:
  struct Extent {
    int64_t begin, end;
  };
  static constexpr size_t kFanOut = 16;
  static constexpr size_t kFirstCompaction = 256;

  // How many accesses before `end` are known, by their common extent, to miss `span`.
  size_t disjoint_before(size_t end, const Span& span) const;
  void index(size_t position);

  std::vector<Access> accesses_;
  // Level l holds the extent of each kFanOut^(l+1) accesses, so that long unordered runs are not scanned one by one.
  std::array<std::vector<Extent>, 4> extents_;
  size_t compact_at_ = kFirstCompaction;
};

}  // namespace tilepipe
