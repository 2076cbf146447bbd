#include "check/thread_races.h"

#include <algorithm>

namespace tilepipe {
namespace {

// A thread usually comes back to its own elements within this many accesses.
constexpr size_t kRecentEntries = 8;
// Cells do not grow when granules are touched again, so they take over from a log that has wasted this much.
constexpr int64_t kMaxWastedBytes = 8 << 20;
// An entry for so few threads is larger than their cells.
constexpr int kFewThreads = 4;

}  // namespace

void ThreadRaces::History::clear() {
  std::ranges::for_each(touched, &GranuleSet::clear);
  log.clear();
  threads.clear();
  elements.clear();
  wasted_bytes = 0;
  is_exact = false;
}

void ThreadRaces::threads_synchronised(Exec& /*launch*/, const ThreadSync& sync) {
  using enum ThreadSync::Action;
  if (sync.action == Meet || sync.action == Fence || sync.action == FenceAllCores) return;
  for (History& history : histories_) {
    if (history.memory < 0) break;
    history.clear();
    if (sync.action != Start && sync.action != End) continue;
    history.memory = -1;
    history.cells.clear();
    if (history.log.capacity() * sizeof(Entry) + history.elements.capacity() * sizeof(uint32_t) > kMaxWastedBytes)
      history = {};
  }
}

ThreadRaces::History& ThreadRaces::history_of(const ThreadRegion& region) {
  const auto found = std::ranges::find_if(
      histories_, [&](const History& each) { return each.memory == region.memory || each.memory < 0; });
  History& history = found != histories_.end() ? *found : histories_.emplace_back();
  history.memory = region.memory;
  return history;
}

void ThreadRaces::threads_accessed(Exec& launch, const ThreadAccesses& accesses) {
  if (!accesses.may_conflict) return;
  History& history = history_of(accesses.region);
  if (!history.is_exact) {
    if (pass_quickly(history, accesses)) return;
    replay(launch, history, accesses.region);
    history.is_exact = true;
  }
  history.cells.check(launch, order_, accesses);
}

bool ThreadRaces::is_same(const History& history, const Entry& entry, const ThreadAccesses& accesses) {
  const Crowd& threads = accesses.threads;
  const Indices& elements = accesses.elements;
  if (entry.origin != accesses.origin || entry.width != accesses.width || entry.threads.first != threads.first ||
      entry.threads.count != threads.count || (entry.first_thread >= 0) != (threads.list != nullptr) ||
      (entry.first_element >= 0) != (elements.list != nullptr))
    return false;
  if (threads.list != nullptr &&
      !std::equal(threads.list, threads.list + threads.count, history.threads.begin() + entry.first_thread))
    return false;
  if (elements.list == nullptr) return entry.elements.first == elements.first && entry.elements.step == elements.step;
  return std::equal(elements.list, elements.list + threads.count, history.elements.begin() + entry.first_element,
                    [&](int64_t element, uint32_t kept) { return element == entry.elements.lowest + kept; });
}

bool ThreadRaces::pass_quickly(History& history, const ThreadAccesses& accesses) const {
  const Crowd& threads = accesses.threads;
  const Indices& elements = accesses.elements;
  if (history.wasted_bytes > kMaxWastedBytes || elements.highest - elements.lowest > UINT32_MAX) return false;
  const auto [words, has_repeats] = accesses.granules();
  GranuleSet& alike = history.touched[static_cast<int>(accesses.mode)];
  if (alike.empty()) alike.reset(accesses.region.granules);
  const bool overlaps = alike.add(words) || has_repeats;
  const bool conflicts = (overlaps && accesses.mode == Mode::Write) ||
                         std::ranges::any_of(history.touched, [&, &touched = words](const GranuleSet& other) {
                           return &other != &alike && other.meets(touched);
                         });

  Entry entry{.instruction = &accesses.instruction,
              .mode = accesses.mode,
              .time = order_.now(),
              .threads = threads,
              .elements = elements,
              .first_thread = threads.list != nullptr ? std::ssize(history.threads) : -1,
              .first_element = elements.list != nullptr ? std::ssize(history.elements) : -1,
              .origin = accesses.origin,
              .width = accesses.width,
              .hull = accesses.hull(),
              .is_exclusive = !overlaps};
  if (overlaps || threads.count <= kFewThreads) history.wasted_bytes += sizeof entry;
  if (overlaps || conflicts) {
    const auto recent = std::span(history.log).last(std::min(history.log.size(), kRecentEntries));
    for (auto each = recent.rbegin(); each != recent.rend(); ++each) {
      const Entry& earlier = *each;
      if (!earlier.is_exclusive || !is_same(history, earlier, accesses)) continue;
      entry.first_thread = earlier.first_thread;
      entry.first_element = earlier.first_element;
      entry.is_exclusive = true;
      history.log.push_back(entry);
      return true;
    }
    if (conflicts) return false;
    for (Entry& earlier : recent)
      earlier.is_exclusive = earlier.is_exclusive && !first_overlap(earlier.hull, entry.hull);
    if (threads.list != nullptr || elements.list != nullptr)
      history.wasted_bytes += threads.count * int64_t{sizeof(uint32_t)};
  }
  if (threads.list != nullptr)
    history.threads.insert(history.threads.end(), threads.list, threads.list + threads.count);
  if (elements.list != nullptr) {
    history.elements.resize(history.elements.size() + threads.count);
    std::transform(elements.list, elements.list + threads.count, history.elements.begin() + entry.first_element,
                   [lowest = elements.lowest](int64_t element) { return static_cast<uint32_t>(element - lowest); });
  }
  history.log.push_back(entry);
  return true;
}

void ThreadRaces::replay(Exec& launch, History& history, const ThreadRegion& region) const {
  std::vector<int64_t> listed;
  for (Entry entry : history.log) {
    if (entry.first_thread >= 0) entry.threads.list = &history.threads[entry.first_thread];
    if (entry.first_element >= 0) {
      const auto first = history.elements.begin() + entry.first_element;
      listed.assign(first, first + entry.threads.count);
      for (int64_t& element : listed) element += entry.elements.lowest;
      entry.elements.list = listed.data();
    }
    history.cells.recall(
        launch, order_, entry.time,
        {*entry.instruction, entry.mode, entry.threads, entry.elements, region, entry.origin, entry.width});
  }
}

}  // namespace tilepipe
