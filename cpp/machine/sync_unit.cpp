#include "machine/sync_unit.h"

#include <algorithm>

#include "ir/sync_sites.h"
#include "machine/block.h"
#include "machine/launch_state.h"

namespace tilepipe {
namespace {

using Action = Step::Action;

// More resident blocks than this would exhaust the host's memory.
constexpr int kMaxMeetingBlocks = 1024;

// Keys of rendezvous. Events take those below.
constexpr int kSyncAllKeys = 2 * kCrossCoreIds;
int event_key(int core, int id) { return static_cast<int>(kind_of_core(core)) * kCrossCoreIds + id; }

// Whether the sites of one kind of core raise the counter from more than one pipe.
bool is_raised_by_several_pipes(const std::vector<SyncSite>& sites, CrossCoreMode mode, int id) {
  std::optional<Pipe> pipe;
  for (const SyncSite& site : sites) {
    if (site.kind != SyncKind::SetEvent || site.id != id || !share_counters(site.mode, mode)) continue;
    if (pipe && *pipe != site.pipe) return true;
    pipe = site.pipe;
  }
  return false;
}

}  // namespace

void SyncUnit::reset(Block& block) {
  block_ = &block;
  if (!channels_.empty()) by_index_ = {};
  channels_.clear();
  for (auto& mutexes : mutexes_) {
    for (Mutex& mutex : mutexes) {
      if (mutex.tickets > 0) mutex = {};
    }
  }
  for (auto& memberships : memberships_) memberships.clear();
}

void SyncUnit::submit(const Step& step) {
  block_->cores[step.event.core].submit(step);
  const bool sets = step.action == Action::Set;
  for (Channel* channel : step.channels) {
    if (channel == nullptr) continue;
    ++(sets ? channel->issued_sets : channel->issued_waits);
    (sets ? channel->last_set : channel->last_wait) = step.event;
  }
}

Channel& SyncUnit::channel(int core, int index, const Channel& identity) {
  by_index_[core][index] = &channels_.emplace_back(identity);
  channels_.back().index = channels_.size() - 1;
  return channels_.back();
}

Channel& SyncUnit::flag(int core, Pipe source, Pipe target, int id) {
  const int index = (static_cast<int>(source) * kPipeCount + static_cast<int>(target)) * kFlagIds + id;
  if (Channel* known = by_index_[core][index]) return *known;
  return channel(core, index,
                 {.id = id, .source_core = core, .target_core = core, .source_pipe = source, .target_pipe = target});
}

void SyncUnit::set_flag(const Event& event, Pipe target, int id) {
  submit({Action::Set, event, {&flag(event.core, event.pipe, target, id)}});
}

void SyncUnit::wait_flag(const Event& event, Pipe source, int id) {
  submit({Action::Wait, event, {&flag(event.core, source, event.pipe, id)}});
}

void SyncUnit::lock(const Event& event, int id, bool waits) {
  Mutex& mutex = mutexes_[event.core][id];
  mutex.id = id;
  for (const Mutex::Hold& hold : mutex.holds) {
    if (hold.lock.pipe != event.pipe) continue;
    block_->halt(Code::Deadlock, event,
                 {.message = cat(event.pipe, " locks mutex ", id, " while it still holds it"),
                  .help = "unlock it first; auto mutex counts too, for tiles that have this id",
                  .places = {event.place("waits"), hold.lock.place("holds")}});
  }
  mutex.holds.push_back({event, mutex.tickets++, waits});
  if (waits) submit({.action = Action::Lock, .event = event, .mutex = &mutex, .ticket = mutex.tickets - 1});
}

void SyncUnit::unlock(const Event& event, int id) {
  Mutex& mutex = mutexes_[event.core][id];
  const auto hold = std::ranges::find(mutex.holds, event.pipe, [](const Mutex::Hold& each) { return each.lock.pipe; });
  if (hold == mutex.holds.end()) {
    block_->report(Code::SyncProtocol, Severity::Error, event,
                   cat(event.pipe, " unlocks mutex ", id, ", which it does not hold"),
                   "pair each mutex_unlock with an earlier mutex_lock of the same pipe and id");
    return;
  }
  submit({.action = Action::Unlock,
          .event = event,
          .mutex = &mutex,
          .ticket = hold->ticket,
          .is_late_lock = !hold->waits});
  mutex.holds.erase(hold);
}

void SyncUnit::barrier(const Event& event) { submit({Action::Barrier, event}); }
void SyncUnit::barrier_all(const Event& event) { submit({Action::Drain, event}); }

std::array<Channel*, 2> SyncUnit::counters(int core, bool sets, CrossCoreMode mode, int id) {
  std::array<int, 2> peers{kCubeCore, -1};
  if (mode == CrossCoreMode::InterSubblock) {
    peers = {vector_core(0), block_->launch->program.uses(CoreKind::Cube) ? vector_core(1) : -1};
  } else if (core == kCubeCore) {
    peers = mode == CrossCoreMode::IntraBlock ? std::array{vector_core(0), vector_core(1)}
                                              : std::array{vector_core(id / kCrossCoreIds), -1};
  }
  id %= kCrossCoreIds;
  const int bank = mode == CrossCoreMode::InterSubblock ? 1 : 0;
  std::array<Channel*, 2> found{};
  for (int i = 0; i < 2 && peers[i] >= 0; ++i) {
    const int source = sets ? core : peers[i];
    const int index = kFlagsPerCore + (source * 2 + bank) * kCrossCoreIds + id;
    const int target = sets ? peers[i] : core;
    found[i] = by_index_[target][index];
    if (found[i] != nullptr) continue;
    found[i] = &channel(target, index,
                        {.is_flag = false,
                         .id = id,
                         .source_core = source,
                         .target_core = target,
                         .is_inter_subblock = bank == 1,
                         .has_rival_pipes = is_raised_by_several_pipes(
                             sync_sites(block_->launch->program, kind_of_core(source)), mode, id)});
  }
  return found;
}

Membership& SyncUnit::membership(const Event& event, int key, int members) {
  for (Membership& known : memberships_[event.core]) {
    if (known.arrival.key == key && known.arrival.members == members) return known;
  }
  LaunchState& launch = *block_->launch;
  if (!launch.fits_chip()) {
    const std::string message = cat("all cores meet here, but ", launch.options.block_dim, " blocks do not fit on ",
                                    launch.options.chip->device_name, " at once");
    const char* help = "the device would hang or refuse the launch; use a smaller block_dim";
    if (launch.options.block_dim > kMaxMeetingBlocks)
      block_->halt(Code::Deadlock, event, {.message = message, .help = help});
    block_->report(Code::BlockDim, Severity::Warning, event, message, help);
  }
  return memberships_[event.core].emplace_back(Membership{{key, members}, {key, members}});
}

void SyncUnit::cross_core_event(const Event& event, bool sets, CrossCoreMode mode, int id) {
  if (mode == CrossCoreMode::InterBlock) {
    Membership& member = membership(event, event_key(event.core, id), block_->launch->cores(kind_of_core(event.core)));
    member.event_id = id;
    submit({.action = sets ? Action::Arrive : Action::Depart, .event = event, .membership = &member});
    return;
  }
  const Step step{sets ? Action::Set : Action::Wait, event, counters(event.core, sets, mode, id)};
  for (Channel* counter : step.channels) {
    if (sets && counter != nullptr && counter->issued_sets > 0 && counter->last_set.pipe != event.pipe)
      counter->has_rival_pipes = true;
  }
  submit(step);
}

void SyncUnit::sync_all(const Event& event, CoreSet kinds, int members, bool is_soft) {
  const int key =
      kSyncAllKeys + (kinds.has(CoreKind::Cube) ? 1 : 0) + (kinds.has(CoreKind::Vector) ? 2 : 0) + (is_soft ? 4 : 0);
  Membership& member = membership(event, key, members);
  const LaunchState& launch = *block_->launch;
  member.stops_launch = members == launch.cores(CoreKind::Cube) + launch.cores(CoreKind::Vector);
  if (!is_soft) member.hard_kinds = kinds;
  barrier_all(event);
  submit({.action = Action::Arrive, .event = event, .membership = &member});
  submit({.action = Action::Depart, .event = event, .membership = &member});
}

}  // namespace tilepipe
