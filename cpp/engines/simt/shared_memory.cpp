#include "engines/simt/shared_memory.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "engines/simt/thread.h"
#include "layout/runs.h"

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

// An element must be whole granules, also in a host array that is not aligned.
int granule_shift(const Exec& exec) {
  auto bits = static_cast<uintptr_t>(exec.integer(kLaunchGranule));
  for (const Argument& argument : exec.core.grid->arguments) bits |= std::bit_cast<uintptr_t>(argument.data);
  return std::countr_zero(bits);
}

}  // namespace

SharedMemory::SharedMemory(ThreadBlock& team)
    : team_(team),
      port_(team.exec),
      audience_(team.exec.audience()),
      follows_(audience_.wants(Topic::Accesses) || audience_.wants(Topic::Threads)),
      shift_(granule_shift(team.exec)) {}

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
  for (int offset = 0; follows_ && offset < element.width; offset += 1 << shift_)
    visit({thread, instruction, element, Mode::Atomic}, offset, 0);

  const bool is_global = element.memory >= kOnChipMemories;
  uint64_t old = 0;
  auto exchange = [&] {
    old = peek(element.data, element.width);
    const uint64_t bits = low_bytes(update(old, thread, instruction), element.width);
    poke(element.data, element.width, bits);
    changes_ += bits != old ? 1 : 0;
    if (!follows_) return;
    Page& page = page_of(element.data);
    audience_.tell<&Observer::thread_used_atomic>(
        Topic::Threads, team_.exec,
        ThreadAtomic{thread.id, page.first_granule + granule_in(page, element.data), is_global ? element.data : nullptr,
                     instruction.site->has_result(), bits != old});
  };
  is_global ? port_.exclusively(element.declaration, Span::range(element.data - element.base, element.width),
                                std::ref(exchange))
            : exchange();
  return old;
}

SharedMemory::Page& SharedMemory::page_of(std::byte* data) {
  // By host address, so that tiles and arguments that overlap share their granules.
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
  if (!access.element.may_change) {
    if (access.thread.watchers > 0) tell(access, offset, ThreadAccess::kUnchanging, 0, 0);
    return peek(data, 1 << shift_);
  }

  if (page.held_values.empty()) page.first_granule = std::exchange(granules_, granules_ + kPageGranules);
  page.held_values.resize(kPageGranules);
  // An atomic reads its element later, under the lock.
  const uint64_t value = is_held || access.mode == Mode::Atomic ? page.held_values[granule] : peek(data, 1 << shift_);
  tell(access, offset, page.first_granule + granule, value, new_value);
  if (access.mode == Mode::Atomic) write_back(page, granule);
  if (access.mode == Mode::Write) {
    changes_ += value != new_value ? 1 : 0;
    page.held_values[granule] = new_value;
    page.held[granule] = true;
    if (!std::exchange(page.is_listed, true)) holding_.push_back(&page);
  }
  return value;
}

void SharedMemory::tell(const Visit& access, int offset, size_t granule, uint64_t old_value, uint64_t new_value) const {
  const Element& element = access.element;
  audience_.tell<&Observer::thread_accessed>(
      Topic::Threads, team_.exec,
      ThreadAccess{access.instruction, access.thread, access.thread.id, access.mode, element.replaces,
                   element.declaration, element.index, element.memory,
                   Span::range(element.data + offset - element.base, 1 << shift_), granule, new_value,
                   access.mode == Mode::Write && old_value == new_value});
}

void SharedMemory::note_footprint(const Visit& access, Page& page, size_t granule) {
  const int32_t declaration = access.element.declaration;
  for (Part& part : page.parts) {
    if (part.instruction != &access.instruction || part.declaration != declaration) continue;
    part.granules[granule] = true;
    return;
  }
  const Event event = event_at(access.thread, *access.instruction.site);
  const auto entry =
      footprints_.try_emplace({&access.instruction, declaration}, Footprint{event, access.element, access.mode});
  page.parts.push_back({&access.instruction, declaration, &entry.first->second});
  page.parts.back().granules[granule] = true;
}

void SharedMemory::write_back(Page& page, size_t granule) const {
  if (!page.held[granule]) return;
  poke(page.start + (granule << shift_), 1 << shift_, page.held_values[granule]);
  page.held[granule] = false;
}

bool SharedMemory::publish() {
  if (holding_.empty()) return false;
  for (Page* page : holding_) {
    for (size_t granule = 0; granule < kPageGranules; ++granule) write_back(*page, granule);
    page->is_listed = false;
  }
  holding_.clear();
  ++changes_;
  return true;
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
  }
}

void SharedMemory::report_footprint(Footprint& footprint) {
  footprint.add(-1, 0);
  const Element& sample = footprint.sample;

  for (const Span& span : footprint.spans) {
    port_.tell({.event = footprint.event,
                .matrix = matrix_of(span, sample.memory, sample.declaration),
                .mode = footprint.mode,
                .spans = {&span, 1},
                .replaces = sample.replaces});
    for (int64_t run = 0; footprint.mode == Mode::Write && run < span.count; ++run) {
      std::byte* first = sample.base + span.offset + run * span.stride;
      for (std::byte* data = first; data < first + span.length; data += 1 << shift_) {
        Page& page = page_of(data);
        write_back(page, granule_in(page, data));
      }
    }
    team_.exec.finish_accesses();
  }
}

}  // namespace tilepipe::simt
