#include "repair/present_sync.h"

#include <algorithm>
#include <set>

#include "support/disjoint_sets.h"

namespace tilepipe::repair {
namespace {

// By channel, the items that set it or wait for it.
std::vector<std::vector<Spot>> uses_of_channels(const BlockLog& log) {
  std::vector<std::vector<Spot>> uses(log.channels.size());
  for (int core = 0; core < kCoresPerBlock; ++core) {
    const std::vector<Item>& items = log.cores[core].items;
    for (int32_t number = 0; number < std::ssize(items); ++number) {
      const Item& item = items[number];
      if (!item.is(Action::Set) && !item.is(Action::Wait)) continue;
      for (const int32_t channel : {item.subject, item.second_channel}) {
        if (channel != kNone) uses[channel].push_back({core, number, item.pipe});
      }
    }
  }
  return uses;
}

class Families {
 public:
  void add(const BlockLog& log) {
    const std::vector<std::vector<Spot>> uses = uses_of_channels(log);
    for (size_t channel = 0; channel < uses.size(); ++channel)
      log.channels[channel].is_flag ? add_flag(log, uses[channel])
                                    : add_counter(log, log.channels[channel], uses[channel]);
    for (const CoreLog& core : log.cores) add_others(core, log.program);
  }

  std::vector<SyncFamily> finish() {
    std::map<size_t, SyncFamily> families;
    std::set<size_t> implied;
    for (size_t number = 0; number < lines_.size(); ++number) {
      const Line& line = lines_[number];
      SyncFamily& family = families[sets_.root_of(number)];
      family.lines.push_back(line.op->location);
      family.is_broken = family.is_broken || line.is_broken;
      family.stops_all_pipes = family.stops_all_pipes || line.stops_all_pipes;
      if (line.op->is_implied || line.op->def->is_internal()) implied.insert(sets_.root_of(number));
    }
    std::vector<SyncFamily> written;
    for (auto& [root, family] : families) {
      if (!implied.contains(root)) written.push_back(std::move(family));
    }
    return written;
  }

 private:
  struct Line {
    const Op* op;
    bool is_broken = false, stops_all_pipes = false;
  };

  size_t line_of(const Item& item) {
    const auto [known, is_new] = by_site_.try_emplace(item.site);
    if (!is_new) return known->second;
    const auto [line, is_new_line] = by_place_.try_emplace(key_of(item.site->op->location), lines_.size());
    if (is_new_line) {
      lines_.push_back({item.site->op});
      sets_.add();
    }
    return known->second = line->second;
  }
  void join(const Item& a, const Item& b) {
    const size_t first = line_of(a);
    sets_.join(first, line_of(b));
  }
  void blame(const Item& item) {
    const size_t line = line_of(item);
    lines_[line].is_broken = true;
  }

  void add_flag(const BlockLog& log, const std::vector<Spot>& uses) {
    const Item* set = nullptr;
    for (const Spot& spot : uses) {
      const Item& item = log.at(spot);
      if (item.is(Action::Set) && set != nullptr) blame(*set);
      if (item.is(Action::Wait)) set != nullptr ? join(*set, item) : blame(item);
      set = item.is(Action::Set) ? &item : nullptr;
    }
    if (set != nullptr && log.cores[uses[0].core].has_ended) blame(*set);
  }

  void add_counter(const BlockLog& log, const Channel& counter, const std::vector<Spot>& uses) {
    std::vector<const Item*> sets, waits;
    for (const Spot& spot : uses) (log.at(spot).is(Action::Set) ? sets : waits).push_back(&log.at(spot));
    const size_t pairs = std::min(sets.size(), waits.size());
    for (size_t i = 0; i < pairs; ++i) join(*sets[i], *waits[i]);
    for (size_t i = pairs; i < sets.size() && log.cores[counter.target_core].has_ended; ++i) blame(*sets[i]);
    for (size_t i = pairs; i < waits.size() && log.cores[counter.source_core].has_ended; ++i) blame(*waits[i]);
  }

  void add_others(const CoreLog& core, const Program* program) {
    std::map<std::pair<int32_t, Pipe>, const Item*> holds;
    // By key: the arrivals less the departures.
    std::map<int32_t, int64_t> balances;
    for (const Item& item : core.items) {
      if (item.is(Action::Barrier) || item.is(Action::Drain)) {
        const size_t line = line_of(item);
        lines_[line].stops_all_pipes = item.is(Action::Drain);
      } else if (item.is(Action::Arrive) || item.is(Action::Depart)) {
        join(*meetings_.try_emplace({program, item.subject}, &item).first->second, item);
        balances[item.subject] += item.is(Action::Arrive) ? 1 : -1;
      } else if (item.is(Action::Lock) && !item.site->op->def->is_internal()) {
        holds[{item.subject, item.pipe}] = &item;
      } else if (const auto hold = holds.find({item.subject, item.pipe});
                 item.is(Action::Unlock) && hold != holds.end()) {
        join(*hold->second, item);
        holds.erase(hold);
      }
    }
    if (!core.has_ended) return;
    for (const auto& [mutex, lock] : holds) blame(*lock);
    for (const auto& [key, balance] : balances) {
      if (balance != 0) blame(*meetings_[{program, key}]);
    }
  }

  std::vector<Line> lines_;
  DisjointSets sets_;
  std::map<const Site*, size_t> by_site_;
  std::map<std::string, size_t> by_place_;
  std::map<std::pair<const Program*, int32_t>, const Item*> meetings_;
};

// The gap on one side of the outermost loop around an item.
int beside_loop(const CoreLog& core, int32_t item, int Gap::* side, std::span<const Gap> gaps) {
  for (const int32_t pass : core.passes_around(item)) {
    if (const int gap = gaps[core.items[core.passes[pass].begin].subject].*side; gap != kNone) return gap;
  }
  return kNone;
}

}  // namespace

std::vector<SyncFamily> find_sync_families(const Study& study) {
  Families families;
  for (const auto& log : study.logs) families.add(*log);
  return families.finish();
}

std::vector<LoopEnd> find_missing_loop_ends(const Study& study) {
  std::set<LoopEnd> ends;
  for (const auto& log : study.logs) {
    const std::vector<std::vector<Spot>> all = uses_of_channels(*log);
    for (size_t channel = 0; channel < all.size(); ++channel) {
      const Channel& flag = log->channels[channel];
      const std::vector<Spot>& uses = all[channel];
      auto action_of = [&](const Spot& spot) { return log->at(spot).action; };
      if (!flag.is_flag || uses.size() < 2 || std::ranges::adjacent_find(uses, {}, action_of) != uses.end()) continue;
      const CoreLog& core = log->cores[flag.source_core];
      const CoreKind kind = kind_of_core(flag.source_core);
      auto add = [&](const Spot& spot, bool sets) {
        const int gap = beside_loop(core, spot.item, sets ? &Gap::before_loop : &Gap::after_loop, study.gaps);
        if (gap != kNone && study.gaps[gap].kinds.has(kind))
          ends.insert({gap, kind, sets, flag.source_pipe, flag.target_pipe, flag.id});
      };
      if (action_of(uses.front()) == Action::Wait) add(uses.front(), true);
      if (action_of(uses.back()) == Action::Set && core.has_ended) add(uses.back(), false);
    }
  }
  return {ends.begin(), ends.end()};
}

}  // namespace tilepipe::repair
