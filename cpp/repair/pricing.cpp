#include "repair/pricing.h"

#include <algorithm>
#include <limits>
#include <tuple>

#include "timing/schedule.h"

namespace tilepipe::repair {
namespace {

using timing::BlockTrace, timing::Edge, timing::TracedStep;

// Only what the simulation reads is kept up.
void add_sync(BlockTrace& block, const BlockLog& log, std::span<const Link> links, std::span<const Demand> unmet) {
  // The step that it precedes, its place in the log, its rank there, and its link.
  std::vector<std::tuple<int32_t, int32_t, int, size_t>> ends;
  for (size_t link = 0; link < links.size(); ++link) {
    const auto& [set, wait, is_late] = links[link];
    ends.emplace_back(log.at(set).step, set.item, is_late ? 2 : 0, link);
    ends.emplace_back(log.at(wait).step, wait.item, 1, link);
  }
  std::ranges::sort(ends);
  const timing::ArenaVector<TracedStep> old_steps = std::exchange(block.steps, {});
  const timing::ArenaVector<Edge> old_edges = std::exchange(block.edges, {});
  std::vector<int32_t> moved, sets(links.size()), waits(links.size());
  auto end = ends.begin();
  for (int32_t old = 0; old <= std::ssize(old_steps); ++old) {
    for (; end != ends.end() && std::get<0>(*end) == old; ++end) {
      const bool is_wait = std::get<2>(*end) == 1;
      const Link& link = links[std::get<3>(*end)];
      (is_wait ? waits : sets)[std::get<3>(*end)] = static_cast<int32_t>(block.steps.size());
      TracedStep& step = block.steps.emplace_back();
      step.issue_cycles = rates::kIssueSyncCycles;
      step.action = is_wait ? Action::Wait : Action::Set;
      step.pipe = (is_wait ? link.wait : link.set).pipe;
      step.core = static_cast<uint8_t>((is_wait ? link.wait : link.set).core);
      step.crosses_cores = link.set.core != link.wait.core;
      step.ran = true;
    }
    if (old == std::ssize(old_steps)) break;
    moved.push_back(static_cast<int32_t>(block.steps.size()));
    block.steps.push_back(old_steps[old]);
  }

  std::vector<std::pair<int32_t, Edge>> edges;
  for (size_t old = 0; old < old_steps.size(); ++old) {
    for (Edge edge : std::span(old_edges).subspan(old_steps[old].first_edge, old_steps[old].edge_count)) {
      edge.source = moved[edge.source];
      edges.emplace_back(moved[old], edge);
    }
  }
  for (size_t link = 0; link < links.size(); ++link) edges.push_back({waits[link], {sets[link], Edge::Kind::Signal}});
  for (const Demand& demand : unmet) {
    const int32_t earlier = log.at(demand.earlier).step, later = log.at(demand.later).step;
    if (earlier != kNone && later != kNone && earlier != later)
      edges.push_back({moved[later], {moved[earlier], Edge::Kind::Signal}});
  }
  std::ranges::stable_sort(edges, {}, &std::pair<int32_t, Edge>::first);
  for (TracedStep& step : block.steps) step.first_edge = step.edge_count = 0;
  for (const auto& [number, edge] : edges) {
    TracedStep& step = block.steps[number];
    if (step.edge_count == 0) step.first_edge = static_cast<int32_t>(block.edges.size());
    if (step.edge_count < UINT8_MAX) ++step.edge_count;
    block.edges.push_back(edge);
  }
}

}  // namespace

Pricing::Pricing(const Part& part) : part_(part) {
  // A simulation has a cost of its own, however short it is.
  constexpr int64_t kStepsOfStart = 1000;
  for (const StudiedLaunch* launch : part.launches) {
    if (!launch->trace) continue;
    steps_ += kStepsOfStart;
    for (const BlockTrace& block : launch->trace->blocks) steps_ += std::ssize(block.steps);
  }
}

double Pricing::cycles_with(std::span<const Sync> syncs, const Demands& unmet) {
  budget_ -= steps_;
  double cycles = 0;
  std::map<const BlockLog*, std::vector<Link>> links;
  for (const StudiedLaunch* each : part_.launches) {
    const StudiedLaunch& launch = *each;
    if (!launch.trace) continue;
    const auto changed = std::make_shared<timing::Trace>(*launch.trace);
    for (size_t block = 0; block < launch.logs.size(); ++block) {
      const BlockLog* log = launch.logs[block];
      if (!links.contains(log)) links[log] = links_of(syncs, *log, part_.gaps);
      const auto demands = unmet.find(log);
      add_sync(changed->blocks[block], *log, links[log],
               demands == unmet.end() ? std::span<const Demand>() : demands->second);
    }
    const timing::Schedule schedule = timing::simulate({changed, launch.arguments});
    if (schedule.was_stuck) return std::numeric_limits<double>::infinity();
    cycles += launch.count * (schedule.end - schedule.start);
  }
  return cycles;
}

}  // namespace tilepipe::repair
