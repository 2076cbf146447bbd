#include "repair/sync.h"

#include <algorithm>
#include <set>
#include <tuple>

namespace tilepipe::repair {
namespace {

constexpr int kMaxLag = 7;

// The places of one side: those in its gap, and `lag` in the gap beside its loop.
std::vector<int32_t> places_of(const CoreLog& core, int gap, int beside_loop, int lag) {
  const std::span<const int32_t> own = core.visits_of(gap);
  std::vector<int32_t> places(own.begin(), own.end());
  for (int turn = 0; turn < lag; ++turn) std::ranges::copy(core.visits_of(beside_loop), std::back_inserter(places));
  if (lag > 0) std::ranges::sort(places);
  return places;
}

// The gaps of a suite that the core has passed.
std::vector<int> gaps_in(int suite, const CoreLog& core, std::span<const Gap> gaps) {
  std::vector<int> found;
  for (const auto& [gap, visits] : core.visits) {
    if (gaps[gap].suite == suite) found.push_back(gap);
  }
  return found;
}

// Of these gaps, the first that the core passes after the item, or the last before it.
int nearest(std::span<const int> among, const CoreLog& core, int32_t item, bool after) {
  std::pair<int32_t, int> best{INT32_MAX, kNone};
  for (const int gap : among) {
    const std::span<const int32_t> visits = core.visits_of(gap);
    const auto next = std::ranges::upper_bound(visits, item);
    if (next != (after ? visits.end() : visits.begin()))
      best = std::min(best, {after ? *next - item : item - *(next - 1), gap});
  }
  return best.second;
}

std::vector<int> suites_around(const BlockLog& log, const Spot& spot) {
  const CoreLog& core = log.cores[spot.core];
  std::vector<int> suites;
  for (const int32_t pass : core.passes_around(spot.item)) suites.push_back(core.passes[pass].suite);
  return suites;
}

// Each is a gap for the set and one for the wait.
std::set<std::pair<int, int>> gaps_for(const Demand& demand, const BlockLog& log, std::span<const Gap> gaps) {
  const CoreLog &setter = log.cores[demand.earlier.core], &waiter = log.cores[demand.later.core];
  const std::vector<int> above = suites_around(log, demand.earlier), below = suites_around(log, demand.later);
  std::set<std::pair<int, int>> pairs;
  if (demand.crosses_cores()) {
    for (const int one : above) {
      for (const int other : below) {
        pairs.emplace(nearest(gaps_in(one, setter, gaps), setter, demand.earlier.item, true),
                      nearest(gaps_in(other, waiter, gaps), waiter, demand.later.item, false));
      }
    }
    return pairs;
  }
  std::set<int> suites(above.begin(), above.end());
  suites.insert(below.begin(), below.end());
  for (const int suite : suites) {
    const std::vector<int> all = gaps_in(suite, setter, gaps);
    const int first = nearest(all, setter, demand.earlier.item, true);
    const int last = nearest(all, setter, demand.later.item, false);
    for (const int gap : all) pairs.insert({{gap, gap}, {first, gap}, {gap, last}});
  }
  return pairs;
}

}  // namespace

bool is_possible(const Sync& sync, std::span<const Gap> gaps) {
  if (sync.set_gap == kNone || sync.wait_gap == kNone) return false;
  const Gap &set = gaps[sync.set_gap], &wait = gaps[sync.wait_gap];
  auto takes = [&](int gap, CoreKind kind) { return gap != kNone && gaps[gap].kinds.has(kind); };
  if (!set.kinds.has(sync.from) || !wait.kinds.has(sync.to) || set.needs_section || wait.needs_section) return false;
  if (sync.lag > 0 && !(takes(set.before_loop, sync.from) && takes(wait.after_loop, sync.to))) return false;
  if (sync.is_event()) return true;
  if (sync.is_barrier()) return sync.is_pair();
  return flag_targets(sync.from, sync.source).has(sync.target) && set.stretch == wait.stretch &&
         (sync.lag == 0 ? set.index <= wait.index : wait.index <= set.index);
}

std::optional<std::vector<Link>> links_of(const Sync& sync, const BlockLog& log, std::span<const Gap> gaps) {
  std::vector<Link> links;
  if (sync.is_event() && (log.is_imagined || log.is_partial)) return links;
  const bool is_late = !sync.is_event() && sync.lag > 0 && sync.set_gap == sync.wait_gap;
  for (int to = 0; to < kCoresPerBlock; ++to) {
    for (int from = 0; from < kCoresPerBlock; ++from) {
      if (kind_of_core(from) != sync.from || kind_of_core(to) != sync.to || (!sync.is_event() && from != to)) continue;
      const auto sets = places_of(log.cores[from], sync.set_gap, gaps[sync.set_gap].before_loop, sync.lag);
      const auto waits = places_of(log.cores[to], sync.wait_gap, gaps[sync.wait_gap].after_loop, sync.lag);
      if (sync.is_event() && sets.size() != waits.size()) return std::nullopt;
      for (size_t i = 0; i < std::min(sets.size(), waits.size()); ++i)
        links.push_back({{from, sets[i], sync.source}, {to, waits[i], sync.target}, is_late});
    }
  }
  return links;
}

std::vector<Link> links_of(std::span<const Sync> syncs, const BlockLog& log, std::span<const Gap> gaps) {
  std::vector<Link> links;
  for (const Sync& sync : syncs) std::ranges::copy(links_of(sync, log, gaps).value(), std::back_inserter(links));
  return links;
}

bool covers(std::span<const Link> links, const Demand& demand) {
  auto rank = [](const Link& link) { return std::tuple(link.wait.core, link.set.core, link.wait.item); };
  const auto after = std::ranges::upper_bound(links, rank(link_for(demand)), {}, rank);
  if (after == links.begin()) return false;
  const Link& last = *(after - 1);
  return last.wait.lane() == demand.later.lane() && last.set.lane() == demand.earlier.lane() &&
         last.set.item > demand.earlier.item;
}

std::vector<Sync> syncs_for(const Demand& demand, const BlockLog& log, std::span<const Gap> gaps) {
  std::vector<Sync> found;
  for (const auto& [set_gap, wait_gap] : gaps_for(demand, log, gaps)) {
    Sync sync{kind_of_core(demand.earlier.core),
              kind_of_core(demand.later.core),
              demand.earlier.pipe,
              demand.later.pipe,
              set_gap,
              wait_gap};
    for (; sync.lag <= kMaxLag; ++sync.lag) {
      if (!is_possible(sync, gaps)) continue;
      const auto links = links_of(sync, log, gaps);
      // More lag orders less.
      if (!links || !covers(*links, demand)) break;
      found.push_back(sync);
    }
  }
  return found;
}

}  // namespace tilepipe::repair
