#include "repair/planner.h"

#include <algorithm>
#include <tuple>

#include "repair/free_ids.h"
#include "repair/longer_loops.h"
#include "repair/pricing.h"
#include "support/interruption.h"

namespace tilepipe::repair {
namespace {

// Prices this close count as equal, and the more general sync wins.
constexpr double kEqualPrices = 1.01;
constexpr size_t kMostPriced = 24, kMostSyncs = 200;
// Well within what a counter holds.
constexpr int kEventsAhead = 8;

struct Need {
  const BlockLog* log;
  Demand demand;

  // Needs of one kind are those of two lines.
  std::pair<std::string, std::string> kind() const {
    return {key_of(log->at(demand.earlier).site->op->location), key_of(log->at(demand.later).site->op->location)};
  }
};

struct Choice {
  Sync sync;
  Need need;
};

struct Candidate {
  Sync sync;
  // The operations that it makes others wait for although no data passes, and the unmet demands that it covers.
  int64_t excess = 0, covered = 0, executions = 0;
  int blind_branches = 0;

  // The least is the shortest to write, with its set early and its wait late.
  auto plainness(std::span<const Gap> gaps) const {
    return std::tuple(blind_branches, sync.lag, !sync.is_pair(), executions, -gaps[sync.wait_gap].index,
                      gaps[sync.set_gap].index);
  }
};

class Planner {
 public:
  Planner(const Part& part, const Races& races)
      : gaps_(part.gaps), ids_(part), pricing_(part), imagined_(imagine_longer_loops(part)) {
    for (const BlockLog* log : part.logs) add(*log, races);
    for (const BlockLog& log : imagined_) add(log, races);
  }

  void add_to(Plan& plan) {
    for (const BlockLog* log : logs_) {
      for (const Demand& demand : demands_[log]) {
        if (log->is_imagined || demand.crosses_cores() || demand.earlier.pipe == demand.later.pipe) continue;
        for (const int32_t tile : {demand.earlier_declaration, demand.later_declaration})
          plan.racing_tiles.emplace_back(log->program, tile);
      }
    }
    std::vector<Choice> chosen;
    complete(chosen);
    prune(chosen);
    improve(chosen);
    hold_back_events(chosen);
    const std::vector<int> ids = ids_.assign(syncs_of(chosen)).value();
    for (size_t i = 0; i < chosen.size(); ++i) {
      const auto& [log, demand] = chosen[i].need;
      const int32_t buffer = demand.later_declaration;
      plan.syncs.push_back(
          {chosen[i].sync, ids[i], log->at(demand.earlier).site->op->location, log->at(demand.later).site->op->location,
           buffer < 0 ? "their bytes" : name_text(log->program->module->declarations[buffer]), log->is_imagined});
    }
  }

 private:
  void add(const BlockLog& log, const Races& races) {
    std::vector<Link> links;
    std::ranges::transform(log.demands, std::back_inserter(links), link_for);
    const Order present(log, {});
    if (present.deadlocks()) return;
    logs_.push_back(&log);
    ideal_.try_emplace(&log, log, links);
    if (!races.kernels.contains(log.program->module->name)) return;
    auto is_named = [&](const Spot& spot) {
      const Location& at = *log.at(spot).site->op->location;
      return races.lines.contains({at.file, at.line});
    };
    std::ranges::copy_if(log.demands, std::back_inserter(demands_[&log]), [&](const Demand& each) {
      if (present.holds(each.earlier, each.later) || !log.trusts(each)) return false;
      return each.earlier.lane() != each.later.lane() || (is_named(each.earlier) && is_named(each.later));
    });
  }

  static std::vector<Sync> syncs_of(const std::vector<Choice>& chosen) {
    std::vector<Sync> syncs;
    std::ranges::transform(chosen, std::back_inserter(syncs), &Choice::sync);
    return syncs;
  }

  Demands unmet_with(const std::vector<Sync>& syncs) const {
    Demands unmet;
    for (const auto& [log, demands] : demands_) {
      if (demands.empty()) continue;
      const Order order(*log, links_of(syncs, *log, gaps_));
      std::ranges::copy_if(demands, std::back_inserter(unmet[log]),
                           [&](const Demand& each) { return !order.holds(each.earlier, each.later); });
    }
    return unmet;
  }

  static size_t count(const Demands& demands) {
    size_t all = 0;
    for (const auto& [log, own] : demands) all += own.size();
    return all;
  }

  // The shortest first, as its sync often orders longer ones too.
  std::optional<Need> most_urgent(const Demands& unmet) const {
    auto rank = [](const Need& need) {
      const auto& [earlier, later, from, to] = need.demand;
      return std::tuple(earlier.lane() == later.lane(), need.log->is_imagined, earlier.core == later.core,
                        earlier.core == later.core ? later.item - earlier.item : later.item);
    };
    std::optional<Need> best;
    for (const BlockLog* log : logs_) {
      if (!unmet.contains(log)) continue;
      for (const Demand& demand : unmet.at(log)) {
        const Need need{log, demand};
        if ((!best || rank(need) < rank(*best)) && (hopeless_.empty() || !hopeless_.contains(need.kind()))) best = need;
      }
    }
    return best;
  }

  void complete(std::vector<Choice>& chosen) {
    while (chosen.size() < kMostSyncs) {
      const std::vector<Sync> syncs = syncs_of(chosen);
      const Demands unmet = unmet_with(syncs);
      const std::optional<Need> need = most_urgent(unmet);
      if (!need) return;
      const std::vector<Candidate> candidates = shortlist(*need, syncs, unmet);
      if (candidates.empty()) {
        hopeless_.insert(need->kind());
      } else {
        chosen.push_back({cheapest(candidates, syncs, unmet), *need});
      }
    }
  }

  std::optional<Candidate> judge(const Sync& sync, const Demands& unmet) const {
    Candidate candidate{.sync = sync,
                        .blind_branches = gaps_[sync.set_gap].blind_branches + gaps_[sync.wait_gap].blind_branches};
    for (const BlockLog* log : logs_) {
      allow_interruption();
      const std::optional<std::vector<Link>> links = links_of(sync, *log, gaps_);
      if (!links) return std::nullopt;
      candidate.executions += std::ssize(*links);
      for (const Link& link : *links) candidate.excess += excess_of(link, *log);
      if (!links->empty() && unmet.contains(log))
        candidate.covered +=
            std::ranges::count_if(unmet.at(log), [&](const Demand& one) { return covers(*links, one); });
    }
    return candidate;
  }

  int64_t excess_of(const Link& link, const BlockLog& log) const {
    const std::vector<int32_t>& sources = log.cores[link.set.core].work[static_cast<int>(link.set.pipe)];
    const auto last = std::ranges::lower_bound(sources, link.set.item);
    int64_t excess = 0;
    // While the scalar unit waits, it issues to no pipe.
    for (int pipe = 0; pipe < kPipeCount; ++pipe) {
      if (link.wait.pipe != Pipe::S && link.wait.pipe != static_cast<Pipe>(pipe)) continue;
      const std::vector<int32_t>& targets = log.cores[link.wait.core].work[pipe];
      const auto next = std::ranges::lower_bound(targets, link.wait.item);
      if (next == targets.end()) continue;
      const int32_t ended = ideal_.at(&log).ended_before({link.wait.core, *next, link.wait.pipe}, link.set.lane());
      excess += std::max<int64_t>(0, last - std::ranges::lower_bound(sources, ended));
    }
    return excess;
  }

  bool fits(const Sync& sync, std::vector<Sync> syncs) const {
    syncs.push_back(sync);
    if (!ids_.assign(syncs)) return false;
    // Only events can wait in a circle, and then they do so with the best flags too.
    return std::ranges::none_of(syncs, &Sync::is_event) || std::ranges::none_of(logs_, [&](const BlockLog* log) {
             std::vector<Link> links = links_of(syncs, *log, gaps_);
             std::ranges::transform(log->demands, std::back_inserter(links), link_for);
             return Order(*log, links).deadlocks();
           });
  }

  // Those that no other beats in excess, in what it covers and in blind branches, the least excess first.
  std::vector<Candidate> shortlist(const Need& need, const std::vector<Sync>& syncs, const Demands& unmet) const {
    std::vector<Candidate> all, best;
    for (const Sync& sync : syncs_for(need.demand, *need.log, gaps_)) {
      if (const std::optional<Candidate> candidate = judge(sync, unmet)) all.push_back(*candidate);
    }
    std::ranges::stable_sort(
        all, {}, [&](const Candidate& each) { return std::tuple(each.excess, -each.covered, each.plainness(gaps_)); });
    for (const Candidate& each : all) {
      if (best.size() == kMostPriced) break;
      const bool is_wider = std::ranges::all_of(best, [&](const Candidate& other) {
        return each.covered > other.covered || each.blind_branches < other.blind_branches;
      });
      const bool is_equal = !is_wider && each.covered == best.back().covered && each.excess == best.back().excess &&
                            each.blind_branches == best.back().blind_branches;
      if (!is_wider && !(is_equal && prices_equals_)) continue;
      if (fits(each.sync, syncs)) best.push_back(each);
    }
    return best;
  }

  // Of those that cost about the same, one that covers more is less fitted to this script's inputs, and saves lines.
  Sync cheapest(const std::vector<Candidate>& candidates, std::vector<Sync> syncs, const Demands& unmet) {
    if (candidates.size() == 1 || !pricing_.can_afford(candidates.size())) return candidates[0].sync;
    std::vector<double> prices;
    for (const Candidate& each : candidates) {
      syncs.push_back(each.sync);
      prices.push_back(pricing_.cycles_with(syncs, unmet));
      syncs.pop_back();
    }
    size_t best = std::ranges::min_element(prices) - prices.begin();
    const double limit = prices[best] * kEqualPrices;
    best = std::ranges::find_if(prices, [&](double price) { return price <= limit; }) - prices.begin();
    for (size_t other = best + 1; other < candidates.size(); ++other) {
      const Candidate &wider = candidates[other], &narrower = candidates[best];
      const bool is_more_general =
          std::pair(-wider.blind_branches, wider.covered) > std::pair(-narrower.blind_branches, narrower.covered);
      if (prices[other] <= limit && is_more_general) best = other;
    }
    return candidates[best].sync;
  }

  // Later syncs may have made earlier ones needless.
  void prune(std::vector<Choice>& chosen) const {
    const size_t unmet = count(unmet_with(syncs_of(chosen)));
    for (size_t i = 0; i < chosen.size();) {
      std::vector<Sync> others = syncs_of(chosen);
      others.erase(others.begin() + static_cast<ptrdiff_t>(i));
      if (count(unmet_with(others)) > unmet) {
        ++i;
      } else {
        chosen.erase(chosen.begin() + static_cast<ptrdiff_t>(i));
      }
    }
  }

  // A set also waits for what its pipe has waited for, which no excess shows. So while the launches are slower than
  // their data demands, each sync is chosen again by price, now that the others are known.
  void improve(std::vector<Choice>& chosen) {
    if (chosen.empty() || !pricing_.can_afford(2)) return;
    const Demands unmet = unmet_with(syncs_of(chosen));
    const double ideal = pricing_.cycles_with({}, demands_);
    double price = pricing_.cycles_with(syncs_of(chosen), unmet);
    prices_equals_ = true;
    for (double before = 2 * price; price < before;) {
      before = price;
      for (const Sync& sync : syncs_of(chosen)) {
        if (price <= ideal * kEqualPrices || !pricing_.can_afford(kMostPriced + 1)) return;
        std::vector<Choice> other = chosen;
        std::erase_if(other, [&](const Choice& each) { return each.sync == sync; });
        complete(other);
        prune(other);
        if (count(unmet_with(syncs_of(other))) > count(unmet)) continue;
        const double other_price = pricing_.cycles_with(syncs_of(other), unmet);
        if (other_price * kEqualPrices >= price) continue;
        price = other_price;
        chosen = other;
      }
    }
  }

  // A core that nothing holds back could overflow the counter of its event.
  void hold_back_events(std::vector<Choice>& chosen) const {
    for (const Choice& choice : std::vector(chosen)) {
      const Sync& sync = choice.sync;
      const Sync back{sync.to, sync.from, sync.target, sync.source, sync.wait_gap, sync.set_gap, kEventsAhead};
      if (sync.is_event() && may_overflow(sync, syncs_of(chosen)) && is_possible(back, gaps_) && judge(back, {}) &&
          fits(back, syncs_of(chosen)))
        chosen.push_back({back, choice.need});
    }
  }

  // A set is safe if the work just before it follows work that came after the wait which makes room for it.
  bool may_overflow(const Sync& sync, const std::vector<Sync>& syncs) const {
    return std::ranges::any_of(logs_, [&](const BlockLog* log) {
      const std::vector<Link> links = links_of(std::span(&sync, 1), *log, gaps_);
      const Order order(*log, links_of(syncs, *log, gaps_));
      for (size_t later = kCrossCoreCapacity; later < links.size(); ++later) {
        const Spot &wait = links[later - kCrossCoreCapacity].wait, &set = links[later].set;
        const std::vector<int32_t>& work = log->cores[set.core].work[static_cast<int>(set.pipe)];
        const auto next = std::ranges::lower_bound(work, set.item);
        if (links[later].wait.core != wait.core || links[later - kCrossCoreCapacity].set.core != set.core) continue;
        if (next == work.begin() || !order.holds(wait, {set.core, *(next - 1), set.pipe})) return true;
      }
      return false;
    });
  }

  std::span<const Gap> gaps_;
  const FreeIds ids_;
  Pricing pricing_;
  const std::vector<BlockLog> imagined_;
  std::vector<const BlockLog*> logs_;
  // With all that the data demands, and no more.
  std::map<const BlockLog*, Order> ideal_;
  // Those that the kernel's own sync leaves unmet.
  Demands demands_;
  std::set<std::pair<std::string, std::string>> hopeless_;
  // Whether candidates that differ only in their place are all priced.
  bool prices_equals_ = false;
};

}  // namespace

Plan plan_syncs(const Study& study, const Races& races) {
  Plan plan;
  for (const Part& part : study.parts()) {
    auto has_raced = [&](const BlockLog* log) { return races.kernels.contains(log->program->module->name); };
    if (std::ranges::any_of(part.logs, has_raced)) Planner(part, races).add_to(plan);
  }
  return plan;
}

int64_t count_races_in_longer_loops(const Study& study) {
  int64_t races = 0;
  for (const BlockLog& log : imagine_longer_loops(study.whole())) {
    const Order order(log, {});
    races += std::ranges::count_if(
        log.demands, [&](const Demand& each) { return !order.holds(each.earlier, each.later) && log.trusts(each); });
  }
  return races;
}

}  // namespace tilepipe::repair
