#include "check/protocol.h"

#include <algorithm>

#include "machine/block.h"

namespace tilepipe {
namespace {

using Action = Step::Action;

// The ids that the hard sync_all uses.
constexpr int kAllCubesId = 11, kToCubeId = 12, kToVectorId = 13, kAllVectorsId = 14;

bool covers(const Clock& clock, const TickedEvent& event) {
  return clock.own[event.pipe == Pipe::S ? issue_lane(event.core) : event.lane()] >= event.tick;
}

}  // namespace

void Protocol::start() {
  ids_.clear();
  barriers_ = {};
  recent_waits_.clear();
}

void Protocol::issued(const Step& step, bool /*is_queued*/) {
  const Event& event = step.event;
  if (const Channel* channel = step.channels[0]) {
    if (channel->is_flag && step.action == Action::Set) check_set(*channel, event);
    if (channel->is_inter_subblock)
      use_id(event, CrossCoreMode::InterSubblock, channel->id, step.action == Action::Set);
  } else if (const Membership* member = step.membership) {
    const bool arrives = step.action == Action::Arrive;
    if (member->event_id >= 0) use_id(event, CrossCoreMode::InterBlock, member->event_id, arrives);
    if (arrives && !member->hard_kinds.empty()) pass_barrier(event, member->hard_kinds);
  } else if (step.action == Action::Unlock && step.mutex->holds.size() > 1) {
    check_unlock(step);
  } else if (step.action == Action::Drain) {
    for (const Channel& flag : block_.sync.channels()) {
      if (!flag.is_flag || flag.source_core != event.core || flag.issued_sets < flag.issued_waits + 2) continue;
      report_pair(Severity::Error, flag.last_set, "set", event, "barrier",
                  cat("a barrier on all pipes hangs the device while ", flag.text(), " is set twice"),
                  "wait for the flag between its two sets");
    }
  }
}

void Protocol::check_set(const Channel& flag, const Event& event) {
  if (flag.issued_sets > flag.issued_waits) {
    report_pair(Severity::Warning, flag.last_set, "earlier", event, "set",
                cat(flag.text(), " is set again before its wait"),
                "a flag is one bit: wait for it first, or use another id");
  } else if (flag.issued_sets < flag.issued_waits) {
    report_pair(Severity::Warning, event, "set", flag.last_wait, "wait",
                cat("the wait for ", flag.text(), " comes before its set"),
                "call sync_src before the sync_dst that it pairs with");
  }
}

// Nested holds are judged here and not at the inner lock, as a hold that never ends is a deadlock instead.
void Protocol::check_unlock(const Step& step) {
  const std::vector<Mutex::Hold>& holds = step.mutex->holds;
  const Event& outer = holds[0].lock;
  const Event& inner =
      (step.ticket == holds[0].ticket ? holds[1] : *std::ranges::find(holds, step.ticket, &Mutex::Hold::ticket)).lock;
  report_pair(Severity::Error, outer, "holds", inner, "locks",
              cat(inner.pipe, " locks mutex ", step.mutex->id, " before ", outer.pipe, " has unlocked it"),
              "holds of one id must not nest; move the unlock before the second lock");
}

// The clocks have already added a set to the counter's signals, or taken one from them for a wait.
void Protocol::synchronised(const Step& step) {
  for (const Channel* counter : step.channels) {
    if (counter == nullptr || counter->is_flag) continue;
    Ring<HappensBefore::Signal>& signals = order_.signals(*counter);
    auto& waits = recent_waits_[counter->index];
    if (step.action == Action::Wait) {
      waits[counter->taken % kCrossCoreCapacity] = {step.event, order_.last_tick(step.event)};
      if (signals.size() < kCrossCoreCapacity) continue;
      const TickedEvent& excess = signals[kCrossCoreCapacity - 1].event;
      if (covers(order_.before_next(step.event), excess)) report_overflow(counter->text(), excess, Severity::Error);
    } else if (const int64_t wait = counter->fired - kCrossCoreCapacity; wait >= 0) {
      // That wait makes room for this set.
      if (wait >= counter->taken || !covers(order_.finished(step.event), waits[wait % kCrossCoreCapacity]))
        report_overflow(counter->text(), step.event, Severity::Warning);
    }
  }
}

void Protocol::use_id(const Event& event, CrossCoreMode mode, int id, bool sets) {
  SharedId& state = ids_[{event.core, id}];
  if (state.balance != 0 && state.mode != mode) {
    report_pair(
        Severity::Error, state.last, "pending", event, "uses",
        cat("cross-core event ", id, " is used in ", mode, " mode while it is pending in ", state.mode, " mode"),
        "the two modes share their ids; wait for the event first, or use another id");
  }
  state = {mode, state.balance + (sets ? 1 : -1), event};
  if (mode == CrossCoreMode::InterBlock && state.balance > kCrossCoreCapacity)
    report_overflow(cat("cross-core event ", id), event, Severity::Warning);
}

void Protocol::pass_barrier(const Event& barrier, CoreSet kinds) {
  const bool is_cube = barrier.core == kCubeCore;
  const bool is_mixed = kinds == kAnyCore;
  const int id = is_cube ? kAllCubesId : kAllVectorsId;
  if (const SharedId& state = ids_[{barrier.core, id}]; state.balance != 0 && (is_cube || !is_mixed))
    report_barrier_clash(state.last, barrier, id);
  // Once the last core of the block is here, the others have issued nothing since their own call.
  if (!is_mixed || ++barriers_[barrier.core] > std::ranges::min(barriers_)) return;
  for (const Channel& counter : block_.sync.channels()) {
    if (counter.is_flag || counter.is_inter_subblock || counter.issued_sets == counter.issued_waits) continue;
    if (counter.id != (counter.target_core == kCubeCore ? kToCubeId : kToVectorId)) continue;
    report_barrier_clash(counter.issued_sets > counter.issued_waits ? counter.last_set : counter.last_wait, barrier,
                         counter.id);
  }
}

void Protocol::block_ended() {
  if (!block_.completed) return;
  report_leftover_signals();
  for (const auto& mutexes : block_.sync.mutexes()) {
    for (const Mutex& mutex : mutexes) {
      for (const Mutex::Hold& hold : mutex.holds) {
        block_.report(Code::SyncProtocol, Severity::Error, hold.lock,
                      cat(hold.lock.pipe, " never unlocks mutex ", mutex.id),
                      "pair each mutex_lock with a mutex_unlock on every path");
      }
    }
  }
  const std::vector<UnitFlags::Flag>& flags = block_.unit_flags.flags;
  if (const auto flag = std::ranges::find(flags, true, &UnitFlags::Flag::is_set); flag != flags.end()) {
    block_.report(Code::SyncProtocol, Severity::Warning, flag->last,
                  "unit flags of L0C are still set when the kernel ends",
                  "read all of the result, the last time with phase=STPhase.Final");
  }
  for (const Core* core : block_.active_cores) {
    const VectorMask& mask = core->mask;
    if (mask.has_all_bits() && !mask.counts) continue;
    block_.report(
        Code::VectorMask, Severity::Warning, mask.changed_by,
        cat("the vector mask is ", mask.counts ? "in count mode" : "not reset", " when the kernel ends"),
        cat("call ", mask.counts ? "pl.set_mask_norm() and " : "", "pl.reset_mask() when the masked work is done"));
  }
}

void Protocol::report_leftover_signals() {
  auto report_count = [&](const std::string& counter, int64_t count, const Event& set) {
    if (count > kCrossCoreCapacity) return report_overflow(counter, set, Severity::Error);
    block_.report(Code::SyncProtocol, Severity::Note, set, cat(counter, " ends with a count of ", count));
  };
  for (const auto& [key, state] : ids_) {
    if (state.mode == CrossCoreMode::InterBlock && state.balance > 0)
      report_count(cat("cross-core event ", key.second), state.balance, state.last);
  }
  std::vector<std::string> flags;
  std::vector<Event> sets;
  for (const Channel& each : block_.sync.channels()) {
    Ring<HappensBefore::Signal>& signals = order_.signals(each);
    if (signals.empty()) continue;
    if (!each.is_flag) {
      report_count(each.text(), std::ssize(signals),
                   signals[std::min<size_t>(signals.size() - 1, kCrossCoreCapacity)].event);
    } else if (std::ranges::find(flags, each.text()) == flags.end()) {
      flags.push_back(each.text());
      sets.push_back(signals[signals.size() - 1].event);
    }
  }
  if (sets.empty()) return;
  // Flags that prime a loop are left together, and are one mistake.
  block_.findings.report(Code::SyncProtocol, Severity::Warning, sets.front(), sets.back(), [&] {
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

void Protocol::report_pair(Severity severity, const Event& first, const char* first_role, const Event& second,
                           const char* second_role, const std::string& message, const std::string& help) {
  block_.findings.report(Code::SyncProtocol, severity, first, second, [&] {
    return Finding{.message = message, .help = help, .places = {second.place(second_role), first.place(first_role)}};
  });
}

void Protocol::report_barrier_clash(const Event& pending, const Event& barrier, int id) {
  report_pair(Severity::Error, pending, "pending", barrier, "uses",
              cat("`sync_all` uses cross-core event ", id, ", which is still pending"),
              "the hard sync_all takes ids 11 to 14; give this event an id below 11");
}

void Protocol::report_overflow(const std::string& counter, const Event& set, Severity severity) {
  block_.report(Code::SyncProtocol, severity, set,
                cat(counter, severity == Severity::Error ? " overflows: it is" : " may overflow: it can be", " set ",
                    kCrossCoreCapacity + 1, " times with no wait"),
                cat("a counter holds at most ", kCrossCoreCapacity, ", and one more faults or hangs the device; make ",
                    "the core that sets it wait for an event from the other side"));
}

}  // namespace tilepipe
