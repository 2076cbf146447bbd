#include "repair/longer_loops.h"

#include <algorithm>
#include <set>

#include "repair/demands.h"

namespace tilepipe::repair {
namespace {

// Enough for a group of four to come round, if it moves on once in each repeat.
constexpr int kRepeats = 4;
constexpr int32_t kMostRepeated = 20'000;
constexpr size_t kMostImagined = 64;

// The turns of one execution of a loop.
struct Run {
  const BlockLog* log = nullptr;
  int core = 0, suite = 0, turns = 0;
  int32_t begin = 0, end = 0;
};

// By the suite of a loop that may go on: the places of the operations in it that have never written the same bytes in
// two of its turns.
using ShortLoops = std::map<int, std::set<std::string>>;

ShortLoops short_loops(std::span<const BlockLog* const> logs, std::span<const Gap> gaps) {
  // By suite and site: whether it has.
  std::map<std::pair<int, const Site*>, bool> rewrites;
  for (const BlockLog* log : logs) {
    for (const CoreLog& core : log->cores) {
      // The turn in which each has first written at some address.
      std::map<std::tuple<int, const Site*, int64_t>, int32_t> turns;
      for (int32_t number = 0; number < std::ssize(core.items); ++number) {
        const Item& item = core.items[number];
        const auto write = std::ranges::find(item.touches, Mode::Write, &Touch::mode);
        if (write == item.touches.end()) continue;
        for (int32_t turn = core.pass_of[number]; turn != kNone; turn = core.passes[turn].parent) {
          const Pass& pass = core.passes[turn];
          if (!gaps[core.items[pass.begin].subject].loop_may_go_on) continue;
          bool& has = rewrites[{pass.suite, item.site}];
          has = has || turns.try_emplace({pass.suite, item.site, write->span.offset}, turn).first->second != turn;
        }
      }
    }
  }
  ShortLoops loops;
  // The variants of a kernel each have their own site for one place.
  for (const bool erases : {false, true}) {
    for (const auto& [key, has] : rewrites) {
      if (!has && !erases) loops[key.first].insert(key_of(key.second->op->location));
      if (has && erases) loops[key.first].erase(key_of(key.second->op->location));
    }
  }
  std::erase_if(loops, [](const auto& loop) { return loop.second.empty(); });
  return loops;
}

// The longest of each loop, for each set of operations that it has run. Other inputs take other branches.
std::vector<Run> longest_runs(std::span<const BlockLog* const> logs, const ShortLoops& loops) {
  std::vector<Run> all;
  for (const BlockLog* log : logs) {
    for (int core = 0; core < kCoresPerBlock; ++core) {
      // By suite.
      std::map<int, size_t> open;
      for (const Pass& pass : log->cores[core].passes) {
        if (!loops.contains(pass.suite)) continue;
        if (!open.contains(pass.suite) || all[open[pass.suite]].end != pass.begin) {
          open[pass.suite] = all.size();
          all.push_back({log, core, pass.suite, 0, pass.begin});
        }
        ++all[open[pass.suite]].turns;
        all[open[pass.suite]].end = pass.end;
      }
    }
  }
  std::ranges::stable_sort(all, std::greater{},
                           [](const Run& run) { return std::pair(run.turns, run.end - run.begin); });
  std::vector<Run> longest;
  std::set<std::pair<int, std::set<const Site*>>> kinds;
  for (const Run& run : all) {
    std::set<const Site*> sites;
    for (int32_t item = run.begin; item < run.end; ++item) sites.insert(run.log->cores[run.core].items[item].site);
    if (longest.size() < kMostImagined && kinds.emplace(run.suite, std::move(sites)).second) longest.push_back(run);
  }
  return longest;
}

// One that only the first turn makes would not be made again.
std::set<std::string> writes_in_each_turn(const Run& run, const std::set<std::string>& places) {
  std::map<const Site*, int> counts;
  for (int32_t number = run.begin; number < run.end; ++number) ++counts[run.log->cores[run.core].items[number].site];
  std::set<std::string> regular;
  for (const auto& [site, count] : counts) {
    if (site != nullptr && count >= run.turns && places.contains(key_of(site->op->location)))
      regular.insert(key_of(site->op->location));
  }
  return regular;
}

// Moves a touch of a group's tile on by `turns`, which are counted for the first tile of each group.
void rotate(Touch& touch, const std::map<int32_t, int>& turns, const std::vector<Declaration>& all) {
  if (touch.declaration < 0 || all[touch.declaration].slot < 0) return;
  const Declaration& tile = all[touch.declaration];
  const int32_t first = touch.declaration - tile.slot;
  const auto moved = turns.find(first);
  if (moved == turns.end()) return;
  int depth = 1;
  while (first + depth < std::ssize(all) && all[first + depth].slot == depth) ++depth;
  touch.declaration = first + (tile.slot + moved->second) % depth;
  touch.span = touch.span.shifted(all[touch.declaration].address - tile.address);
}

BlockLog go_on(const Run& run, std::span<const Gap> gaps) {
  BlockLog log{.program = run.log->program, .channels = run.log->channels, .is_imagined = true};
  const std::vector<Item>& real = run.log->cores[run.core].items;
  std::vector<Item>& items = log.cores[run.core].items;
  items.assign(real.begin(), real.begin() + run.end);
  const bool has_unit_flags =
      std::ranges::any_of(items, [](const Item& item) { return item.is(Action::Work) && item.subject != kNone; });
  std::map<int32_t, int> turns;
  for (int repeat = 1; repeat <= kRepeats; ++repeat) {
    for (int32_t number = run.begin; number < run.end; ++number) {
      if (real[number].kind == Item::Kind::Turn) ++turns[real[number].subject];
    }
    const int32_t shift = repeat * (run.end - run.begin);
    for (int32_t number = run.begin; number < run.end; ++number) {
      Item& item = items.emplace_back(real[number]);
      for (Touch& touch : item.touches) rotate(touch, turns, log.program->module->declarations);
      if (item.is(Action::Work) && item.subject >= run.begin) item.subject += shift;
      // Unit flags guard the reuse of an accumulator themselves.
      if (has_unit_flags)
        std::erase_if(item.touches, [](const Touch& touch) { return space_of_memory(touch.memory) == Space::Acc; });
    }
  }
  log.cores[run.core].index(gaps);
  add_demands_within(log, run.core);
  return log;
}

}  // namespace

std::vector<BlockLog> imagine_longer_loops(const Part& part) {
  std::vector<const BlockLog*> logs = part.logs;
  std::erase_if(logs, [](const BlockLog* log) { return log->is_partial; });
  std::vector<BlockLog> imagined;
  const ShortLoops loops = short_loops(logs, part.gaps);
  for (const Run& run : longest_runs(logs, loops)) {
    std::set<std::string> writes = writes_in_each_turn(run, loops.at(run.suite));
    if (writes.empty() || run.end - run.begin > kMostRepeated) continue;
    imagined.push_back(go_on(run, part.gaps));
    imagined.back().writes_in_short_loops = std::move(writes);
  }
  return imagined;
}

}  // namespace tilepipe::repair
