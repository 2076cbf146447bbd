#include "check/access_log.h"

#include <algorithm>
#include <bit>

namespace tilepipe {
namespace {

bool supersedes(const Access& later, const Access& earlier) {
  // One that knew less of other blocks may race where the later one does not.
  return later.span == earlier.span && later.others == earlier.others;
}

}  // namespace

void AccessLog::add(Access access) {
  if (!accesses_.empty() && supersedes(access, accesses_.back())) {
    accesses_.back() = std::move(access);
    return;
  }
  if (accesses_.size() >= compact_at_) compact();
  accesses_.push_back(std::move(access));
  index(accesses_.size() - 1);
}

void AccessLog::index(size_t position) {
  const Span& span = accesses_[position].span;
  for (std::vector<Extent>& level : extents_) {
    position /= kFanOut;
    if (position == level.size()) level.push_back({span.offset, span.end()});
    level[position] = {std::min(level[position].begin, span.offset), std::max(level[position].end, span.end())};
  }
}

size_t AccessLog::disjoint_before(size_t end, const Span& span) const {
  size_t skipped = 0;
  size_t group = 1;
  for (const std::vector<Extent>& level : extents_) {
    group *= kFanOut;
    const Extent& extent = level[(end - 1) / group];
    if (extent.begin < span.end() && span.offset < extent.end) break;
    skipped = (end - 1) % group + 1;
  }
  return skipped;
}

void AccessLog::compact() {
  if (accesses_.size() < 2) return;
  // An open hash table of the accesses kept so far, which gather at the end.
  std::vector<const Access*> table(std::bit_ceil(2 * accesses_.size()));
  auto kept = accesses_.end();
  for (auto access = accesses_.end(); access-- != accesses_.begin();) {
    const uint64_t key = static_cast<uint64_t>(access->span.offset) + std::bit_cast<uintptr_t>(access->others.get());
    size_t bucket = (key * 0x9E3779B97F4A7C15U >> 32) & (table.size() - 1);
    while (table[bucket] != nullptr && !supersedes(*table[bucket], *access)) bucket = (bucket + 1) & (table.size() - 1);
    if (table[bucket] != nullptr) continue;
    if (--kept != access) *kept = std::move(*access);
    table[bucket] = &*kept;
  }
  accesses_.erase(accesses_.begin(), kept);
  for (std::vector<Extent>& level : extents_) level.clear();
  for (size_t position = 0; position < accesses_.size(); ++position) index(position);
  compact_at_ = std::max(kFirstCompaction, 2 * accesses_.size());
}

void AccessLog::clear() {
  accesses_.clear();
  for (std::vector<Extent>& level : extents_) level.clear();
  compact_at_ = kFirstCompaction;
}

}  // namespace tilepipe
