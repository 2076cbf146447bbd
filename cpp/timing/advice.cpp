#include "timing/advice.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "ir/silence.h"

namespace tilepipe::timing {
namespace {

using Action = Step::Action;

// A reuse that delays its pipe by less than this part of the launch is not worth a second buffer.
constexpr double kWorthwhileShare = 0.02;

Place place_of(const TracedStep& step, std::string role) {
  return {step.site->op->location, std::move(role), cat(step.pipe, " pipe")};
}

// What the run did with each buffer.
class Buffers {
 public:
  explicit Buffers(const Timeline& timeline)
      : module_(*timeline.trace->program->module), uses_(module_.declarations.size()) {
    for (int i = 0; i < std::ssize(uses_); ++i) uses_[i].purpose = i;
    std::map<std::pair<const OpDef*, int>, int> purposes;
    timeline.for_each_step([&](int, int32_t, const TracedStep& step, const StepTime&) {
      for (const int read : step.reads) {
        if (read != kNone) uses_[read].readers |= bit_of(step);
      }
      if (step.writes == kNone) return;
      Use& use = uses_[step.writes];
      if (use.writers == 0 && is_tile(step.writes) && step.reads[0] != kNone) {
        use.purpose =
            purposes.try_emplace({step.site->op->def, uses_[step.reads[0]].purpose}, step.writes).first->second;
      }
      use.writers |= bit_of(step);
    });
    share_uses();
    // Copies need not be one group: tiles that are filled in one way from one source count too.
    for (int i = 0; i < std::ssize(uses_); ++i) {
      const int first = uses_[i].purpose;
      if (module_.declarations[i].address != module_.declarations[first].address)
        uses_[i].has_copy = uses_[first].has_copy = true;
      if (module_.declarations[i].slot > 0) uses_[i].has_copy = uses_[i - 1].has_copy = true;
    }
  }

  // Whether the step fills a buffer that has no copy and is consumed by another pipe.
  bool fills_single(const TracedStep& step) const {
    if (step.writes == kNone || !is_tile(step.writes) || uses_[step.writes].has_copy) return false;
    if (std::ranges::find(step.reads, step.writes) != step.reads.end()) return false;
    return step.site->op->def->cost == Cost::Transfer || (uses_[step.writes].readers & ~bit_of(step)) != 0;
  }

  // Whether `later` waited for the pipe of `earlier` to be done with the buffer that it fills, and not for data.
  bool waits_for_room(const TracedStep& earlier, const TracedStep& later) const {
    if (earlier.core != later.core && (uses_[later.writes].readers & bit_of(earlier)) == 0) return false;
    return std::ranges::none_of(later.reads, [&](int read) {
      if (read == kNone) return false;
      const uint32_t writers = uses_[read].writers;
      if (!is_tile(read)) return earlier.core != later.core && (writers & bit_of(earlier)) != 0;
      // A tile in UB that no step is known to write may be a second result of a vector function.
      const bool is_unknown = writers == 0 && module_.declarations[read].type.tile.space == Space::Vec;
      return is_unknown || (writers & bit_of(earlier)) != 0;
    });
  }

 private:
  struct Use {
    // A bit for each kind of core and pipe.
    uint32_t readers = 0, writers = 0;
    // The first buffer that is filled as this one is.
    int purpose = 0;
    bool has_copy = false;
  };

  // Tiles at one address are views of one buffer. Each kind of core has its own for a tile that both use.
  void share_uses() {
    std::map<std::pair<Space, int64_t>, Use> by_place;
    auto shared = [&](int number) -> Use& {
      const Declaration& tile = module_.declarations[number];
      return by_place[{tile.type.tile.space, tile.address}];
    };
    for (int i = module_.parameter_count; i < std::ssize(uses_); ++i) {
      shared(i).readers |= uses_[i].readers;
      shared(i).writers |= uses_[i].writers;
    }
    for (int i = module_.parameter_count; i < std::ssize(uses_); ++i) {
      uses_[i].readers = shared(i).readers;
      uses_[i].writers = shared(i).writers;
    }
  }

  static uint32_t bit_of(const TracedStep& step) {
    return 1U << (static_cast<int>(kind_of_core(step.core)) * kPipeCount + static_cast<int>(step.pipe));
  }
  bool is_tile(int declaration) const { return module_.declarations[declaration].type.kind == Kind::Tile; }

  const Module& module_;
  std::vector<Use> uses_;
};

struct Reuse {
  const TracedStep *writer, *awaited;
  double cycles = 0;
  int64_t count = 0;
};

// How long the step's pipe had been without work when it started. Negative if it is the first to fill its buffer.
double wait_before_refill(const Timeline& timeline, int32_t number) {
  const int block = timeline.block_of(number);
  const int32_t first = timeline.schedule.first_step[block];
  const std::vector<TracedStep>& steps = timeline.trace->blocks[block].steps;
  const TracedStep& step = steps[number - first];
  double wait = -1;
  for (int32_t earlier = number - 1; earlier >= first; --earlier) {
    const TracedStep& other = steps[earlier - first];
    if (!other.is_work() || other.core != step.core || other.pipe != step.pipe) continue;
    if (wait < 0) wait = std::max(0.0, timeline.schedule.times[number].start - timeline.schedule.times[earlier].end);
    if (other.writes == step.writes) return wait;
  }
  return -1;
}

// By declaration, the refills for which the critical path goes back from a consumer to a producer.
std::map<int, Reuse> find_reuses(const Timeline& timeline) {
  const Buffers buffers(timeline);
  std::map<int, Reuse> reuses;
  const TracedStep* previous = nullptr;
  // The work that the path's present pipe had to wait for, and for how long.
  const TracedStep* awaited = nullptr;
  double held = 0;
  for (const Leg& leg : timeline.critical_path) {
    allow_interruption();
    const TracedStep& step = timeline.traced(leg.step);
    if (!step.is_work()) continue;
    if (previous != nullptr && (previous->pipe != step.pipe || previous->core != step.core)) {
      awaited = previous;
      held = 0;
    }
    previous = &step;
    const bool is_reuse = awaited != nullptr && buffers.fills_single(step) && buffers.waits_for_room(*awaited, step);
    const double wait = is_reuse ? wait_before_refill(timeline, leg.step) : -1;
    if (wait < 0) {
      awaited = nullptr;
      continue;
    }
    held = std::max(held, wait);
    Reuse& reuse = reuses.try_emplace(step.writes, Reuse{&step, awaited}).first->second;
    reuse.cycles += held;
    ++reuse.count;
  }
  return reuses;
}

void advise_on_buffers(const Timeline& timeline, std::vector<Finding>& advice) {
  for (const auto& [number, reuse] : find_reuses(timeline)) {
    const double share = reuse.cycles / timeline.schedule.end;
    if (share < kWorthwhileShare) continue;
    const Declaration& tile = timeline.trace->program->module->declarations[number];
    advice.push_back(
        {Code::SingleBuffer,
         Severity::Note,
         cat(name_text(tile), " is a single buffer, and ", reuse.writer->pipe, " waits to refill it for ",
             std::lround(100 * share), "% of the predicted time"),
         "make it a tile group of two, so that one is filled while the other is in use",
         {place_of(*reuse.writer, "refills"), place_of(*reuse.awaited, "awaited"), {tile.location, "tile"}}});
  }
}

// Waits and the signals that they take, joined into sets that could only be removed together.
class SyncGroups {
 public:
  struct Group {
    // The first step of each site.
    std::vector<const TracedStep*> steps;
    bool is_needed = false;
    int64_t waits = 0;
  };

  void add(const TracedStep& step, const std::vector<TracedStep>& steps) {
    const int member = member_of(step);
    Member& own = members_[member];
    // Auto mutex is not the author's to remove, and a rendezvous involves other blocks.
    own.is_needed = own.is_needed || step.site->op->def->is_internal() || (step.is_wait() && !step.orders_nothing) ||
                    step.action == Action::Arrive || step.action == Action::Depart;
    own.waits += step.is_wait() ? 1 : 0;
    if (step.action == Action::Lock || step.action == Action::Unlock) {
      join(member, mutexes_.try_emplace({kind_of_core(step.core), step.subject}, member).first->second);
      return;
    }
    for (const int32_t signal : step.awaits) {
      if (signal != kNone) join(member, member_of(steps[signal]));
    }
  }

  std::map<int, Group> groups() {
    std::map<int, Group> result;
    for (int i = 0; i < std::ssize(members_); ++i) {
      Group& group = result[root_of(i)];
      group.steps.push_back(members_[i].step);
      group.is_needed = group.is_needed || members_[i].is_needed;
      group.waits += members_[i].waits;
    }
    return result;
  }

 private:
  struct Member {
    const TracedStep* step;
    int parent;
    bool is_needed = false;
    int64_t waits = 0;
  };

  // A line is one member, whichever core runs it and however often it is unrolled.
  int member_of(const TracedStep& step) {
    const auto [entry, is_new] = by_site_.try_emplace(step.site, 0);
    if (!is_new) return entry->second;
    std::string key;
    for (const Location* at = step.site->op->location.get(); at != nullptr; at = at->caller.get())
      key += cat(at->file, ":", at->line, ":", at->column, " ");
    const auto [line, is_new_line] = by_line_.try_emplace(key, static_cast<int>(members_.size()));
    if (is_new_line) members_.push_back({&step, line->second});
    return entry->second = line->second;
  }
  int root_of(int member) {
    while (members_[member].parent != member) member = members_[member].parent;
    return member;
  }
  void join(int a, int b) {
    const std::pair<int, int> roots = std::minmax({root_of(a), root_of(b)});
    members_[roots.second].parent = roots.first;
  }

  std::vector<Member> members_;
  std::map<const Site*, int> by_site_;
  std::map<std::string, int> by_line_;
  std::map<std::pair<CoreKind, int>, int> mutexes_;
};

void advise_on_syncs(const Timeline& timeline, std::vector<Finding>& advice) {
  SyncGroups syncs;
  timeline.for_each_step([&](int block, int32_t, const TracedStep& step, const StepTime&) {
    if (!step.is_work()) syncs.add(step, timeline.trace->blocks[block].steps);
  });
  for (auto& [root, group] : syncs.groups()) {
    if (group.is_needed || group.waits == 0) continue;
    std::ranges::stable_partition(group.steps, &TracedStep::is_wait);
    Finding finding{
        Code::RedundantSync, Severity::Note,
        cat("`", group.steps[0]->site->op->short_name(), "` ordered nothing in this run that was not already ordered"),
        "unless other inputs need it, it can be removed"};
    for (const TracedStep* step : group.steps)
      finding.places.push_back(place_of(*step, step->is_wait() ? "waits" : "signals"));
    finding.count = group.waits;
    advice.push_back(std::move(finding));
  }
}

}  // namespace

std::vector<Finding> advise(const Timeline& timeline) {
  std::vector<Finding> advice;
  if (!timeline.is_complete) return advice;
  advise_on_buffers(timeline, advice);
  advise_on_syncs(timeline, advice);
  drop_silenced(*timeline.trace->program, {}, false, advice);
  return advice;
}

}  // namespace tilepipe::timing
