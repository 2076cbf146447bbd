// The scalar unit reaches global memory through a write-back cache that is coherent with nothing else. So a scalar
// write lands only when `dcci` cleans its line, and a scalar read sees memory as it was when the line was filled.
// ScalarCache tracks the lines for the checker. The values themselves go straight to memory.
#pragma once

#include <limits>
#include <map>
#include <tuple>
#include <vector>

#include "check/irregular.h"
#include "events/shortcuts.h"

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

// Partly written lines that the cache has evicted, packed. Each is like `first`, and its fingerprint holds its `bytes`.
struct Evictions {
  LineUse first;
  Series uses;
};
// Empties `evictions`, and appends to `uses` those whose line another core has written too.
void unfold_shared_lines(std::vector<Evictions>& evictions, std::vector<LineUse>& uses);

// Why accesses that are ordered still race.
constexpr std::string_view kNotCleaned =
    "the scalar write may still be in its core's data cache, which nothing else sees";
constexpr std::string_view kStaleLine =
    "the reader's data cache already holds this line, so it may give the value from before the write";

class ScalarCache {
 public:
  // The only core of a launch need not keep its uses.
  void reset(bool is_alone = false);
  bool is_used() const { return is_used_; }

  // A scalar access. Returns what had finished when its line was filled.
  const Clock& access(int memory, const Access& access, const Clock& known);
  // Does the same quickly, if the access can give no finding and only repeats the latest use of its line. Its memory
  // starts at byte `start` of the buffer.
  bool repeats_use(int memory, const LeasedAccess& access, int64_t start, Tick tick, const Clock& known) {
    const Lease& lease = *access.lease;
    const auto offset = static_cast<uint64_t>(access.offset + start);
    const auto number = static_cast<int64_t>(offset / kCacheLineBytes);
    Line& line = lines_[slot_of(memory, number)];
    if (line.memory != memory || line.number != number || !line.is_held) return false;
    if (lease.mode == Mode::Read) return line.filled_at == tick && line.filled.others == known.others;
    Access& latest = line.written.access;
    if (line.written.bytes == 0 || line.written.landed != kNever || latest.event.site != lease.event.site ||
        latest.event.tick != tick || latest.declaration != lease.declaration)
      return false;
    latest.span.offset = static_cast<int64_t>(offset);
    latest.event.loops = access.loops;
    line.written.bytes |= ((uint64_t{1} << lease.width) - 1) << offset % kCacheLineBytes;
    return true;
  }
  // `dcci` at tick `now`, of one line or of all.
  void clean(int memory, int64_t offset, Tick now);
  void clean_all(Tick now);

  // A write to bytes of `span` that is among the first `known` ticks of S, and had not landed by then.
  const LineUse* find_unlanded(int memory, const Span& span, Tick known) const;
  // When the block has ended: gives the uses that other cores' accesses must be compared with.
  void export_uses(std::vector<LineUse>& uses, std::vector<Evictions>& evictions);

 private:
  // 32 KiB. That it is direct-mapped is our assumption; it decides only when an old line is forgotten.
  static constexpr int kLines = 512;

  struct Line {
    int memory = -1;
    int64_t number = 0;
    bool is_held = false;
    Clock filled;
    // The tick of the access that filled it. Reads of that tick know no more than it did, so they see no stale data.
    Tick filled_at = -1;
    // The latest writes, whether or not they have landed.
    LineUse written;
  };

  static int slot_of(int memory, int64_t number) { return static_cast<int>((number + memory * 97) & (kLines - 1)); }
  void release(Line& line, Tick now);
  void keep(const LineUse& use);
  void evict(Line& line);
  void close_evictions(size_t count);

  bool is_used_ = false, is_alone_ = false;
  bool has_writes_ = false;
  std::vector<Line> lines_;
  // The slots that have been used, and those that may hold a line.
  std::vector<int> used_, held_;
  std::map<std::tuple<int, int64_t, uint64_t, Mode, const void*>, LineUse> uses_;
  // Once there are many of those. The open ones may still grow.
  std::vector<std::pair<LineUse, PackedSeries>> open_evictions_;
  std::vector<Evictions> evictions_;
};

}  // namespace tilepipe
