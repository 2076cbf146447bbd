#include "repair/study.h"

#include <algorithm>
#include <functional>

#include "repair/demands.h"
#include "support/disjoint_sets.h"

namespace tilepipe::repair {
namespace {

// Of all different blocks, and of all traces.
constexpr int64_t kMaxItems = 1'000'000, kMaxSteps = 500'000;

bool are_alike(const BlockLog& a, const BlockLog& b) {
  return a.program == b.program && a.size() == b.size() && a.is_partial == b.is_partial && a.demands == b.demands &&
         std::ranges::equal(a.cores, b.cores, {}, &CoreLog::items, &CoreLog::items) &&
         std::ranges::equal(a.channels, b.channels, {}, &Channel::id, &Channel::id);
}

}  // namespace

const BlockLog* Study::add(BlockLog log) {
  for (int core = 0; core < kCoresPerBlock; ++core) {
    log.cores[core].index(gaps);
    add_demands_within(log, core);
  }
  if (!log.is_partial) add_demands_between_cores(log);
  // Blocks differ in where they are in global memory, which no longer matters.
  for (CoreLog& core : log.cores) {
    for (Item& item : core.items) std::erase_if(item.touches, std::mem_fn(&Touch::is_global));
  }
  const auto known = std::ranges::find_if(logs, [&](const auto& other) { return are_alike(log, *other); });
  if (known != logs.end()) return known->get();
  if (items_ + log.size() > kMaxItems) return nullptr;
  items_ += log.size();
  return logs.emplace_back(std::make_unique<const BlockLog>(std::move(log))).get();
}

void Study::add(StudiedLaunch launch) {
  const auto known = std::ranges::find(launches, launch.logs, &StudiedLaunch::logs);
  if (known != launches.end()) {
    ++known->count;
    return;
  }
  int64_t steps = 0;
  bool is_whole = launch.trace && !launch.trace->halted;
  for (size_t block = 0; is_whole && block < launch.logs.size(); ++block) {
    steps += std::ssize(launch.trace->blocks[block].steps);
    is_whole = launch.trace->blocks[block].dropped == 0 && launch.logs[block] && !launch.logs[block]->is_partial;
  }
  if (is_whole && steps_ + steps <= kMaxSteps) {
    steps_ += steps;
  } else {
    launch.trace = nullptr;
  }
  launches.push_back(std::move(launch));
}

Part Study::whole() const {
  Part part{gaps};
  for (const auto& log : logs) part.logs.push_back(log.get());
  for (const StudiedLaunch& launch : launches) part.launches.push_back(&launch);
  return part;
}

std::vector<Part> Study::parts() const {
  // No line is added to a helper that only declares tiles.
  std::set<int> suites_with_work;
  for (const auto& log : logs) {
    for (const CoreLog& core : log->cores) {
      std::set<int32_t> passes;
      for (int32_t item = 0; item < std::ssize(core.items); ++item) {
        int32_t pass = core.items[item].is(Action::Work) ? core.pass_of[item] : kNone;
        for (; pass != kNone && passes.insert(pass).second; pass = core.passes[pass].parent)
          suites_with_work.insert(core.passes[pass].suite);
      }
    }
  }
  DisjointSets sets(logs.size());
  std::map<const Program*, size_t> by_program;
  std::map<int, size_t> by_gap;
  std::map<const BlockLog*, size_t> numbers;
  for (size_t log = 0; log < logs.size(); ++log) {
    numbers[logs[log].get()] = log;
    sets.join(log, by_program.try_emplace(logs[log]->program, log).first->second);
    for (const CoreLog& core : logs[log]->cores) {
      for (const auto& [gap, visits] : core.visits) {
        if (suites_with_work.contains(gaps[gap].suite)) sets.join(log, by_gap.try_emplace(gap, log).first->second);
      }
    }
  }
  std::map<size_t, Part> by_root;
  for (size_t log = 0; log < logs.size(); ++log)
    by_root.try_emplace(sets.root_of(log), Part{gaps}).first->second.logs.push_back(logs[log].get());
  for (const StudiedLaunch& launch : launches) {
    if (launch.logs[0] != nullptr) by_root.at(sets.root_of(numbers[launch.logs[0]])).launches.push_back(&launch);
  }
  std::vector<Part> all;
  all.reserve(by_root.size());
  for (auto& [root, part] : by_root) all.push_back(std::move(part));
  return all;
}

}  // namespace tilepipe::repair
