// How the threads of a SIMT launch that wait for each other go on.
#include <algorithm>
#include <bit>
#include <utility>

#include "engines/simt/thread.h"
#include "machine/block.h"
#include "machine/launch_state.h"

namespace tilepipe::simt {

using Until = Wait::Until;

void Warp::report(int lane, Severity severity, Code code, std::string message) const {
  team.enter(first + lane, instruction).report(instruction, severity, code, std::move(message));
}

bool ThreadBlock::meet_in_warps(int begin, int end) {
  auto waits_in_warp = [](const Party& party) {
    return party.waits.until == Until::WarpMeets || party.waits.until == Until::GroupBarrier;
  };
  if (std::ranges::none_of(parties_, waits_in_warp)) return false;
  released_.assign(parties_.size(), {});
  bool any_met = false;
  for (int first = begin; first < end; first += kWarpSize) any_met = meet_in_warp(first) || any_met;
  std::vector<const Instruction*> places;
  places.reserve(parties_.size());
  for (const Party& party : parties_) places.push_back(party.next);
  std::erase_if(parties_, [](const Party& party) { return party.threads.empty(); });
  for (size_t i = 0; i < places.size(); ++i) {
    if (!released_[i].empty()) park(places[i], {}, released_[i]);
  }
  return any_met;
}

// The lanes at the earliest instruction go first, once no lane of the warp is in a loop. Each loop that holds a warp's
// operation ends in a meeting, so lanes that diverged join again where their paths do.
bool ThreadBlock::meet_in_warp(int first) {
  auto is_looping = [&](const Party& party) {
    return party.waits.until == Until::NextRound && party.threads.warp(first) != 0;
  };
  if (std::ranges::any_of(parties_, is_looping)) return false;
  auto release = [&](Party& party, uint32_t lanes) {
    party.threads.flip_warp(first, lanes);
    released_[&party - parties_.data()].flip_warp(first, lanes);
  };
  for (Party& party : parties_) {
    const Until until = party.waits.until;
    if (until != Until::WarpMeets && until != Until::GroupBarrier) continue;
    bool any_met = false;
    for (uint32_t rest = party.threads.warp(first); rest != 0;) {
      const int leader = first + std::countr_zero(rest);
      const uint32_t group = group_of(party, leader);
      uint32_t lanes = members_in(party, first, group);
      rest &= ~lanes;
      if (until == Until::WarpMeets) {
        if (group != ~0U) refuse_overlapping_groups(party, leader, lanes);
        release(party, lanes);
      } else {
        // The members of a group may reach its barrier at different lines.
        auto members = [&](const Party& each) {
          return each.waits.until == until ? members_in(each, first, group) : 0;
        };
        for (const Party& other : parties_) lanes |= members(other);
        if (lanes != group) continue;
        for (Party& other : parties_) release(other, members(other));
      }
      meet(party, first, lanes, group);
      any_met = true;
    }
    if (any_met) return true;
  }
  return false;
}

uint32_t ThreadBlock::group_of(const Party& party, int thread) const {
  if (!party.waits.has_group) return ~0U;
  const Site& site = *party.stands_at()->site;
  return static_cast<uint32_t>(columns[site.slots[site.first_leaf.back() - 1]][thread]) | 1U << thread % kWarpSize;
}

uint32_t ThreadBlock::members_in(const Party& party, int first, uint32_t group) const {
  if (!party.waits.has_group) return party.threads.warp(first);
  uint32_t members = 0;
  for_each_bit(party.threads.warp(first) & group, [&](int lane) {
    if (group_of(party, first + lane) == group) members |= 1U << lane;
  });
  return members;
}

void ThreadBlock::refuse_overlapping_groups(const Party& party, int leader, uint32_t members) {
  const int first = leader & -kWarpSize;
  const uint32_t strangers = party.threads.warp(first) & group_of(party, leader) & ~members;
  if (strangers == 0) return;
  halt_at(enter(leader, *party.stands_at()), party.stands_at(), Code::InvalidArgument,
          cat(thread_name(*exec_, leader), " counts ", thread_name(*exec_, first + std::countr_zero(strangers)),
              " among its group, but that is in another"),
          "give `tiled_partition` the same size in all threads");
}

// The shuffle is run once more, on the numbers of the lanes.
std::array<int, kWarpSize> Warp::sources() const {
  Slot* values = team.columns.lanes(instruction.site->slots[0]) + first;
  Slot* taken = results();
  std::array<std::pair<Slot, Slot>, kWarpSize> kept;
  for_each_bit(lanes, [&](int lane) { kept[lane] = {std::exchange(values[lane], lane), taken[lane]}; });
  FindingLog& findings = team.exec().block().findings;
  FindingLog kept_findings = std::exchange(findings, {});
  collective(*this);
  findings = std::move(kept_findings);
  std::array<int, kWarpSize> found{};
  for_each_bit(lanes, [&](int lane) {
    found[lane] = static_cast<int>(taken[lane]);
    std::tie(values[lane], taken[lane]) = kept[lane];
  });
  return found;
}

void ThreadBlock::meet(const Party& party, int first, uint32_t lanes, uint32_t group) {
  if (party.waits.collective == nullptr) return;
  const Warp warp{*this, *party.stands_at(), party.waits.collective, first, lanes, group};
  warp.collective(warp);
  tell({ThreadSync::Action::Meet, first, lanes, &warp});
}

bool ThreadBlock::pass_barrier() {
  Party& all = parties_[0];
  if (all.waits.until == Until::GroupBarrier || all.threads.words != ThreadSet::first(size_).words) report_divergence();
  if (all.waits.until != Until::GridBarrier) {
    tell({ThreadSync::Action::Barrier});
  } else if (!pass_grid_barrier()) {
    return false;
  }
  all.waits = {};
  return true;
}

bool ThreadBlock::pass_grid_barrier() {
  Exec& exec = *exec_;
  const Instruction& at = *parties_[0].stands_at();
  LaunchState& launch = *exec.block().launch;
  const Place place = thread_place(exec, at, "waits", "every thread");
  grid_meeting_.members = launch.options.block_dim;
  if (!launch.fits_chip()) {
    exec.block().halt(Code::Deadlock, exec.event,
                      {.message = cat("the whole grid meets here, but its ", grid_meeting_.members,
                                      " blocks do not fit on the ", launch.vector_cores(), " vector cores at once"),
                       .help = "launch fewer blocks, and let each loop over its share",
                       .places = {place}});
  }
  if (!std::exchange(has_arrived_, true)) {
    tell({.action = ThreadSync::Action::ArriveInGrid, .meeting = &grid_meeting_});
    const Event barrier = event_of(0, at);
    exec.audience().tell<&Observer::reached_grid_barrier>(Topic::Sync, exec, barrier, grid_meeting_);
    launch.arrive(grid_meeting_);
  }
  if (launch.arrivals(grid_meeting_) < grid_meeting_.members) {
    exec.turn->if_stuck = {.message = "the blocks of a SIMT kernel do not all reach the grid's `sync` equally often",
                           .help = "move `sync` out of the branch, and let no block return or leave its loop earlier",
                           .places = {place}};
    return false;
  }
  tell({.action = ThreadSync::Action::LeaveGrid, .meeting = &grid_meeting_});
  has_arrived_ = false;
  ++grid_meeting_.round;
  return true;
}

void ThreadBlock::report_divergence() const {
  auto who = [&](const ThreadSet& threads) {
    std::array<uint16_t, kMaxThreads> list;
    const Crowd crowd = threads.crowd(list);
    return cat(thread_name(*exec_, crowd.first), crowd.count > 1 ? cat(" and ", crowd.count - 1, " more") : "");
  };
  Finding finding;
  std::string_view barrier = "syncthreads";
  std::string who_meets = cat("the ", size_, " threads of a SIMT function");
  ThreadSet ended = ThreadSet::first(size_);
  for (const Party& party : parties_) {
    ended.flip(party.threads);
    finding.places.push_back(thread_place(*exec_, *party.stands_at(), "waits", who(party.threads)));
    if (party.waits.until != Until::Barrier) barrier = "sync";
    if (party.waits.until == Until::GroupBarrier) who_meets = "the members of a group";
  }
  finding.message = cat(who_meets, " do not all reach the same `", barrier, "`");
  finding.help = cat("move `", barrier, "` out of the branch, and let no thread return or leave its loop earlier");
  if (!ended.empty()) finding.notes.push_back(cat(who(ended), " returned without reaching it"));
  exec_->block().halt(Code::Deadlock, exec_->event, std::move(finding));
}

}  // namespace tilepipe::simt
