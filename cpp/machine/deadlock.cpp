#include "machine/deadlock.h"

#include <algorithm>

#include "ir/sync_sites.h"
#include "machine/block.h"
#include "machine/launch_state.h"

namespace tilepipe {
namespace {

struct Wait {
  Event event;
  // Continues "MTE2 waits for ".
  std::string object;
  // Whether what it waits for has not even been issued, so that the wait is a cause and not a consequence.
  bool is_cause = false;
  std::string help;
  std::vector<Place> related;
  std::string note;
};

constexpr size_t kMaxSetters = 4;

std::string state_of(Core& core, Pipe pipe) {
  const std::string name = core.index == kCubeCore ? "the cube core" : cat("vector core ", core.subblock());
  if (core.has_ended()) return cat(name, " has ended");
  for (const Pipe blocked : {pipe, Pipe::S}) {
    if (const Task* task = core.blocked_step(blocked))
      return cat(blocked, " of ", name, " is held at ", line_text(task->event.location()));
  }
  return cat(name, " has passed it");
}

// Adds who could have set the channel, or failing that, the sets that nearly match.
void name_setters(Block& block, const Channel& channel, Wait& wait) {
  const bool is_flag = channel.is_flag;
  const Program& program = block.launch->program;
  const CoreKind kind = kind_of_core(channel.source_core);
  const CrossCoreMode mode = channel.is_inter_subblock ? CrossCoreMode::InterSubblock : CrossCoreMode::IntraBlock;
  std::vector<Place> near;
  for (const SyncSite& site : sync_sites(program, kind)) {
    if (site.kind != (is_flag ? SyncKind::SetFlag : SyncKind::SetEvent)) continue;
    const bool same_path = is_flag ? site.pipe == channel.source_pipe && site.peer == channel.target_pipe
                                   : share_counters(site.mode, mode);
    const bool same_id = site.id.value_or(channel.id) == channel.id;
    if (same_path && same_id) {
      wait.related.push_back({site.location(), "sets", state_of(block.cores[channel.source_core], site.pipe)});
    } else if (same_path || (same_id && (!is_flag || site.pipe == channel.source_pipe ||
                                         site.peer == channel.target_pipe || site.pipe == channel.target_pipe))) {
      near.push_back({site.location(), "sets", same_path ? "another id" : is_flag ? "other pipes" : "another mode"});
    }
  }
  if (wait.related.empty()) {
    wait.note = program.uses(kind) ? cat("no ", is_flag ? "sync_src" : "set_cross_core", " of the ", kind,
                                         " core sets ", is_flag ? "this flag" : "this event")
                                   : cat("only a ", kind, " core could set it, and the kernel has none");
    wait.related = std::move(near);
  }
  wait.related.resize(std::min(wait.related.size(), kMaxSetters));
}

Wait wait_for_channel(Block& block, const Task& task) {
  const Channel& channel = task.channels[0]->fired == task.channels[0]->taken ? *task.channels[0] : *task.channels[1];
  Wait wait{task.event,
            cat(channel.text(), " (set ", channel.taken, channel.taken == 1 ? " time" : " times",
                " so far; this is wait ", channel.taken + 1, ")"),
            channel.issued_sets == channel.taken};
  const bool is_flag = channel.is_flag;
  wait.help = cat("every ",
                  is_flag ? "sync_dst needs a sync_src with the same pipes and id"
                          : "wait_cross_core needs a set_cross_core with the same id on the other side",
                  ", on every path and as many times");
  if (!is_flag && task.channels[1] != nullptr && channel.source_core != kCubeCore)
    wait.help += "; this wait takes a count from each vector core";
  name_setters(block, channel, wait);
  return wait;
}

Wait wait_for_mutex(const Task& task) {
  const Mutex& mutex = *task.mutex;
  Wait wait{task.event, cat("mutex ", mutex.id)};
  for (const Mutex::Hold& hold : mutex.holds) {
    if (hold.ticket != mutex.released) continue;
    wait.object += cat(", which ", hold.lock.pipe, " does not unlock");
    wait.is_cause = true;
    wait.help = "pair each mutex_lock with a mutex_unlock of the same pipe and id, before the next lock of that id";
    wait.related.push_back(hold.lock.place("holds"));
  }
  return wait;
}

Wait explain(Block& block, Core& core, Task& task) {
  switch (task.action) {
    case Step::Action::Wait: return wait_for_channel(block, task);
    case Step::Action::Lock:
    case Step::Action::Unlock: return wait_for_mutex(task);
    case Step::Action::Depart: {
      const Meeting& meeting = task.membership->departure;
      return {task.event,
              cat("all ", meeting.members, " cores, of which ", block.launch->arrivals(meeting), " have come"), true,
              "every core that takes part must get here the same number of times"};
    }
    case Step::Action::Work: {
      Wait wait{task.event, core.explain_gate(task), true,
                "end each chain of matmuls with AccPhase.Final, and the reads of its result with STPhase.Final"};
      if (const Event& last = block.unit_flags.blocker; last.site != nullptr)
        wait.related.push_back(last.place("last use"));
      return wait;
    }
    default: return {task.event, "the other pipes of its core"};
  }
}

}  // namespace

std::pair<Event, Finding> describe_deadlock(Block& block) {
  std::vector<Wait> waits;
  for (Core* core : block.active_cores) {
    for (int pipe = 0; pipe < kPipeCount; ++pipe) {
      if (Task* task = core->blocked_step(static_cast<Pipe>(pipe))) waits.push_back(explain(block, *core, *task));
    }
  }
  std::stable_partition(waits.begin(), waits.end(), [](const Wait& wait) { return wait.is_cause; });
  const Wait& first = waits.at(0);
  Finding finding{.message = cat(first.event.pipe, " waits for ever for ", first.object),
                  .help = first.is_cause
                              ? first.help
                              : "the pipes wait for each other; move one signal before the wait that holds it back"};
  for (const Wait& wait : waits) {
    finding.places.push_back(wait.event.place("waits"));
    if (&wait != &first) finding.places.back().detail += cat(": for ", wait.object);
    // A wait that only follows from another needs no more words.
    if (first.is_cause && !wait.is_cause) continue;
    finding.places.insert(finding.places.end(), wait.related.begin(), wait.related.end());
    if (!wait.note.empty() && &wait == &first) finding.notes.push_back(wait.note);
  }
  for (const Channel& each : block.sync.channels()) {
    if (!each.is_flag || each.issued_sets <= each.issued_waits) continue;
    finding.notes.push_back(cat(each.text(), " is set at ", line_text(each.last_set.location()), " and not awaited (",
                                each.last_set.core_text(), ")"));
  }
  return {first.event, std::move(finding)};
}

}  // namespace tilepipe
