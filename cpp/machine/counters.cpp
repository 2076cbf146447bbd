#include "machine/counters.h"

#include <algorithm>

#include "ir/sync_sites.h"
#include "machine/block.h"

namespace tilepipe {
namespace {

// The ids that the hard sync_all uses.
constexpr int kAllCubesId = 11;
constexpr int kToCubeId = 12;
constexpr int kToVectorId = 13;
constexpr int kAllVectorsId = 14;

bool follows(const Clock& clock, const Event& event) {
  return clock.own[event.pipe == Pipe::S ? issue_lane(event.core) : event.lane()] >= event.tick;
}

void report_clash(Block& block, const Event& pending, const Event& event, const std::string& message,
                  const std::string& help) {
  block.findings.report(Code::SyncProtocol, Severity::Error, pending, event, [&] {
    return Finding{.message = message, .help = help, .places = {event.place("uses"), pending.place("pending")}};
  });
}

void report_barrier_clash(Block& block, const Event& pending, const Event& barrier, int id) {
  report_clash(block, pending, barrier, cat("`sync_all` uses cross-core event ", id, ", which is still pending"),
               "the hard sync_all takes ids 11 to 14; give this event an id below 11");
}

void report_overflow(Block& block, const std::string& counter, const Event& set, Severity severity) {
  const bool is_certain = severity == Severity::Error;
  block.report(Code::SyncProtocol, severity, set,
               cat(counter, is_certain ? " overflows: it is" : " may overflow: it can be", " set ",
                   kCrossCoreCapacity + 1, " times with no wait"),
               cat("a counter holds at most ", kCrossCoreCapacity, ", and one more faults or hangs the device; make ",
                   "the core that sets it wait for an event from the other side"));
}

}  // namespace

bool is_raised_by_several_pipes(const Program& program, int core, CrossCoreMode mode, int id) {
  std::optional<Pipe> pipe;
  for (const SyncSite& site : sync_sites(program, kind_of_core(core))) {
    if (site.kind != SyncKind::SetEvent || site.id != id || !share_counters(site.mode, mode)) continue;
    if (pipe && *pipe != site.pipe) return true;
    pipe = site.pipe;
  }
  return false;
}

void check_raise(Block& block, Channel& counter) {
  // The number of the wait that makes room for this set.
  const int64_t wait = counter.taken + static_cast<int64_t>(counter.signals.size()) - 1 - kCrossCoreCapacity;
  if (wait < 0) return;
  const Channel::Signal& signal = counter.signals[counter.signals.size() - 1];
  if (wait >= counter.taken || !follows(signal.finished, counter.recent_waits[wait % kCrossCoreCapacity]))
    report_overflow(block, counter, signal.event, Severity::Warning);
}

void check_take(Core& core, Channel& counter, const Event& wait) {
  Ring<Channel::Signal>& signals = counter.signals;
  if (signals.size() > kCrossCoreCapacity && follows(core.known(wait.pipe), signals[kCrossCoreCapacity].event))
    report_overflow(*core.block, counter, signals[kCrossCoreCapacity].event, Severity::Error);
  counter.recent_waits.resize(kCrossCoreCapacity);
  Event& noted = counter.recent_waits[counter.taken % kCrossCoreCapacity] = wait;
  noted.tick = core.count_step(wait);
  if (!counter.has_rival_pipes) return;
  // Counts are anonymous. Any n sets together know at least the n-th lowest tick of each lane.
  BlockClock& lowest = signals.front().finished.own;
  for (size_t i = 1; i < std::min<size_t>(signals.size(), Frame::kFuel); ++i) {
    BlockClock& other = signals[i].finished.own;
    for (int lane = 0; lane < kLanes; ++lane) {
      if (other[lane] < lowest[lane]) std::swap(other[lane], lowest[lane]);
    }
  }
}

void report_overflow(Block& block, const Channel& counter, const Event& set, Severity severity) {
  report_overflow(block, counter.text(), set, severity);
}

void EventIds::reset() {
  if (is_used_) ids_ = {};
  is_used_ = false;
  barriers_ = {};
}

void EventIds::use(Block& block, const Event& event, CrossCoreMode mode, int id, bool sets) {
  if (mode != CrossCoreMode::InterBlock && mode != CrossCoreMode::InterSubblock) return;
  is_used_ = true;
  Id& state = ids_[event.core][id];
  if (state.balance != 0 && state.mode != mode) {
    report_clash(
        block, state.last, event,
        cat("cross-core event ", id, " is used in ", mode, " mode while it is pending in ", state.mode, " mode"),
        "the two modes share their ids; wait for the event first, or use another id");
  }
  state = {mode, state.balance + (sets ? 1 : -1), event};
  if (mode == CrossCoreMode::InterBlock && state.balance > kCrossCoreCapacity)
    report_overflow(block, cat("cross-core event ", id), event, Severity::Warning);
}

void EventIds::pass_barrier(Block& block, const Event& barrier, CoreSet kinds) {
  const bool is_cube = barrier.core == kCubeCore;
  const bool is_mixed = kinds == kAnyCore;
  const int id = is_cube ? kAllCubesId : kAllVectorsId;
  if (const Id& state = ids_[barrier.core][id]; state.balance != 0 && (is_cube || !is_mixed))
    report_barrier_clash(block, state.last, barrier, id);
  if (!is_mixed) return;
  // Once the last core of the block is here, the others have issued nothing since their own call.
  if (++barriers_[barrier.core] > std::ranges::min(barriers_)) return;
  for (const Channel& counter : block.sync.channels()) {
    if (counter.use != Channel::Use::CrossCore || counter.is_inter_subblock) continue;
    if (counter.id != (counter.target_core == kCubeCore ? kToCubeId : kToVectorId)) continue;
    if (counter.issued_sets == counter.issued_waits) continue;
    report_barrier_clash(block, counter.issued_sets > counter.issued_waits ? counter.last_set : counter.last_wait,
                         barrier, counter.id);
  }
}

void EventIds::report_leftovers(Block& block) {
  for (int core = 0; core < kCoresPerBlock && is_used_; ++core) {
    for (int id = 0; id < kCrossCoreIds; ++id) {
      const Id& state = ids_[core][id];
      if (state.mode != CrossCoreMode::InterBlock || state.balance <= 0) continue;
      const std::string counter = cat("cross-core event ", id);
      if (state.balance > kCrossCoreCapacity) {
        report_overflow(block, counter, state.last, Severity::Error);
      } else {
        block.report(Code::SyncProtocol, Severity::Note, state.last,
                     cat(counter, " ends with a count of ", state.balance));
      }
    }
  }
}

}  // namespace tilepipe
