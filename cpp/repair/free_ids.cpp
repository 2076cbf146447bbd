#include "repair/free_ids.h"

#include <set>

namespace tilepipe::repair {
namespace {

// Takes that many ids in a row.
std::optional<int> take(uint32_t& used, int count, int limit) {
  const uint32_t wanted = (1U << count) - 1;
  for (int first = 0; first + count <= limit; ++first) {
    if ((used & wanted << first) != 0) continue;
    used |= wanted << first;
    return first;
  }
  return std::nullopt;
}

}  // namespace

FreeIds::FreeIds(const Part& part) {
  std::set<const Program*> programs;
  // The logs have the ids that are known only while running, and the text has those that did not run.
  for (const BlockLog* log : part.logs) {
    programs.insert(log->program);
    for (const Channel& each : log->channels) {
      (each.is_flag ? flags_[{kind_of_core(each.source_core), each.source_pipe, each.target_pipe}] : events) |=
          1U << each.id;
    }
    for (const CoreLog& core : log->cores) {
      for (const Item& item : core.items) {
        if (item.is(Action::Lock)) mutexes |= 1U << item.subject;
        if (item.is(Action::Arrive) && item.subject < 2 * kCrossCoreIds) events |= 1U << item.subject % kCrossCoreIds;
      }
    }
  }
  for (const Program* program : programs) {
    for (const Declaration& tile : program->module->declarations) mutexes |= tile.mutexes;
    for (const CoreKind kind : {CoreKind::Cube, CoreKind::Vector}) {
      for (const SyncSite& site : program->sync_sites[static_cast<int>(kind)]) {
        if (!site.id) continue;
        if (site.kind == SyncKind::SetFlag) flags_[{kind, site.pipe, site.peer}] |= 1U << *site.id;
        if (site.kind == SyncKind::WaitFlag) flags_[{kind, site.peer, site.pipe}] |= 1U << *site.id;
        if (site.kind == SyncKind::SetEvent || site.kind == SyncKind::WaitEvent) events |= 1U << *site.id;
        if (site.kind == SyncKind::Lock) mutexes |= 1U << *site.id;
      }
    }
  }
}

std::optional<std::vector<int>> FreeIds::assign(std::span<const Sync> syncs) const {
  FreeIds left = *this;
  std::vector<int> ids(syncs.size());
  // Pairs come last, as they can share an id once there are no more.
  std::map<Route, int> of_pairs;
  for (const bool pairs : {false, true}) {
    for (size_t i = 0; i < syncs.size(); ++i) {
      const Sync& sync = syncs[i];
      if (sync.is_pair() != pairs || sync.is_barrier()) continue;
      const Route route{sync.from, sync.source, sync.target};
      const std::optional<int> id =
          sync.is_event() ? take(left.events, 1, kUserEventIds) : take(left.flags_[route], sync.id_count(), kFlagIds);
      if (!id && !of_pairs.contains(route)) return std::nullopt;
      ids[i] = id ? *id : of_pairs[route];
      if (pairs) of_pairs[route] = ids[i];
    }
  }
  return ids;
}

}  // namespace tilepipe::repair
