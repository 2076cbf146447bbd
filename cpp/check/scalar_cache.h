// The scalar unit reaches global memory through a write-back cache that is coherent with nothing else. So a scalar
// write lands only when `dcci` cleans its line, and a scalar read sees memory as it was when the line was filled.
// ScalarCache tracks the lines for the checker. The values themselves go straight to memory.
#pragma once

#include <limits>
#include <map>
#include <tuple>
#include <vector>

#include "check/access.h"

namespace tilepipe {

constexpr int64_t kCacheLineBytes = 64;
constexpr Tick kNever = std::numeric_limits<Tick>::max();

// Scalar writes to one line, or scalar reads that it may have served with old data.
struct LineUse {
  int memory = -1;
  // The latest of those accesses.
  Access access;
  // Bit i stands for byte i of the line.
  uint64_t bytes = 0;
  // What had finished when the line was filled.
  Clock filled;
  // For writes: the tick of S at which they land.
  Tick landed = kNever;

  int64_t line() const { return access.span.offset / kCacheLineBytes; }
  // The first of its bytes that `span` has too.
  std::optional<Span> overlap(const Span& span) const;
};

// Why accesses that are ordered still race.
constexpr std::string_view kNotCleaned =
    "the scalar write may still be in its core's data cache, which nothing else sees";
constexpr std::string_view kStaleLine =
    "the reader's data cache already holds this line, so it may give the value from before the write";

class ScalarCache {
 public:
  void reset();
  bool is_used() const { return is_used_; }

  // A scalar access. Returns what had finished when its line was filled.
  const Clock& access(int memory, const Access& access, const Clock& known);
  // `dcci` at tick `now`, of one line or of all.
  void clean(int memory, int64_t offset, Tick now);
  void clean_all(Tick now);

  // A write to bytes of `span` that is among the first `known` ticks of S, and had not landed by then.
  const LineUse* find_unlanded(int memory, const Span& span, Tick known) const;
  // When the block has ended: gives the uses that other cores' accesses must be compared with.
  void export_uses(std::vector<LineUse>& uses);

 private:
  // 32 KiB. That it is direct-mapped is our assumption; it decides only when an old line is forgotten.
  static constexpr int kLines = 512;

  struct Line {
    int memory = -1;
    int64_t number = 0;
    bool is_held = false;
    Clock filled;
    // The latest writes, whether or not they have landed.
    LineUse written;
  };

  static int slot_of(int memory, int64_t number) { return static_cast<int>((number + memory * 97) & (kLines - 1)); }
  void release(Line& line, Tick now);
  void keep(const LineUse& use);

  bool is_used_ = false;
  bool has_writes_ = false;
  std::vector<Line> lines_;
  // The slots that have been used, and those that may hold a line.
  std::vector<int> used_, held_;
  std::map<std::tuple<int, int64_t, uint64_t, Mode, const void*>, LineUse> uses_;
};

}  // namespace tilepipe
