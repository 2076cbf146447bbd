// Syncs that can go, as they protect no data. Those that cost time share one note.
#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <unordered_map>

#include "support/disjoint_sets.h"
#include "timing/advice/advice.h"
#include "timing/advice/removal.h"

namespace tilepipe::timing {
namespace {

using Action = Step::Action;

// Waits and the signals that they take, joined into sets that could only be removed together.
class SyncGroups {
 public:
  struct Group {
    // The first step of each line, waits first.
    std::vector<const TracedStep*> steps;
    bool must_stay = false;
    int64_t waits = 0;
  };

  explicit SyncGroups(const Trace& trace) {
    std::set<std::pair<CoreKind, int>> automatic;
    for (const BlockTrace& block : trace.blocks) {
      allow_interruption();
      for (const TracedStep& step : block.steps) {
        if (!step.is_work()) add(step, block);
        for (const Edge& edge : block.edges_of(step)) {
          if (edge.kind == Edge::Kind::Mutex && (step.is_work() || block.steps[edge.source].is_work()))
            automatic.emplace(kind_of_core(step.core), edge.mutex);
        }
      }
    }
    // What a wait in a loop is for may show only in a second turn.
    for (Line& line : lines_) line.must_stay |= line.waits > 0 && !line.step->site->loops.empty() && !line.repeats;
    for (const auto& [mutex, member] : mutexes_) lines_[member].must_stay |= automatic.contains(mutex);
    groups.resize(lines_.size());
    for (size_t line = 0; line < lines_.size(); ++line) {
      Group& group = groups[sets_.root_of(line)];
      group.steps.push_back(lines_[line].step);
      group.must_stay = group.must_stay || lines_[line].must_stay;
      group.waits += lines_[line].waits;
    }
    for (Group& group : groups)
      std::stable_partition(group.steps.begin(), group.steps.end(), std::mem_fn(&TracedStep::is_wait));
    for (auto& [site, line] : by_site_) line = sets_.root_of(line);
  }

  size_t group_of(const TracedStep& step) const { return by_site_.at(step.site); }

  // Some are empty.
  std::vector<Group> groups;

 private:
  struct Line {
    const TracedStep* step;
    bool must_stay = false;
    int64_t waits = 0;
    // Whether one core has run it twice, and the last block in which each core has run it.
    bool repeats = false;
    std::array<const BlockTrace*, kCoresPerBlock> blocks{};
  };

  void add(const TracedStep& step, const BlockTrace& block) {
    const size_t line = line_of(step);
    // What the compiler adds is not the author's to remove, and a rendezvous involves other blocks.
    const Op& op = *step.site->op;
    lines_[line].must_stay |=
        op.def->is_internal() || op.is_implied || step.action == Action::Arrive || step.action == Action::Depart;
    lines_[line].waits += step.is_wait() ? 1 : 0;
    lines_[line].repeats |= std::exchange(lines_[line].blocks[step.core], &block) == &block;
    if (step.action == Action::Lock || step.action == Action::Unlock) {
      sets_.join(line, mutexes_.try_emplace({kind_of_core(step.core), step.subject}, line).first->second);
      return;
    }
    for (const Edge& edge : block.edges_of(step)) sets_.join(line, line_of(block.steps[edge.source]));
  }

  // A line is one member, whichever core runs it and however often it is unrolled.
  size_t line_of(const TracedStep& step) {
    const auto [entry, is_new] = by_site_.try_emplace(step.site, 0);
    if (!is_new) return entry->second;
    const auto [line, is_new_line] = by_place_.try_emplace(key_of(step.site->op->location), lines_.size());
    if (is_new_line) {
      lines_.push_back({&step});
      sets_.add();
    }
    return entry->second = line->second;
  }

  std::vector<Line> lines_;
  DisjointSets sets_;
  std::unordered_map<const Site*, size_t> by_site_;
  std::map<std::string, size_t> by_place_;
  std::map<std::pair<CoreKind, int>, size_t> mutexes_;
};

class SyncAdvice {
 public:
  explicit SyncAdvice(Adviser& adviser) : adviser_(adviser), syncs_(adviser.trace), is_gone_(syncs_.groups.size()) {
    candidates_ = numbers_below(syncs_.groups.size());
    std::erase_if(candidates_, [&](size_t each) { return group(each).must_stay || group(each).waits == 0; });
  }

  void name_costly_ones() {
    // Where either of two could go, the wider one gains more.
    auto width = [&](size_t each) {
      const Action action = group(each).steps[0]->action;
      return action == Action::Drain ? 2 : (action == Action::Barrier ? 1 : 0);
    };
    std::vector<size_t> harmless(candidates_.rbegin(), candidates_.rend());
    std::ranges::stable_sort(harmless, std::greater{}, width);
    std::erase_if(harmless, [&](size_t each) { return !remove_if_harmless(each); });
    const Adviser::Choice choice = adviser_.choose(harmless, [&](Trace& changed, size_t each) { drop(changed, each); });
    is_gone_.assign(is_gone_.size(), false);
    if (choice.chosen.empty()) return;
    for (const size_t each : choice.chosen) is_gone_[each] = true;
    write_note(choice.chosen, "protected no data in this run", choice.cycles);
  }

  void name_idle_ones() {
    if (candidates_.empty()) return;
    std::vector<bool> orders(is_gone_);
    for_each_ordering_wait(adviser_.trace, is_removed(),
                           [&](const TracedStep& wait) { orders[syncs_.group_of(wait)] = true; });
    // Where either of two could go, that which orders nothing does.
    std::stable_partition(candidates_.begin(), candidates_.end(), [&](size_t each) { return !orders[each]; });
    for (const size_t each : candidates_) {
      if (is_gone_[each] || !remove_if_harmless(each)) continue;
      write_note(
          {each},
          orders[each] ? "protected no data in this run" : "ordered nothing in this run that was not already ordered",
          adviser_.cycles_with([&](Trace& changed) { drop(changed, each); }));
    }
  }

 private:
  const SyncGroups::Group& group(size_t number) const { return syncs_.groups[number]; }
  StepFilter is_removed() const {
    return [this](const TracedStep& step) -> bool { return is_gone_[syncs_.group_of(step)]; };
  }

  bool remove_if_harmless(size_t number) {
    is_gone_[number] = true;
    const bool is_needless = is_harmless(adviser_.trace, is_removed());
    is_gone_[number] = is_needless;
    return is_needless;
  }

  void drop(Trace& changed, size_t number) const {
    for (BlockTrace& block : changed.blocks) {
      // The arithmetic before it stays.
      std::array<float, kCoresPerBlock> left{};
      for (TracedStep& step : block.steps) {
        if (!step.ran) continue;
        step.issue_cycles += std::exchange(left[step.core], 0);
        if (step.is_work() || syncs_.group_of(step) != number) continue;
        step.ran = false;
        left[step.core] = step.issue_cycles - rates::kIssueSyncCycles;
      }
      for (int core = 0; core < kCoresPerBlock; ++core) block.trailing_cycles[core] += left[core];
    }
  }

  void write_note(const std::vector<size_t>& numbers, std::string_view reason, double cycles) {
    std::vector<Place> places;
    int64_t waits = 0;
    for (const size_t number : numbers) {
      for (const TracedStep* step : group(number).steps)
        places.push_back(place_of(*step, step->is_wait() ? "waits" : "signals"));
      waits += group(number).waits;
    }
    const bool is_one = numbers.size() == 1;
    const std::string subject =
        is_one ? cat("`", group(numbers[0]).steps[0]->site->op->short_name(), "`") : cat(numbers.size(), " syncs");
    adviser_
        .note(Code::RedundantSync, cat(subject, " ", reason, "; without ", is_one ? "it" : "them"), cycles,
              "unless other inputs need them, remove these lines together", std::move(places))
        .count = waits;
  }

  Adviser& adviser_;
  const SyncGroups syncs_;
  std::vector<size_t> candidates_;
  // By group. All that have gone are harmless together.
  std::vector<bool> is_gone_;
};

}  // namespace

void advise_on_syncs(Adviser& adviser) {
  // The barrier before a dump makes syncs needless only until the dump is taken out.
  bool dumps = false;
  adviser.timeline.for_each_step([&](int, int32_t, const TracedStep& step, const StepTime&) {
    dumps |= step.action == Action::Drain && step.site->op->is_implied && step.site->op->short_name() == "bar_all";
  });
  if (dumps) return;
  SyncAdvice advice(adviser);
  advice.name_costly_ones();
  advice.name_idle_ones();
}

}  // namespace tilepipe::timing
