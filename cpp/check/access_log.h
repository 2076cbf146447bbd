// Accesses of one pipe to one memory, oldest first.
//
// A new access can race only with entries that its clock does not cover. Those are the last few in a correct kernel.
// The log stays short: regular accesses form series, and an access supersedes an earlier one of the same bytes.
#pragma once

#include <vector>

#include "check/access.h"
#include "check/span_index.h"

namespace tilepipe {

class AccessLog {
 public:
  void add(Access&& access);
  // Keeps the storage.
  void clear();
  // Leaves the log empty.
  std::vector<Series> take();

  // Visits each access after tick `known` that shares a byte with `span`, newest first.
  void visit_after(Tick known, const Span& span, AccessVisitor visit) {
    if (!series_.empty() && series_.back().last_tick() > known) search(known, span, visit);
  }

 private:
  static constexpr size_t kFirstCompaction = 64;
  // The newest series may still change, so they are not indexed.
  static constexpr size_t kOpenSeries = 8;

  void search(Tick known, const Span& span, AccessVisitor visit);
  void close(size_t position);
  // Drops every superseded series.
  void compact();

  std::vector<Series> series_;
  // Made only when a search gets that far.
  SpanIndex index_;
  size_t compact_at_ = kFirstCompaction;
};

}  // namespace tilepipe
