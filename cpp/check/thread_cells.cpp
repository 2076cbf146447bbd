#include "check/thread_cells.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "engines/simt/thread.h"
#include "machine/block.h"

namespace tilepipe {
namespace {

// Threads whose numbers differ above this bit are in different groups: only a barrier can order them.
int group_shift_of(const Exec& launch) { return std::countr_zero(launch.bits(simt::kLaunchGroupSize)); }

}  // namespace

void ThreadCells::clear() {
  if (pages_.empty()) return;
  for (const Page& page : pages_) directory_[page.number] = nullptr;
  pages_.clear();
}

template <class Visit>
void ThreadCells::for_each_cell(Exec& launch, Tick time, const ThreadAccesses& accesses, Visit visit) {
  const int shift = accesses.region.shift, parts = accesses.width >> shift;
  directory_.resize(std::max<size_t>(directory_.size(), (accesses.hull().end() >> shift) / kPageCells + 1));
  Stamp stamp{static_cast<uint64_t>(time), 0, accesses.mode == Mode::Atomic,
              static_cast<uint64_t>(&accesses.instruction - launch.site.body->code.data())};
  for (int position = 0; position < accesses.threads.count; ++position) {
    stamp.thread = accesses.threads[position];
    for (int part = 0; part < parts; ++part) {
      const uint64_t granule = (accesses.byte_at(position) >> shift) + part;
      Page*& page = directory_[granule / kPageCells];
      if (page == nullptr) [[unlikely]] {
        page = &pages_.emplace_back();
        page->number = static_cast<int64_t>(granule / kPageCells);
      }
      visit(page->cells[granule % kPageCells], stamp, position, part);
    }
  }
}

template <class Superseded>
void ThreadCells::keep(Cell& cell, Stamp stamp, const ThreadAccesses& accesses, int group_shift,
                       Superseded is_superseded) {
  if (accesses.mode == Mode::Write) {
    cell.write = stamp;
    cell.shared = {};
    cell.more.reset();
    return;
  }
  if (accesses.mode == Mode::Atomic && accesses.instruction.site->has_result()) {
    // Its result shows that the earlier atomics are over, so it stands for them all.
    for (Stamp& earlier : cell.shared) earlier = earlier.is_atomic != 0 ? Stamp{} : earlier;
    if (cell.more) (*cell.more)[1].clear();
  }
  // No thread can be ordered after accesses from two groups, so those stand for any other of their kind.
  auto is_apart = [&](Stamp old) {
    return old.is_atomic == stamp.is_atomic && (old.thread ^ stamp.thread) >> group_shift != 0;
  };
  Stamp dropped = std::exchange(cell.shared[0], stamp);
  Stamp& kept = cell.shared[1];
  if (is_superseded(dropped)) return;
  if (is_superseded(kept) || is_apart(dropped)) std::swap(kept, dropped);
  if (!is_superseded(dropped) && !(is_apart(kept) && dropped.is_atomic == stamp.is_atomic)) keep_more(cell, dropped);
}

void ThreadCells::keep_more(Cell& cell, Stamp stamp) {
  if (!cell.more) cell.more = std::make_unique<std::array<std::vector<Stamp>, 2>>();
  std::vector<Stamp>& stamps = (*cell.more)[stamp.is_atomic];
  if (stamps.size() == stamps.capacity()) {
    // Only each thread's latest matters.
    std::ranges::sort(stamps, std::greater(), [](Stamp old) { return uint64_t{old.thread} << 32 | old.time; });
    stamps.erase(std::unique(stamps.begin(), stamps.end(), [](Stamp a, Stamp b) { return a.thread == b.thread; }),
                 stamps.end());
    stamps.reserve(2 * stamps.size());
  }
  stamps.push_back(stamp);
}

void ThreadCells::recall(Exec& launch, const ThreadOrder& order, Tick time, const ThreadAccesses& accesses) {
  for_each_cell(launch, time, accesses, [&, group_shift = group_shift_of(launch)](Cell& cell, Stamp stamp, int, int) {
    // What the thread has learnt since then does not count.
    keep(cell, stamp, accesses, group_shift, [&](Stamp old) {
      return order.precedes_all(old.time) || (old.is_atomic == stamp.is_atomic && old.thread == stamp.thread);
    });
  });
}

void ThreadCells::check(Exec& launch, const ThreadOrder& order, const ThreadAccesses& accesses) {
  const Mode mode = accesses.mode;
  const int group_shift = group_shift_of(launch);
  auto mode_of = [](Stamp stamp) { return stamp.is_atomic != 0 ? Mode::Atomic : Mode::Read; };
  for_each_cell(launch, order.now(), accesses, [&](Cell& cell, Stamp stamp, int position, int part) {
    auto is_ordered = [&](Stamp old) { return order.precedes(old.thread, old.time, stamp.thread); };
    if (!is_ordered(cell.write)) [[unlikely]]
      report(launch, accesses, position, cell.write, Mode::Write, keeps_value(cell, stamp, accesses, position, part));
    auto compare = [&](Stamp earlier) {
      if (!conflict(mode_of(earlier), mode) || is_ordered(earlier)) return;
      // A thread that reads back its own write gets the same, whenever an equal write lands.
      const bool reads_own = cell.write.time != 0 && cell.write.thread == earlier.thread && earlier.is_atomic == 0;
      report(launch, accesses, position, earlier, mode_of(earlier),
             reads_own && keeps_value(cell, stamp, accesses, position, part));
    };
    compare(cell.shared[0]);
    compare(cell.shared[1]);
    for (size_t kind = 0; cell.more && kind < cell.more->size(); ++kind) {
      std::vector<Stamp>& stamps = (*cell.more)[kind];
      if (stamps.empty() || !conflict(mode_of(stamps[0]), mode)) continue;
      std::erase_if(stamps, [&](Stamp old) { return order.precedes_all(old.time); });
      std::ranges::for_each(stamps, compare);
    }
    keep(cell, stamp, accesses, group_shift, [&](Stamp old) {
      return order.precedes_all(old.time) || (old.is_atomic == stamp.is_atomic && is_ordered(old));
    });
  });
}

// The crowd's writes have not been made yet, so the granule's value may be that of an earlier thread among them.
bool ThreadCells::keeps_value(const Cell& cell, Stamp stamp, const ThreadAccesses& accesses, int position, int part) {
  if (accesses.mode != Mode::Write) return false;
  const int64_t size = int64_t{1} << accesses.region.shift;
  auto value_at = [&](int each) { return reinterpret_cast<const std::byte*>(accesses.values + each) + part * size; };
  const std::byte* latest = accesses.region.data + accesses.byte_at(position) + part * size;
  const std::optional<int> writer = accesses.threads.position_of(cell.write.thread);
  if (cell.write.instruction == stamp.instruction && writer && *writer < position &&
      accesses.elements[*writer] == accesses.elements[position])
    latest = value_at(*writer);
  return std::memcmp(latest, value_at(position), size) == 0;
}

void ThreadCells::report(Exec& launch, const ThreadAccesses& accesses, int position, Stamp earlier, Mode earlier_mode,
                         bool is_harmless) {
  const Instruction& other = launch.site.body->code[earlier.instruction];
  Event first = launch.event;
  Event second = launch.event;
  first.site = other.site;
  second.site = accesses.instruction.site;
  launch.block().findings.report(Code::Race, is_harmless ? Severity::Note : Severity::Error, first, second, [&] {
    const std::string one = simt::thread_name(launch, earlier.thread);
    const std::string another = simt::thread_name(launch, accesses.threads[position]);
    Finding finding{
        .message = cat(one, " and ", another, " touch element ", accesses.elements[position], " of ",
                       name_text(launch.module().declarations[accesses.declaration]), " with no ordering between them"),
        .help = &other == &accesses.instruction ? "give each thread elements of its own, or use an atomic"
                                                : "put `pl.simt.syncthreads()` between the two, or make both atomic",
        .places = {simt::thread_place(launch, other, cat(earlier_mode), one),
                   simt::thread_place(launch, accesses.instruction, cat(accesses.mode), another)}};
    finding.is_between_threads = true;
    if (is_harmless) finding.notes.emplace_back("both write the same value in this run");
    return finding;
  });
}

}  // namespace tilepipe
