#include "check/thread_races.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "engines/simt/thread.h"
#include "machine/block.h"

namespace tilepipe {

void ThreadRaces::threads_synchronised(Exec& launch, const ThreadSync& sync) {
  if (sync.action != ThreadSync::Action::Start && sync.action != ThreadSync::Action::End) return;
  group_shift_ = std::countr_zero(launch.bits(simt::kLaunchGroupSize));
  pages_.clear();
}

void ThreadRaces::thread_accessed(Exec& launch, const ThreadAccess& access) {
  if (access.granule == ThreadAccess::kUnchanging) return;
  while (pages_.size() <= access.granule / kPageCells) pages_.emplace_back(kPageCells);
  Cell& cell = pages_[access.granule / kPageCells][access.granule % kPageCells];
  const int id = access.thread;
  auto is_ordered = [&](Stamp stamp) { return order_.precedes(stamp.thread, stamp.time, id); };
  auto mode_of = [](Stamp stamp) { return stamp.is_atomic != 0 ? Mode::Atomic : Mode::Read; };
  if (!is_ordered(cell.write)) report(launch, access, cell.write, Mode::Write, access.keeps_value);
  auto compare = [&](Stamp earlier) {
    if (is_ordered(earlier) || !conflict(mode_of(earlier), access.mode)) return;
    // A thread that reads back its own write gets the same, whenever an equal write lands.
    const bool reads_own = cell.write.time != 0 && cell.write.thread == earlier.thread && earlier.is_atomic == 0;
    report(launch, access, earlier, mode_of(earlier), access.keeps_value && reads_own);
  };
  std::ranges::for_each(cell.shared, compare);
  for (size_t kind = 0; cell.more && kind < cell.more->size(); ++kind) {
    std::vector<Stamp>& stamps = (*cell.more)[kind];
    if (stamps.empty() || !conflict(mode_of(stamps[0]), access.mode)) continue;
    std::erase_if(stamps, [&](Stamp old) { return order_.precedes_all(old.time); });
    std::ranges::for_each(stamps, compare);
  }

  const Stamp stamp{static_cast<uint64_t>(order_.now()), static_cast<uint64_t>(id), access.mode == Mode::Atomic,
                    static_cast<uint64_t>(&access.instruction - launch.site.body->code.data())};
  if (access.mode == Mode::Write) {
    cell.write = stamp;
    cell.shared = {};
    cell.more.reset();
    return;
  }
  if (access.mode == Mode::Atomic && access.is_used()) {
    // Its result shows that the earlier atomics are over, so it stands for them all.
    for (Stamp& earlier : cell.shared) earlier = earlier.is_atomic != 0 ? Stamp{} : earlier;
    if (cell.more) (*cell.more)[1].clear();
  }
  add_shared(cell, stamp);
}

void ThreadRaces::add_shared(Cell& cell, Stamp stamp) const {
  auto is_superseded = [&](Stamp old) {
    return order_.precedes_all(old.time) ||
           (old.is_atomic == stamp.is_atomic && order_.precedes(old.thread, old.time, stamp.thread));
  };
  // No thread can be ordered after accesses from two groups, so those stand for any other of their kind.
  auto is_apart = [&](Stamp old) {
    return old.is_atomic == stamp.is_atomic && (old.thread ^ stamp.thread) >> group_shift_ != 0;
  };
  Stamp dropped = std::exchange(cell.shared[0], stamp);
  Stamp& kept = cell.shared[1];
  if (is_superseded(dropped)) return;
  if (is_superseded(kept) || is_apart(dropped)) std::swap(kept, dropped);
  if (is_superseded(dropped) || (is_apart(kept) && dropped.is_atomic == stamp.is_atomic)) return;

  if (!cell.more) cell.more = std::make_unique<std::array<std::vector<Stamp>, 2>>();
  std::vector<Stamp>& stamps = (*cell.more)[dropped.is_atomic];
  if (stamps.size() == stamps.capacity()) {
    // Only each thread's latest matters.
    std::ranges::sort(stamps, std::greater(), [](Stamp old) { return uint64_t{old.thread} << 32 | old.time; });
    const auto repeats = std::ranges::unique(stamps, {}, [](Stamp old) -> int { return old.thread; });
    stamps.erase(repeats.begin(), repeats.end());
    stamps.reserve(2 * stamps.size());
  }
  stamps.push_back(dropped);
}

void ThreadRaces::report(Exec& launch, const ThreadAccess& access, Stamp earlier, Mode earlier_mode, bool is_harmless) {
  const Instruction& other = launch.site.body->code[earlier.instruction];
  Event first = launch.event;
  Event second = launch.event;
  first.site = other.site;
  second.site = access.instruction.site;
  launch.block().findings.report(Code::Race, is_harmless ? Severity::Note : Severity::Error, first, second, [&] {
    const std::string one = simt::thread_name(launch, earlier.thread);
    const std::string another = simt::thread_name(launch, access.thread);
    Finding finding{
        .message = cat(one, " and ", another, " touch element ", access.index, " of ",
                       name_text(launch.module().declarations[access.declaration]), " with no ordering between them"),
        .help = &other == &access.instruction ? "give each thread elements of its own, or use an atomic"
                                              : "put `pl.simt.syncthreads()` between the two, or make both atomic",
        .places = {simt::thread_place(launch, other, cat(earlier_mode), one),
                   simt::thread_place(launch, access.instruction, cat(access.mode), another)}};
    if (is_harmless) finding.notes.emplace_back("both write the same value in this run");
    return finding;
  });
}

}  // namespace tilepipe
