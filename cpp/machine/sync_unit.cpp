#include "machine/sync_unit.h"

#include <algorithm>

#include "check/checker.h"
#include "machine/block.h"
#include "machine/counters.h"
#include "machine/launch_state.h"

namespace tilepipe {
namespace {

using Action = Step::Action;

// More resident blocks than this would exhaust the host's memory.
constexpr int kMaxMeetingBlocks = 1024;

// Keys of rendezvous. Events take those below.
constexpr int kSyncAllKeys = 2 * kCrossCoreIds;
int event_key(int core, int id) { return static_cast<int>(kind_of_core(core)) * kCrossCoreIds + id; }

}  // namespace

std::string Channel::text() const {
  if (use == Use::Flag) return cat("flag ", id, " from ", source_pipe, " to ", target_pipe);
  return cat("cross-core event ", id, " from ",
             source_core == kCubeCore ? "the cube core" : cat("vector core ", source_core - vector_core(0)));
}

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

void SyncUnit::submit(const Step& step) { block_->cores[step.event.core].submit(step); }

void SyncUnit::report_pair(Severity severity, const Event& first, const char* first_role, const Event& second,
                           const char* second_role, const std::string& message, const std::string& help) {
  if (!block_->checks()) return;
  block_->findings.report(Code::SyncProtocol, severity, first, second, [&] {
    return Finding{.message = message, .help = help, .places = {second.place(second_role), first.place(first_role)}};
  });
}

Channel& SyncUnit::channel(int core, int index, const Channel& identity) {
  Channel*& known = by_index_[core][index];
  if (known == nullptr) known = &channels_.emplace_back(identity);
  return *known;
}

Channel& SyncUnit::flag(int core, Pipe source, Pipe target, int id) {
  const int index = (static_cast<int>(source) * kPipeCount + static_cast<int>(target)) * kFlagIds + id;
  if (Channel* known = by_index_[core][index]) return *known;
  return channel(core, index,
                 {.id = id, .source_core = core, .target_core = core, .source_pipe = source, .target_pipe = target});
}

void SyncUnit::set_flag(const Event& event, Pipe target, int id) {
  Channel& bit = flag(event.core, event.pipe, target, id);
  if (bit.issued_sets > bit.issued_waits) {
    report_pair(Severity::Warning, bit.last_set, "earlier", event, "set",
                cat(bit.text(), " is set again before its wait"),
                "a flag is one bit: wait for it first, or use another id");
  } else if (bit.issued_sets < bit.issued_waits) {
    report_pair(Severity::Warning, event, "set", bit.last_wait, "wait",
                cat("the wait for ", bit.text(), " comes before its set"),
                "call sync_src before the sync_dst that it pairs with");
  }
  ++bit.issued_sets;
  bit.last_set = event;
  submit({Action::Set, event, {&bit}});
}

void SyncUnit::wait_flag(const Event& event, Pipe source, int id) {
  Channel& bit = flag(event.core, source, event.pipe, id);
  ++bit.issued_waits;
  bit.last_wait = event;
  submit({Action::Wait, event, {&bit}});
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
  // Judged here and not at the inner lock, as a hold that never ends is a deadlock instead.
  if (mutex.holds.size() > 1) {
    const Mutex::Hold& inner = hold == mutex.holds.begin() ? hold[1] : *hold;
    const Event& outer = mutex.holds.front().lock;
    report_pair(Severity::Error, outer, "holds", inner.lock, "locks",
                cat(inner.lock.pipe, " locks mutex ", id, " before ", outer.pipe, " has unlocked it"),
                "holds of one id must not nest; move the unlock before the second lock");
  }
  const Step step{
      .action = Action::Unlock, .event = event, .mutex = &mutex, .ticket = hold->ticket, .is_late_lock = !hold->waits};
  mutex.holds.erase(hold);
  submit(step);
}

void SyncUnit::barrier(const Event& event) { submit({Action::Barrier, event}); }

void SyncUnit::barrier_all(const Event& event) {
  for (const Channel& bit : channels_) {
    if (bit.use != Channel::Use::Flag || bit.source_core != event.core || bit.issued_sets < bit.issued_waits + 2)
      continue;
    report_pair(Severity::Error, bit.last_set, "set", event, "barrier",
                cat("a barrier on all pipes hangs the device while ", bit.text(), " is set twice"),
                "wait for the flag between its two sets");
  }
  submit({Action::Drain, event});
}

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
                        {.has_rival_pipes = is_raised_by_several_pipes(block_->launch->program, source, mode, id),
                         .use = Channel::Use::CrossCore,
                         .id = id,
                         .source_core = source,
                         .target_core = target,
                         .is_inter_subblock = mode == CrossCoreMode::InterSubblock});
  }
  return found;
}

Membership& SyncUnit::membership(const Event& event, int key, int members) {
  for (Membership& known : memberships_[event.core]) {
    if (known.key == key && known.rendezvous->members() == members) return known;
  }
  LaunchState& launch = *block_->launch;
  if (!launch.fits_chip()) {
    const std::string message = cat("all cores meet here, but ", launch.options.block_dim, " blocks do not fit on ",
                                    launch.options.chip->device_name, " at once");
    const char* help = "the device would hang or refuse the launch; use a smaller block_dim";
    if (launch.options.block_dim > kMaxMeetingBlocks)
      block_->halt(Code::Deadlock, event, {.message = message, .help = help, .places = {event.place()}});
    block_->report(Code::BlockDim, Severity::Warning, event, message, help);
  }
  return memberships_[event.core].emplace_back(Membership{&launch.rendezvous(key, members), key});
}

void SyncUnit::set_cross_core(const Event& event, CrossCoreMode mode, int id) {
  if (block_->checks()) block_->checker->event_ids.use(*block_, event, mode, id, true);
  if (mode == CrossCoreMode::InterBlock) {
    const int members = block_->launch->cores(kind_of_core(event.core));
    submit({.action = Action::Arrive,
            .event = event,
            .membership = &membership(event, event_key(event.core, id), members)});
    return;
  }
  const Step step{Action::Set, event, counters(event.core, true, mode, id)};
  for (Channel* counter : step.channels) {
    if (counter == nullptr) continue;
    if (counter->issued_sets++ > 0 && counter->last_set.pipe != event.pipe) counter->has_rival_pipes = true;
    counter->last_set = event;
  }
  submit(step);
}

void SyncUnit::wait_cross_core(const Event& event, CrossCoreMode mode, int id) {
  if (block_->checks()) block_->checker->event_ids.use(*block_, event, mode, id, false);
  if (mode == CrossCoreMode::InterBlock) {
    const int members = block_->launch->cores(kind_of_core(event.core));
    submit({.action = Action::Depart,
            .event = event,
            .membership = &membership(event, event_key(event.core, id), members)});
    return;
  }
  const Step step{Action::Wait, event, counters(event.core, false, mode, id)};
  for (Channel* counter : step.channels) {
    if (counter == nullptr) continue;
    ++counter->issued_waits;
    counter->last_wait = event;
  }
  submit(step);
}

void SyncUnit::sync_all(const Event& event, CoreSet kinds, int members, bool is_soft) {
  const int key =
      kSyncAllKeys + (kinds.has(CoreKind::Cube) ? 1 : 0) + (kinds.has(CoreKind::Vector) ? 2 : 0) + (is_soft ? 4 : 0);
  Membership& member = membership(event, key, members);
  const LaunchState& launch = *block_->launch;
  member.stops_launch = members == launch.cores(CoreKind::Cube) + launch.cores(CoreKind::Vector);
  if (block_->checks() && !is_soft) block_->checker->event_ids.pass_barrier(*block_, event, kinds);
  barrier_all(event);
  submit({.action = Action::Arrive, .event = event, .membership = &member});
  submit({.action = Action::Depart, .event = event, .membership = &member});
}

void SyncUnit::report_leftovers() {
  block_->checker->event_ids.report_leftovers(*block_);
  std::vector<std::string> flags;
  std::vector<Event> sets;
  for (Channel& each : channels_) {
    if (each.signals.empty()) continue;
    const Event& set = each.signals[each.signals.size() - 1].event;
    if (each.use == Channel::Use::Flag) {
      if (std::ranges::find(flags, each.text()) != flags.end()) continue;
      flags.push_back(each.text());
      sets.push_back(set);
    } else if (each.signals.size() > kCrossCoreCapacity) {
      report_overflow(*block_, each, each.signals[kCrossCoreCapacity].event, Severity::Error);
    } else {
      block_->report(Code::SyncProtocol, Severity::Note, set,
                     cat(each.text(), " ends with a count of ", each.signals.size()));
    }
  }
  // Flags that prime a loop are left together, and are one mistake.
  if (!sets.empty()) {
    block_->findings.report(Code::SyncProtocol, Severity::Warning, sets.front(), sets.back(), [&] {
      Finding finding{.message = cat(sets.size() == 1 ? cat(flags[0], " is") : cat(sets.size(), " flags are"),
                                     " still set when the kernel ends"),
                      .help = "a flag left set may disturb the next kernel; wait for it with sync_dst"};
      for (size_t i = 0; i < sets.size(); ++i) {
        finding.places.push_back(sets[i].place());
        if (sets.size() > 1) finding.places.back().detail += cat(": ", flags[i]);
      }
      return finding;
    });
  }
  for (const auto& mutexes : mutexes_) {
    for (const Mutex& mutex : mutexes) {
      for (const Mutex::Hold& hold : mutex.holds) {
        block_->report(Code::SyncProtocol, Severity::Error, hold.lock,
                       cat(hold.lock.pipe, " never unlocks mutex ", mutex.id),
                       "pair each mutex_lock with a mutex_unlock on every path");
      }
    }
  }
}

std::vector<std::string> SyncUnit::describe_set_flags() {
  std::vector<std::string> lines;
  for (Channel& each : channels_) {
    if (each.use != Channel::Use::Flag || each.issued_sets <= each.issued_waits) continue;
    lines.push_back(cat(each.text(), " is set at ", line_text(each.last_set.location()), " and not awaited (",
                        each.last_set.core_text(), ")"));
  }
  return lines;
}

}  // namespace tilepipe
