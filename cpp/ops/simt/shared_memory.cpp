#include "ops/simt/shared_memory.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "layout/runs.h"
#include "machine/block.h"
#include "machine/handlers.h"
#include "machine/launch_state.h"
#include "ops/simt/thread.h"

namespace tilepipe::simt {
namespace {

uint64_t peek(const std::byte* data, int width) {
  uint64_t bits = 0;
  // The usual width as a constant, which saves a call.
  if (width == 4) {
    std::memcpy(&bits, data, 4);
  } else {
    std::memcpy(&bits, data, width);
  }
  return bits;
}

void poke(std::byte* data, int width, uint64_t bits) {
  if (width == 4) {
    std::memcpy(data, &bits, 4);
  } else {
    std::memcpy(data, &bits, width);
  }
}

uint64_t low_bytes(uint64_t bits, int width) { return bits & ~uint64_t{0} >> (64 - 8 * width); }

std::string role_of(Mode mode) { return std::array{"read", "write", "atomic"}[static_cast<int>(mode)]; }

// An element must be whole granules, also in a host array that is not aligned.
int granule_shift(const Exec& exec) {
  auto bits = static_cast<uintptr_t>(exec.integer(kLaunchGranule));
  for (const Argument& argument : exec.block().launch->arguments) bits |= std::bit_cast<uintptr_t>(argument.data);
  return std::countr_zero(bits);
}

}  // namespace

SharedMemory::SharedMemory(ThreadBlock& team)
    : team_(team),
      checks_(team.exec.block().checks()),
      follows_(checks_ || team.exec.core.recorder != nullptr),
      shift_(granule_shift(team.exec)),
      circle_shift_(std::countr_zero(team.exec.bits(kLaunchCircle))) {}

SharedMemory::~SharedMemory() = default;

uint64_t SharedMemory::load(Thread& thread, const Instruction& instruction, const Element& element) {
  if (!follows_) return peek(element.data, element.width);
  uint64_t bits = 0;
  for (int offset = 0; offset < element.width; offset += 1 << shift_)
    bits |= visit({thread, instruction, element, Mode::Read}, offset, 0) << 8 * offset;
  return bits;
}

void SharedMemory::store(Thread& thread, const Instruction& instruction, const Element& element, uint64_t bits) {
  if (!follows_) {
    changes_ += peek(element.data, element.width) != low_bytes(bits, element.width) ? 1 : 0;
    poke(element.data, element.width, bits);
    return;
  }
  for (int offset = 0; offset < element.width; offset += 1 << shift_)
    visit({thread, instruction, element, Mode::Write}, offset, low_bytes(bits >> 8 * offset, 1 << shift_));
}

uint64_t SharedMemory::update(Thread& thread, const Instruction& instruction, const Element& element, Update update) {
  if (checks_) team_.order.atomic(thread.id, element.data);
  for (int offset = 0; follows_ && offset < element.width; offset += 1 << shift_)
    visit({thread, instruction, element, Mode::Atomic}, offset, 0);

  LaunchState& launch = *team_.exec.block().launch;
  const bool is_contended = element.memory >= kOnChipMemories && launch.threads > 1;
  thread_local std::vector<GlobalMemory::Range> range(1);
  if (is_contended) {
    const int64_t offset = element.data - element.base + launch.memory.offsets_in_buffer()[element.declaration];
    range[0] = {launch.memory.buffer_of(element.declaration), Span::range(offset, element.width)};
    launch.memory.hold(range);
  }
  const uint64_t old = peek(element.data, element.width);
  const uint64_t bits = low_bytes(update(old, thread, instruction), element.width);
  poke(element.data, element.width, bits);
  if (checks_ && element.memory >= kOnChipMemories) pass_order(element, bits != old);
  if (is_contended) launch.memory.release(range);
  changes_ += bits != old ? 1 : 0;
  return old;
}

// The checker of cores sees a launch as one operation, so all of it counts as before the fence and after the atomic.
void SharedMemory::pass_order(const Element& element, bool has_changed) {
  const Event& event = team_.exec.event;
  LaunchState& launch = *team_.exec.block().launch;
  Clock& known = team_.exec.core.known(Pipe::V);
  launch.atomics.observe(element.data, event.block, event.lane(), launch.options.block_dim, known);
  if (!has_fenced_ || !has_changed || !signals_.insert(element.data).second) return;
  Clock finished = known;
  finished.own[event.lane()] = event.tick;
  launch.atomics.publish(element.data, event.block, event.lane(), finished);
}

void SharedMemory::fence() {
  has_fenced_ = true;
  publish();
}

SharedMemory::Page& SharedMemory::page_of(std::byte* data) {
  // By host address, so that tiles and arguments that overlap share their cells.
  const uintptr_t start = std::bit_cast<uintptr_t>(data) & -(uintptr_t{kPageGranules} << shift_);
  Page*& page = recent_[start * 0x9E3779B97F4A7C15 >> 58];
  if (page == nullptr || std::bit_cast<uintptr_t>(page->start) != start) {
    page = &pages_[start];
    page->start = std::bit_cast<std::byte*>(start);
  }
  return *page;
}

uint64_t SharedMemory::visit(const Visit& access, int offset, uint64_t new_value) {
  std::byte* data = access.element.data + offset;
  Page& page = page_of(data);
  const size_t granule = granule_in(page, data);
  const bool is_held = page.held[granule];
  if (!is_held || access.mode != Mode::Read) note_footprint(access, page, granule);
  if (!access.element.may_change) return peek(data, 1 << shift_);

  page.cells.resize(kPageGranules);
  Cell& cell = page.cells[granule];
  const uint64_t value = is_held ? cell.held_value : peek(data, 1 << shift_);
  if (checks_) check(access, cell, access.mode == Mode::Write && value == new_value);
  if (access.mode == Mode::Atomic) write_back(page, granule);
  if (access.mode == Mode::Write) {
    changes_ += value != new_value ? 1 : 0;
    cell.held_value = new_value;
    page.held[granule] = true;
    if (!std::exchange(page.is_listed, true)) holding_.push_back(&page);
  }
  return value;
}

void SharedMemory::note_footprint(const Visit& access, Page& page, size_t granule) {
  const int32_t declaration = access.element.declaration;
  for (Part& part : page.parts) {
    if (part.instruction != &access.instruction || part.declaration != declaration) continue;
    part.granules[granule] = true;
    return;
  }
  Event event = event_at(access.thread, *access.instruction.site);
  event.pipe = Pipe::V;
  const auto entry =
      footprints_.try_emplace({&access.instruction, declaration}, Footprint{event, access.element, access.mode});
  page.parts.push_back({&access.instruction, declaration, &entry.first->second});
  page.parts.back().granules[granule] = true;
}

void SharedMemory::check(const Visit& access, Cell& cell, bool keeps_value) {
  const int id = access.thread.id;
  auto is_ordered = [&](Stamp stamp) { return team_.order.precedes(stamp.thread, stamp.time, id); };
  auto mode_of = [](Stamp stamp) { return stamp.is_atomic != 0 ? Mode::Atomic : Mode::Read; };
  if (!is_ordered(cell.write)) report_race(access, cell.write, Mode::Write, keeps_value);
  auto compare = [&](Stamp earlier) {
    if (is_ordered(earlier) || !conflict(mode_of(earlier), access.mode)) return;
    // A thread that reads back its own write gets the same, whenever an equal write lands.
    const bool reads_own = cell.write.time != 0 && cell.write.thread == earlier.thread && earlier.is_atomic == 0;
    report_race(access, earlier, mode_of(earlier), keeps_value && reads_own);
  };
  std::ranges::for_each(cell.shared, compare);
  for (size_t kind = 0; cell.more && kind < cell.more->size(); ++kind) {
    std::vector<Stamp>& stamps = (*cell.more)[kind];
    if (stamps.empty() || !conflict(mode_of(stamps[0]), access.mode)) continue;
    std::erase_if(stamps, [&](Stamp old) { return team_.order.precedes_all(old.time); });
    std::ranges::for_each(stamps, compare);
  }

  const Stamp stamp{team_.order.now(), static_cast<uint64_t>(id), access.mode == Mode::Atomic,
                    static_cast<uint64_t>(&access.instruction - team_.exec.site.body->code.data())};
  if (access.mode == Mode::Write) {
    cell.write = stamp;
    cell.shared = {};
    cell.more.reset();
  } else {
    add_shared(cell, stamp);
  }
}

void SharedMemory::add_shared(Cell& cell, Stamp stamp) const {
  auto is_superseded = [&](Stamp old) {
    return team_.order.precedes_all(old.time) ||
           (old.is_atomic == stamp.is_atomic && team_.order.precedes(old.thread, old.time, stamp.thread));
  };
  // No thread can be ordered after accesses from two circles, so those stand for any other of their kind.
  auto is_apart = [&](Stamp old) {
    return old.is_atomic == stamp.is_atomic && (old.thread ^ stamp.thread) >> circle_shift_ != 0;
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

void SharedMemory::report_race(const Visit& access, Stamp earlier, Mode earlier_mode, bool is_harmless) const {
  Exec& exec = team_.exec;
  const Instruction& other = exec.site.body->code[earlier.instruction];
  Event first = exec.event;
  Event second = exec.event;
  first.site = other.site;
  second.site = access.instruction.site;
  exec.block().findings.report(Code::Race, is_harmless ? Severity::Note : Severity::Error, first, second, [&] {
    const std::string one = team_.name(earlier.thread);
    const std::string another = team_.name(access.thread.id);
    Finding finding{.message = cat(one, " and ", another, " touch element ", access.element.index, " of ",
                                   name_text(exec.module().declarations[access.element.declaration]),
                                   " with no ordering between them"),
                    .help = &other == &access.instruction
                                ? "give each thread elements of its own, or use an atomic"
                                : "put `pl.simt.syncthreads()` between the two, or make both atomic",
                    .places = {team_.place(other, role_of(earlier_mode), one),
                               team_.place(access.instruction, role_of(access.mode), another)}};
    if (is_harmless) finding.notes.emplace_back("both write the same value in this run");
    return finding;
  });
}

void SharedMemory::write_back(Page& page, size_t granule) const {
  if (!page.held[granule]) return;
  poke(page.start + (granule << shift_), 1 << shift_, page.cells[granule].held_value);
  page.held[granule] = false;
}

void SharedMemory::publish() {
  for (Page* page : holding_) {
    for (size_t granule = 0; granule < kPageGranules; ++granule) write_back(*page, granule);
    page->is_listed = false;
  }
  holding_.clear();
}

void SharedMemory::Footprint::add(int64_t offset, int64_t length) {
  if (offset != run_end) {
    if (run_end > run_begin) append_run(spans, run_begin, run_end - run_begin);
    run_begin = offset;
  }
  run_end = offset + length;
}

void SharedMemory::finish() {
  std::vector<Page*> pages;
  pages.reserve(pages_.size());
  for (auto& entry : pages_) pages.push_back(&entry.second);
  std::ranges::sort(pages, {}, &Page::start);
  for (const Page* page : pages) {
    for (const Part& part : page->parts) {
      const int64_t offset = page->start - part.footprint->sample.base;
      if (part.granules.all()) {
        part.footprint->add(offset, kPageGranules << shift_);
        continue;
      }
      for (int64_t granule = 0; granule < kPageGranules; ++granule) {
        if (part.granules[granule]) part.footprint->add(offset + (granule << shift_), 1 << shift_);
      }
    }
  }
  for (const Mode mode : {Mode::Read, Mode::Write, Mode::Atomic}) {
    for (auto& entry : footprints_) {
      if (entry.second.mode == mode) report_footprint(entry.second);
    }
    team_.exec.finish_accesses();
  }
}

void SharedMemory::report_footprint(Footprint& footprint) {
  footprint.add(-1, 0);
  const Element& sample = footprint.sample;
  const Matrix bytes{.memory = sample.memory, .declaration = sample.declaration};
  for (const Span& span : footprint.spans) {
    const Matrix part = part_of(bytes, span);
    // The writes have been reported, so what is still undefined was not set by any thread either.
    if (sample.must_be_defined && team_.exec.undefined_in(part) != Undefined::No) {
      team_.exec.block().report(
          Code::UndefinedData, Severity::Warning, footprint.event,
          cat("an atomic updates an element of ", name_text(team_.exec.module().declarations[sample.declaration]),
              " that holds undefined data"),
          "write the tile first, as with pl.expands");
    }
    team_.exec.access_for(footprint.event, part, footprint.mode);
    for (int64_t run = 0; footprint.mode == Mode::Write && run < span.count; ++run) {
      std::byte* first = sample.base + span.offset + run * span.stride;
      for (std::byte* data = first; data < first + span.length; data += 1 << shift_) {
        Page& page = page_of(data);
        write_back(page, granule_in(page, data));
      }
    }
  }
}

}  // namespace tilepipe::simt
