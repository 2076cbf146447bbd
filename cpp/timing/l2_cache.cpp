#include "timing/l2_cache.h"

#include <algorithm>

#include "support/integers.h"

namespace tilepipe::timing {
namespace {

constexpr int64_t kSectors = rates::kL2Bytes / kSectorBytes;
// Between launches, times this close count as one, so that few runs describe the cache.
constexpr int64_t kCloseTimes = kSectors / 8;

}  // namespace

L2Contents L2Contents::holding(const Program& program, const std::vector<ArgumentPlace>& arguments) {
  L2Contents contents;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!program.may_read[i] && !program.may_write[i]) continue;
    std::vector<Run>& runs = contents.by_storage[arguments[i].storage];
    const int64_t end = ceil_div(arguments[i].offset + arguments[i].bytes, kSectorBytes);
    for (int64_t begin = arguments[i].offset / kSectorBytes; begin < end && contents.filled < kSectors;) {
      const int64_t count = std::min({end - begin, kCloseTimes / 8, kSectors - contents.filled});
      if (std::ranges::none_of(runs, [&](const Run& run) { return run.begin <= begin && begin + count <= run.end; })) {
        contents.filled += count;
        runs.push_back({begin, begin + count, contents.filled, false});
      }
      begin += count;
    }
  }
  return contents;
}

L2Contents L2Contents::part_for(const std::vector<ArgumentPlace>& arguments) const {
  L2Contents part{.filled = filled, .unwritten = unwritten};
  for (const ArgumentPlace& argument : arguments) {
    if (const auto found = by_storage.find(argument.storage); found != by_storage.end()) part.by_storage.insert(*found);
  }
  return part;
}

void L2Contents::update(L2Contents part) {
  const bool has_aged = part.filled / kSectors != filled / kSectors;
  filled = part.filled;
  unwritten = std::move(part.unwritten);
  for (auto& [storage, runs] : part.by_storage) by_storage[storage] = std::move(runs);
  if (!has_aged) return;
  std::erase_if(by_storage, [&](const auto& entry) {
    return std::ranges::all_of(entry.second, [&](const Run& run) { return filled - run.last_use >= kSectors; });
  });
}

L2Cache::L2Cache(const L2Contents& contents, const std::vector<ArgumentPlace>& arguments)
    : filled_(contents.filled), origin_(contents.filled - kSectors), unwritten_(contents.unwritten) {
  for (const ArgumentPlace& argument : arguments) {
    const auto known = std::ranges::find(storages_, argument.storage, &Storage::number);
    places_.emplace_back(known - storages_.begin(), argument.offset);
    if (known == storages_.end()) storages_.push_back({argument.storage});
    storages_[places_.back().first].stamps.reserve(ceil_div(argument.offset + argument.bytes, kSectorBytes));
  }
  for (auto& [number, stamps] : storages_) {
    const auto found = contents.by_storage.find(number);
    if (found == contents.by_storage.end()) continue;
    for (const L2Contents::Run& run : found->second) {
      if (run.last_use <= origin_) continue;
      stamps.resize(std::max<int64_t>(std::ssize(stamps), run.end));
      std::fill(stamps.begin() + run.begin, stamps.begin() + run.end,
                static_cast<Stamp>(2 * (run.last_use - origin_) + (run.is_dirty ? 1 : 0)));
    }
  }
}

L2Cache::Traffic L2Cache::access(std::span<const Transfer> transfers, bool bypasses) {
  int64_t sectors = 0, rows = 0, partial_rows = 0, missed = 0, written = 0, filled = 0, dirtied = 0;
  for (const Transfer& transfer : transfers) {
    const auto [storage, offset] = places_[transfer.buffer];
    const Span span = transfer.span.shifted(offset);
    std::vector<Stamp>& all = storages_[storage].stamps;
    if (const int64_t end = ceil_div(span.end(), kSectorBytes); end > std::ssize(all)) all.resize(end);
    Stamp* const stamps = all.data();
    const Stamp fresh = now(), writes = transfer.writes ? 1 : 0;
    uint32_t absent = 0, clean = 0;
    int64_t next = 0;
    for (int64_t run = 0, begin = span.offset; run < span.count; ++run, begin += span.stride) {
      const auto end = static_cast<int64_t>(static_cast<uint64_t>(begin + span.length - 1) / kSectorBytes) + 1;
      next = std::max(next, static_cast<int64_t>(static_cast<uint64_t>(begin) / kSectorBytes));
      sectors += end - next;
      for (; next < end; ++next) {
        const Stamp old = stamps[next];
        const Stamp is_here = fresh - (old & ~1U) < 2 * kSectors ? 1 : 0, is_dirty = old & is_here;
        const bool stays = is_here != 0 || !bypasses;
        absent += 1 - is_here;
        clean += stays ? 1 - is_dirty : 0;
        stamps[next] = stays ? fresh | is_dirty | writes : old;
      }
    }
    rows += span.count;
    partial_rows += transfer.writes && span.length < kSectorBytes ? span.count : 0;
    filled += bypasses ? 0 : absent;
    missed += transfer.writes ? 0 : absent;
    written += transfer.writes && bypasses ? absent : 0;
    dirtied += transfer.writes ? clean : 0;
  }
  filled_ += filled;
  if (dirtied > 0) {
    constexpr int64_t kOneWrite = kSectors / 4096;
    if (unwritten_.empty() || filled_ - unwritten_.back().since > kOneWrite) unwritten_.push_back({filled_, 0});
    unwritten_.back().sectors += dirtied;
  }
  // Each sector that comes in can push out one other.
  for (int64_t room = filled; room > 0 && !unwritten_.empty() && filled_ - unwritten_.front().since >= kSectors;) {
    const int64_t count = std::min(room, unwritten_.front().sectors);
    room -= count;
    written += count;
    unwritten_.front().sectors -= count;
    if (unwritten_.front().sectors == 0) unwritten_.pop_front();
  }
  return {sectors * kSectorBytes, rows, partial_rows, missed * kSectorBytes, written * kSectorBytes};
}

L2Contents L2Cache::contents() const {
  L2Contents contents{.filled = filled_, .unwritten = unwritten_};
  for (const auto& [number, stamps] : storages_) {
    std::vector<L2Contents::Run>& runs = contents.by_storage[number];
    for (int64_t begin = 0, end = 0; begin < std::ssize(stamps); begin = end) {
      const Stamp first = stamps[begin];
      auto is_alike = [first](Stamp other) {
        return other - first + 2 * Stamp{kCloseTimes} <= 4 * kCloseTimes && ((other ^ first) & 1) == 0 &&
               (other == 0) == (first == 0);
      };
      end = std::find_if_not(stamps.begin() + begin + 1, stamps.end(), is_alike) - stamps.begin();
      if (const Stamp age = (now() - (first & ~1U)) / 2; age < kSectors)
        runs.push_back({begin, end, filled_ - age, (first & 1) != 0});
    }
  }
  return contents;
}

}  // namespace tilepipe::timing
