#include "engines/simt/shared_memory.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "engines/simt/thread.h"
#include "layout/runs.h"
#include "machine/block.h"
#include "machine/launch_state.h"

namespace tilepipe::simt {
namespace {

constexpr int kWidestShift = 3;

bool may_conflict(EnumSet<Mode> a, EnumSet<Mode> b) {
  const EnumSet<Mode> both = a | b;
  return !a.empty() && !b.empty() && (both.has(Mode::Write) || (both.has(Mode::Read) && both.has(Mode::Atomic)));
}

size_t number_of(const ThreadRegion& region, int64_t byte) {
  return std::bit_cast<uintptr_t>(region.data) + (byte & -(int64_t{1} << region.shift));
}

}  // namespace

void SharedMemory::start(ThreadBlock& team) {
  team_ = &team;
  const Audience& audience = team.exec().audience();
  follows_ = audience.wants(Topic::Accesses) || audience.wants(Topic::Threads);
  changes_ = used_ = 0;
  by_access_.assign(team.plan().accesses, nullptr);
  if (follows_) survey();
}

std::pair<int32_t, int64_t> SharedMemory::place_of(int memory) const {
  if (memory < kOnChipMemories) return {0, 0};
  const auto [buffer, span] = team_->exec().block().launch->memory.range_of(memory - kOnChipMemories, {});
  return {1 + buffer, span.offset};
}

void SharedMemory::survey() {
  Exec& exec = team_->exec();
  const LaunchState& launch = *exec.block().launch;
  const Thread& frame = team_->frame;
  const std::vector<Routine::Parameter>& parameters = exec.site.body->parameters;
  const std::vector<Plan::Use>& uses = team_->plan().uses;
  regions_.assign(1 + launch.arguments.size(), {.shift = kWidestShift});
  given_.assign(parameters.size(), {});
  const Port port(exec);
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (uses[i].modes.empty()) continue;
    Given& given = given_[i];
    int64_t end = 0;
    if (parameters[i].kind == Kind::Tile) {
      const TileValue& tile = frame.tiles[parameters[i].descriptor];
      if (tile.declaration < 0) continue;
      // A pointer into a tile keeps the tile's shape, and a view may have another.
      const Declaration& whole = exec.module().declarations[tile.declaration];
      given = {0, tile.address, tile.address + whole.end - whole.address};
      end = info_of(Space::Vec).size;
      regions_[0].memory = port.ub_memory();
      regions_[0].data = port.ub(1);
    } else {
      const int argument = frame.tensors[parameters[i].descriptor].start.argument;
      if (argument < 0) continue;
      const auto [region, start] = place_of(argument_memory(argument));
      end = start + launch.arguments[argument].bytes;
      given = {region, start, end};
      regions_[region].memory = argument_memory(region - 1);
      regions_[region].data = launch.arguments[region - 1].data;
      regions_[region].may_change = launch.memory.may_change(argument);
    }
    ThreadRegion& region = regions_[given.region];
    region.shift = std::min(region.shift, std::countr_zero<uint64_t>(uses[i].widths | given.begin));
    region.granules = std::max(region.granules, end);
    region.is_read = region.is_read || uses[i].modes.has(Mode::Read) || uses[i].modes.has(Mode::Atomic);
  }
  // So far it has counted bytes.
  for (ThreadRegion& region : regions_) region.granules >>= region.shift;
  for (size_t i = 0; i < given_.size(); ++i) {
    for (size_t j = 0; given_[i].region >= 0 && j < given_.size(); ++j) {
      const Given &a = given_[i], &b = given_[j];
      if (a.region == b.region && a.begin < b.end && b.begin < a.end && may_conflict(uses[i].modes, uses[j].modes))
        given_[i].may_conflict = true;
    }
  }
}

bool SharedMemory::needs_single_accesses(int memory, Mode mode) const {
  if (!follows_) return false;
  if (mode == Mode::Atomic && team_->plan().has_fence) return true;
  return memory >= kOnChipMemories && team_->exec().op().has(Trait::OrdersCores) &&
         regions_[place_of(memory).first].may_change;
}

ThreadAccesses SharedMemory::describe(const Instruction& instruction, Mode mode, const Elements& elements,
                                      const Slot* values) {
  const auto [region, start] = place_of(elements.memory);
  const int32_t parameter = team_->plan().steps[team_->position_of(instruction)].parameter;
  return {.instruction = instruction,
          .mode = mode,
          .threads = elements.threads,
          .elements = elements.indices,
          .region = regions_[region],
          .origin = start + elements.origin,
          .width = elements.width,
          .declaration = elements.declaration,
          .memory = elements.memory,
          .memory_start = start,
          .may_conflict = regions_[region].may_change && (parameter < 0 || given_[parameter].may_conflict),
          .values = values};
}

std::byte* SharedMemory::admit(const Instruction& instruction, Mode mode, const Elements& elements,
                               const Slot* values) {
  Exec& exec = team_->exec();
  std::byte* data = elements.memory < kOnChipMemories
                        ? Port(exec).ub(elements.origin + (elements.indices.highest + 1) * elements.width)
                        : exec.core.grid->arguments[elements.memory - kOnChipMemories].data;
  if (!follows_) return data + elements.origin;
  const ThreadAccesses accesses = describe(instruction, mode, elements, values);
  const int watchers = team_->frame.watchers;
  exec.audience().tell<&Observer::threads_approach>(Topic::Threads, team_->frame, accesses);
  if (team_->frame.watchers > watchers) return nullptr;
  record(accesses);
  return data + elements.origin;
}

std::byte* SharedMemory::admit_one(const Instruction& instruction, Mode mode, const Elements& element, Slot value,
                                   bool replaces) {
  Exec& exec = team_->exec();
  Thread& frame = team_->frame;
  std::byte* data = admit(instruction, mode, element, &value);
  if (data == nullptr) {
    exec.audience().tell<&Observer::instruction_begins>(Topic::Instructions, frame, instruction);
    data = admit(instruction, mode, element, &value);
  }
  if (!follows_ || (frame.watchers == 0 && !needs_single_accesses(element.memory, mode))) return data;
  const auto [number, start] = place_of(element.memory);
  const ThreadRegion& region = regions_[number];
  const int size = 1 << region.shift;
  for (int offset = 0; offset < element.width; offset += size) {
    const int64_t byte = element.origin + element.indices.first * element.width + offset;
    const uint64_t part = value >> 8 * offset & ~uint64_t{0} >> (64 - 8 * size);
    const bool keeps_value = mode == Mode::Write && std::memcmp(region.data + start + byte, &part, size) == 0;
    exec.audience().tell<&Observer::thread_accessed>(
        Topic::Threads, exec,
        ThreadAccess{
            instruction, frame, frame.id, mode, replaces, element.declaration, element.memory, Span::range(byte, size),
            region.may_change ? number_of(region, start + byte) : ThreadAccess::kUnchanging, part, keeps_value});
  }
  return data;
}

void SharedMemory::exclusively(const Elements& elements, const std::function<void()>& update) const {
  if (elements.memory < kOnChipMemories) return update();
  const Indices& indices = elements.indices;
  Port(team_->exec())
      .exclusively(elements.declaration,
                   Span::range(elements.origin + indices.lowest * elements.width,
                               (indices.highest - indices.lowest + 1) * elements.width),
                   update);
}

void SharedMemory::tell_of_atomic(const Instruction& instruction, const Elements& element, bool has_changed) const {
  if (!follows_) return;
  const auto [number, start] = place_of(element.memory);
  const ThreadRegion& region = regions_[number];
  const int64_t byte = start + element.origin + element.indices.first * element.width;
  team_->exec().audience().tell<&Observer::thread_used_atomic>(
      Topic::Threads, team_->exec(),
      ThreadAtomic{team_->frame.id, number_of(region, byte), number > 0 ? region.data + byte : nullptr,
                   instruction.site->has_result(), has_changed});
}

void SharedMemory::record(const ThreadAccesses& accesses) {
  Exec& exec = team_->exec();
  Footprint& footprint = footprint_of(accesses);
  const Span hull = accesses.hull();
  footprint.begin = std::min(footprint.begin, hull.offset);
  footprint.end = std::max(footprint.end, hull.end());
  if (accesses.region.may_change || exec.audience().wants(Topic::Inputs)) {
    // A small table that is hit again and again, as by a histogram, soon has nothing to add.
    bool is_known = accesses.elements.list != nullptr && hull.length < int64_t{accesses.threads.count} * accesses.width;
    if (is_known) {
      for_each_word(hull, accesses.region.shift,
                    [&](GranuleWord word) { is_known = is_known && footprint.granules.holds({&word, 1}); });
    }
    if (!is_known) footprint.granules.add(accesses.granules().words);
  }
  if (accesses.region.may_change) exec.audience().tell<&Observer::threads_accessed>(Topic::Threads, exec, accesses);
}

SharedMemory::Footprint& SharedMemory::footprint_of(const ThreadAccesses& accesses) {
  const Instruction& instruction = accesses.instruction;
  Footprint** link = &by_access_[team_->plan().steps[team_->position_of(instruction)].access];
  while (*link != nullptr && (*link)->declaration != accesses.declaration) link = &(*link)->sibling;
  if (*link != nullptr) return **link;
  if (used_ == footprints_.size()) footprints_.emplace_back();
  Footprint& footprint = footprints_[used_++];
  footprint = {.event = team_->event_of(accesses.threads.first, instruction),
               .mode = accesses.mode,
               .memory = accesses.memory,
               .declaration = accesses.declaration,
               .granules = std::move(footprint.granules),
               .begin = INT64_MAX};
  const bool is_wanted = accesses.region.may_change || team_->exec().audience().wants(Topic::Inputs);
  footprint.granules.reset(is_wanted ? accesses.region.granules : 0);
  return *(*link = &footprint);
}

Scatter SharedMemory::bytes_of(const Footprint& footprint) const {
  const auto [region, start] = place_of(footprint.memory);
  return {footprint.granules.words(), regions_[region].shift, -start};
}

void SharedMemory::for_each_write(const std::function<void(int, const Scatter&)>& visit) const {
  for (size_t i = 0; i < used_; ++i) {
    if (footprints_[i].mode != Mode::Read) visit(footprints_[i].memory, bytes_of(footprints_[i]));
  }
}

void SharedMemory::finish() {
  Exec& exec = team_->exec();
  const Port port(exec);
  for (const Mode mode : {Mode::Read, Mode::Write, Mode::Atomic}) {
    for (Footprint* footprint : by_access_) {
      for (; footprint != nullptr && footprint->mode == mode; footprint = footprint->sibling) {
        const Span hull =
            Span::range(footprint->begin - place_of(footprint->memory).second, footprint->end - footprint->begin);
        const MemoryAccess access{.event = footprint->event,
                                  .matrix = matrix_of(hull, footprint->memory, footprint->declaration),
                                  .mode = mode,
                                  .spans = {&hull, 1}};
        footprint->granules.empty() ? port.tell(access) : port.tell(access, bytes_of(*footprint));
      }
    }
  }
}

}  // namespace tilepipe::simt
