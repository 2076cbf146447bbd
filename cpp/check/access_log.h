// Accesses of one pipe to one memory, oldest first.
//
// A new access can race only with entries that its clock does not cover. Those are the last few in a correct kernel.
// The log stays short: regular accesses form series, and an access supersedes an earlier one of the same bytes.
// Many that are neither are packed.
#pragma once

#include <vector>

#include "check/access.h"
#include "check/span_index.h"

namespace tilepipe {

class AccessLog {
 public:
  void add(Access&& access);
  void add(Series&& next);
  // See Series::extend().
  bool extend(const Access& first, int64_t count, int64_t bytes, std::array<uint32_t, kShownLoops> loops) {
    return !filter_ && series_.size() > index_.size() && series_.back().extend(first, count, bytes, loops);
  }
  // For a pipe's access to a tile, whose bytes it has probably accessed just before.
  void add_to_tile(const Span& span, const Event& event, Tick tick, Mode mode, int32_t declaration,
                   bool in_order = false, bool overruns = false);
  // Keeps the storage.
  void clear();
  // Leaves the log empty.
  std::vector<Series> take();

  // Visits each access after tick `known` that shares a byte with `span`, newest first.
  void visit_after(Tick known, const Span& span, AccessVisitor visit) {
    if (has_any_after(known)) search(known, span, visit);
  }
  bool has_any_after(Tick known) const { return last_tick_ > known; }
  // False only if visit_after() would visit none. It is quick, and looks only at a few series.
  bool may_meet(Tick known, const Span& span) const;

 private:
  static constexpr size_t kFirstCompaction = 64;
  // Packed series supersede nothing, so a kernel that goes round this many places should have none.
  static constexpr size_t kMostUnpacked = 1024;
  // The newest series may still change, so they are not indexed.
  static constexpr size_t kOpenSeries = 8;

  void search(Tick known, const Span& span, AccessVisitor visit);
  void close(size_t position);
  // Drops every superseded series, and packs the others if there are more than `most`.
  void compact(size_t most);
  void pack();
  // Puts its parts in the place of an irregular series, and gives their number.
  size_t unfold(size_t position);
  void start_filter();
  void add_to_filter(const Series& series);
  bool passes_filter(const Span& span) const;

  void append(Series&& next);
  // Moves the recent accesses into the series.
  void settle();

  Tick last_tick_ = 0;
  std::vector<Series> series_;
  // Newer than all series, in no order, and each with a span of its own.
  static constexpr size_t kMostRecent = 12;
  std::vector<Access> recent_;
  // Made only when a search gets that far.
  SpanIndex index_;
  // Every byte of the log, in granules. It is made when a search shows that the index cannot tell the accesses apart.
  struct Filter {
    GranuleSet granules;
    int shift;
    int64_t end;
  };
  std::unique_ptr<Filter> filter_;
  size_t compact_at_ = kFirstCompaction;
};

}  // namespace tilepipe
