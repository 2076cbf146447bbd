#include <algorithm>
#include <bit>

#include "check/race_advice.h"
#include "ir/sync_sites.h"

namespace tilepipe {
namespace {

constexpr size_t kMaxReasons = 3;

std::string ids_text(uint32_t mutexes) {
  std::vector<std::string> ids;
  for (; mutexes != 0; mutexes &= mutexes - 1) ids.push_back(cat(std::countr_zero(mutexes)));
  return cat(ids.size() > 1 ? "mutex ids " : "mutex id ", enumerate(ids, "and"));
}

class Explanation {
 public:
  Explanation(const Program& program, const Race& race, Finding& finding)
      : program_(program), race_(race), first_(race.earlier.event), second_(race.later.event), finding_(finding) {}

  void give() {
    const bool in_block = first_.block == second_.block;
    const bool on_core = in_block && first_.core == second_.core;
    if (on_core && first_.pipe == second_.pipe) {
      note(cat(first_.pipe,
               " starts its operations in order, but may finish them in any order; a mutex does not "
               "order one pipe's own work"));
    } else if (on_core) {
      explain_mutexes();
      explain_flags();
    } else if (race_.reason.empty()) {
      explain_events(in_block);
    }
  }

 private:
  void note(std::string text) {
    if (std::ranges::find(finding_.notes, text) == finding_.notes.end() && reasons_++ < kMaxReasons)
      finding_.notes.push_back(std::move(text));
  }
  void blame(const SyncSite& site, const char* role, std::string text) {
    if (reasons_ < kMaxReasons) finding_.places.push_back({site.location(), role, cat(site.pipe, " pipe")});
    note(std::move(text));
  }
  int position(const Event& event) const { return position_of(program_, kind_of_core(event.core), *event.site); }
  const Declaration& buffer(const Access& access) const { return program_.module->declarations[access.declaration]; }

  void explain_mutexes() {
    const Module& module = *program_.module;
    const Declaration& first = buffer(race_.earlier);
    const Declaration& second = buffer(race_.later);
    if (first.is_hidden || second.is_hidden) {
      note("`init_output` stores from the first 8 KiB of UB, and guards them only with mutex 0");
    } else if (second.type.kind != Kind::Tile) {
      if (module.auto_mutex && std::ranges::any_of(module.declarations, &Declaration::mutexes))
        note("auto mutex orders the uses of tiles; it does not cover global memory");
    } else if (!module.auto_mutex) {
      if ((first.mutexes & second.mutexes) != 0) note("the tile has a mutex id, but the kernel has auto_mutex=False");
    } else if (first.mutexes == 0 || second.mutexes == 0) {
      note(cat(name_text(second.mutexes == 0 ? second : first),
               " has no mutex id, so auto mutex skips it; only a tile ", "of a group with `mutex_ids` has one"));
    } else if ((first.mutexes & second.mutexes) == 0) {
      note(cat("auto mutex goes by ids, not by addresses: ", name_text(first), " has ", ids_text(first.mutexes),
               " and ", name_text(second), " has ", ids_text(second.mutexes)));
    } else if (second.type.tile.space == Space::Acc) {
      note(
          "auto mutex leaves the accumulator of an operation with `phase` to the unit flags, which order it only "
          "with other operations that have `phase`");
    } else {
      note("auto mutex does not lock a tile that is passed by keyword");
    }
  }

  // Looks at the sync between the two in the text. If the second stands first, that is the way round their loop.
  void explain_flags() {
    const int begin = position(first_);
    const int end = position(second_);
    const Pipe source = first_.pipe;
    const Pipe target = second_.pipe;
    std::vector<SyncSite> sites = sync_sites(program_, kind_of_core(first_.core));
    std::erase_if(sites, [&](const SyncSite& site) {
      return begin < end ? site.position < begin || site.position > end : site.position < begin && site.position > end;
    });
    auto find = [&](SyncKind kind, auto fits) {
      const auto found =
          std::ranges::find_if(sites, [&](const SyncSite& site) { return site.kind == kind && fits(site); });
      return found == sites.end() ? nullptr : &*found;
    };
    auto at = [](const SyncSite* site) { return line_text(site->location()); };
    if (const auto* wait = find(SyncKind::WaitFlag, [&](auto& s) { return s.peer == source && s.pipe == target; })) {
      note(cat("the wait at ", at(wait), " is skipped here, or takes a set from before the first access"));
    } else if (const auto* set =
                   find(SyncKind::SetFlag, [&](auto& s) { return s.pipe == source && s.peer == target; })) {
      note(cat("the flag set at ", at(set), " is not awaited before ", line_text(second_.location())));
    } else if (const auto* back =
                   find(SyncKind::WaitFlag, [&](auto& s) { return s.peer == target && s.pipe == source; })) {
      note(cat("the flag awaited at ", at(back), " leads the other way, from ", target, " to ", source));
    } else if (const auto* aside = find(SyncKind::WaitFlag, [&](auto& s) { return s.peer == source; })) {
      note(cat("the wait at ", at(aside), " holds ", aside->pipe, ", not ", target));
    } else if (const auto* other = find(SyncKind::WaitFlag, [&](auto& s) { return s.pipe == target; })) {
      note(cat("the wait at ", at(other), " is for the work of ", other->peer, ", not of ", source));
    } else if (const auto* bar =
                   find(SyncKind::Barrier, [&](auto& s) { return s.pipe == source || s.pipe == target; })) {
      note(cat("the barrier at ", at(bar), " orders only the work of ", bar->pipe, " itself"));
    } else if (const auto* lock = find(SyncKind::Lock, [&](auto& s) { return s.pipe == target; })) {
      note(cat("the lock at ", at(lock), " is not of a mutex that ", source, " unlocks after its access"));
    } else if (reasons_ == 0 && race_.reason.empty()) {
      note(cat("pipes run side by side, and nothing makes ", target, " wait for ", source, " here"));
    }
  }

  void explain_events(bool in_block) {
    auto is_event = [&](const SyncSite& site, SyncKind kind) {
      if (site.kind != kind) return false;
      if (kind_of_core(first_.core) != kind_of_core(second_.core))
        return in_block && share_counters(site.mode, CrossCoreMode::IntraBlock);
      return site.mode == CrossCoreMode::InterBlock || (in_block && site.mode == CrossCoreMode::InterSubblock);
    };
    const std::vector<SyncSite>& sources = sync_sites(program_, kind_of_core(first_.core));
    const std::vector<SyncSite>& targets = sync_sites(program_, kind_of_core(second_.core));
    const int begin = position(first_);
    const int end = position(second_);
    const auto set = std::ranges::find_if(
        sources, [&](const SyncSite& site) { return is_event(site, SyncKind::SetEvent) && site.position > begin; });
    const auto wait = std::find_if(targets.rbegin(), targets.rend(), [&](const SyncSite& site) {
      return is_event(site, SyncKind::WaitEvent) && site.position < end;
    });
    const bool has_set = set != sources.end();
    const bool has_wait = wait != targets.rend();
    if (has_wait && wait->pipe != second_.pipe && wait->pipe != Pipe::S) {
      blame(*wait, "waits",
            cat("the wait at ", line_text(wait->location()), " holds only ", wait->pipe, ", and ",
                line_text(second_.location()), " runs on ", second_.pipe));
    }
    if (has_set && set->pipe != first_.pipe) {
      blame(*set, "sets",
            cat("the set at ", line_text(set->location()), " follows only the work of ", set->pipe, ", and ",
                line_text(first_.location()), " runs on ", first_.pipe));
    }
    if (reasons_ > 0) return;
    const auto rival = std::ranges::find_if(sources, [&](const SyncSite& site) {
      return has_set && site.kind == SyncKind::SetEvent && site.id && site.id == set->id && site.pipe != set->pipe;
    });
    if (rival != sources.end()) {
      blame(*rival, "sets",
            cat(rival->pipe, " sets event ", *rival->id, " too, at ", line_text(rival->location()),
                ", and a wait cannot tell whose count it takes"));
    } else if (has_set && has_wait) {
      note(cat("the wait at ", line_text(wait->location()), " does not take the count that ",
               line_text(set->location()), " sets after the first access"));
    } else if (in_block && kind_of_core(first_.core) == kind_of_core(second_.core)) {
      note("both vector cores of a block run the vector section, and nothing keeps them in step");
    } else {
      note(in_block
               ? "mutexes, flags and bar_all act within one core; only cross-core events and sync_all order two"
               : "blocks run in any order; only sync_all, INTER_BLOCK events and the results of atomics order them");
    }
  }

  const Program& program_;
  const Race& race_;
  const Event& first_;
  const Event& second_;
  Finding& finding_;
  size_t reasons_ = 0;
};

}  // namespace

void explain_race(const Program& program, const Race& race, Finding& finding) {
  if (race.cause == Race::Cause::NoOrder) Explanation(program, race, finding).give();
}

}  // namespace tilepipe
