#include "timing/advice/removal.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <unordered_map>

#include "support/interruption.h"

namespace tilepipe::timing {
namespace {

using Action = Step::Action;

// A step's tick is its number plus 1.
struct Clock {
  // By lane: the last work that has finished, and the last step that has been reached.
  std::array<int32_t, kBlockLanes> finished{}, reached{};
  // By core: its last step that may have learned something from other blocks.
  std::array<int32_t, kCoresPerBlock> outside{};

  void join(const Clock& other) {
    auto raise = [](auto& own, const auto& theirs) {
      for (size_t i = 0; i < own.size(); ++i) own[i] = std::max(own[i], theirs[i]);
    };
    raise(finished, other.finished);
    raise(reached, other.reached);
    raise(outside, other.outside);
  }
};

// The clocks of one block, as its steps run.
class Clocks {
 public:
  Clocks(const BlockTrace& block, const StepFilter* is_removed)
      : block_(block), is_removed_(is_removed), waiters_(block.steps.size()) {
    for (const Edge& edge : block.edges) ++waiters_[edge.source];
  }

  // Gives what is known when the step starts, or when its wait ends.
  const Clock& run(int32_t number) {
    const TracedStep& step = block_.steps[number];
    Clock& known = lanes_[step.lane()].known;
    if (step.pipe != Pipe::S) inherit_issue(step, number);
    const auto before = known.finished;
    const bool stays = is_removed_ == nullptr || step.is_work() || !(*is_removed_)(step);
    for (const Edge& edge : block_.edges_of(step)) {
      const auto source = released_.find(edge.source);
      if (stays) known.join(source->second);
      if (--waiters_[edge.source] == 0) released_.erase(source);
    }
    if (stays && step.action == Action::Barrier) known = all_of(step.lane());
    for (int pipe = 0; stays && step.action == Action::Drain && pipe < kPipeCount; ++pipe)
      known.join(all_of(step.core * kPipeCount + pipe));
    has_ordered = known.finished != before;
    at_start_ = known;

    known.reached[step.lane()] = number + 1;
    if (step.is_work()) lanes_[step.lane()].last_work = number + 1;
    if (step.meets_others || step.action == Action::Depart) known.outside[step.core] = number + 1;
    if (waiters_[number] > 0) released_[number] = all_of(step.lane());
    if (step.pipe == Pipe::S) issued_[step.core].emplace_back(number, known);
    return at_start_;
  }

  // Whether the last step has ordered work that was not yet ordered.
  bool has_ordered = false;

 private:
  struct Lane {
    Clock known;
    int32_t last_work = 0;
    // How many of the scalar unit's clocks it has inherited.
    size_t inherited = 0;
  };

  Clock all_of(int lane) const {
    Clock clock = lanes_[lane].known;
    clock.finished[lane] = lanes_[lane].last_work;
    return clock;
  }

  void inherit_issue(const TracedStep& step, int32_t number) {
    Lane& lane = lanes_[step.lane()];
    const auto& issued = issued_[step.core];
    const size_t first = lane.inherited;
    while (lane.inherited < issued.size() && issued[lane.inherited].first < number) ++lane.inherited;
    if (lane.inherited > first) lane.known.join(issued[lane.inherited - 1].second);
  }

  const BlockTrace& block_;
  const StepFilter* is_removed_;
  std::array<Lane, kBlockLanes> lanes_;
  // By core, the clock after each step of S.
  std::array<std::vector<std::pair<int32_t, Clock>>, kCoresPerBlock> issued_;
  // By step: how many have yet to wait for it, and what they learn.
  std::vector<int32_t> waiters_;
  std::unordered_map<int32_t, Clock> released_;
  Clock at_start_;
};

class Comparison {
 public:
  Comparison(const BlockTrace& block, const StepFilter& is_removed)
      : block_(block), is_removed_(is_removed), with_(block, nullptr), without_(block, &is_removed) {}

  bool keeps_all_order() {
    return std::ranges::all_of(block_.order, [&](int32_t number) {
      allow_interruption();
      const TracedStep& step = block_.steps[number];
      const Clock &had = with_.run(number), &has = without_.run(number);
      if ((step.meets_others || step.action == Action::Arrive) && had.finished != has.finished) return false;
      if (!step.is_work()) return is_removed_(step) || keeps_turns(step, number, had, has);
      if (had.outside != has.outside) return false;
      auto keeps_use = [&](const Use& use) {
        return use.is_global() || keeps({use.memory, false}, Span::range(use.begin, use.end - use.begin), use.writes,
                                        step, number, had, has);
      };
      auto keeps_transfer = [&](const Transfer& transfer) {
        return keeps({transfer.buffer, true}, transfer.span, transfer.writes, step, number, had, has);
      };
      return std::ranges::all_of(block_.uses_of(step), keeps_use) &&
             std::ranges::all_of(block_.transfers_of(step), keeps_transfer) &&
             keeps_scalar_writes(step, number, had, has);
    });
  }

 private:
  struct Log {
    int lane;
    bool writes;
    // With their ticks.
    std::vector<std::pair<int32_t, Span>> accesses;
  };

  // A flag must not be set again before its wait.
  bool keeps_turns(const TracedStep& step, int32_t number, const Clock& had, const Clock& has) {
    if (step.action == Action::Wait) {
      for (const Edge& edge : block_.edges_of(step))
        last_waits_[{block_.steps[edge.source].lane(), step.subject}][step.lane()] = number + 1;
    }
    if (step.action != Action::Set) return true;
    return std::ranges::all_of(last_waits_[{step.lane(), step.subject}], [&](const auto& wait) {
      return has.reached[wait.first] >= std::min(had.reached[wait.first], wait.second);
    });
  }

  // The trace does not say where in global memory the scalar unit has been.
  bool keeps_scalar_writes(const TracedStep& step, int32_t number, const Clock& had, const Clock& has) {
    if (step.pipe == Pipe::S && step.meets_others) global_scalars_[step.core] = number + 1;
    for (int core = 0; step.subject != kNone && core < kCoresPerBlock; ++core) {
      const int lane = core * kPipeCount;
      if (has.finished[lane] < std::min(had.finished[lane], global_scalars_[core])) return false;
    }
    return true;
  }

  bool keeps(std::pair<int, bool> memory, const Span& span, bool writes, const TracedStep& step, int32_t number,
             const Clock& had, const Clock& has) {
    constexpr ptrdiff_t kLongestSearch = 1024;
    std::vector<Log>& logs = logs_[memory];
    Log* own = nullptr;
    for (Log& log : logs) {
      if (log.lane == step.lane() && log.writes == writes) own = &log;
      const bool is_in_order = log.lane == step.lane() && (step.pipe == Pipe::S || step.pipe == Pipe::V);
      if (is_in_order || (!writes && !log.writes)) continue;
      // A scalar read is over once it has been issued.
      const auto ticks = log.lane % kPipeCount == 0 && !log.writes ? &Clock::reached : &Clock::finished;
      auto after = [&](const Clock& clock) {
        return std::ranges::upper_bound(log.accesses, (clock.*ticks)[log.lane], {}, &std::pair<int32_t, Span>::first);
      };
      if ((has.*ticks)[log.lane] >= (had.*ticks)[log.lane]) continue;
      const auto first = after(has), last = after(had);
      if (last - first > kLongestSearch ||
          std::any_of(first, last, [&](const auto& access) { return overlap(access.second, span); }))
        return false;
    }
    if (own == nullptr) own = &logs.emplace_back(Log{step.lane(), writes});
    own->accesses.emplace_back(number + 1, span);
    return true;
  }

  const BlockTrace& block_;
  const StepFilter& is_removed_;
  Clocks with_, without_;
  // By memory or buffer, and whether it is global.
  std::map<std::pair<int, bool>, std::vector<Log>> logs_;
  // By the lane and the id of a set: the tick of the last wait for it on each lane.
  std::map<std::pair<int, int>, std::map<int, int32_t>> last_waits_;
  std::array<int32_t, kCoresPerBlock> global_scalars_{};
};

}  // namespace

bool is_harmless(const Trace& trace, const StepFilter& is_removed) {
  return std::ranges::all_of(trace.blocks,
                             [&](const BlockTrace& block) { return Comparison(block, is_removed).keeps_all_order(); });
}

void for_each_ordering_wait(const Trace& trace, const StepFilter& is_removed,
                            const std::function<void(const TracedStep&)>& visit) {
  for (const BlockTrace& block : trace.blocks) {
    Clocks clocks(block, &is_removed);
    for (const int32_t number : block.order) {
      allow_interruption();
      clocks.run(number);
      if (clocks.has_ordered && !block.steps[number].is_work()) visit(block.steps[number]);
    }
  }
}

}  // namespace tilepipe::timing
