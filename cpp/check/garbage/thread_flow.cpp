#include "check/garbage/thread_flow.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "engines/simt/thread.h"
#include "support/zeros.h"

namespace tilepipe {
namespace {

// The arguments of a thread's access.
enum : uint8_t { kContainer, kIndex, kFirstValue };

}  // namespace

void ThreadFlow::threads_synchronised(Exec& launch, const ThreadSync& sync) {
  if (sync.action == ThreadSync::Action::Meet && launch_ != nullptr) pass_between_lanes(*sync.warp);
  if (sync.action == ThreadSync::Action::End) launch_ = nullptr;
  if (sync.action != ThreadSync::Action::Start) return;
  captured_ = captured_marks(marks_, launch);
  marks_.follows_body = !all_zero(captured_.data(), std::ssize(captured_));
  launch_ = marks_.follows_body ? &launch : nullptr;
  threads_.clear();
  targets_.clear();
  for (auto& entry : sound_) entry.second.clear();
}

// True only if all of the tile or tensor was sound when the threads first touched it.
bool ThreadFlow::is_sound(Exec& launch, const ThreadAccesses& accesses) {
  if (!marks_.may_hold_garbage(accesses.memory)) return true;
  if (accesses.memory >= kOnChipMemories) return false;
  const Declaration& tile = launch.module().declarations[accesses.declaration];
  const Span bytes = Span::range(tile.address, tile.end - tile.address), hull = accesses.hull();
  if (hull.offset < bytes.offset || hull.end() > bytes.end()) return false;
  const auto known = std::ranges::find(targets_, accesses.declaration, &Target::declaration);
  if (known != targets_.end()) return known->is_sound;
  return targets_.emplace_back(Target{accesses.declaration, marks_.is_defined(accesses.memory, {&bytes, 1})}).is_sound;
}

bool ThreadFlow::loads_garbage(Exec& launch, const ThreadAccesses& accesses) {
  const ThreadRegion& region = accesses.region;
  if (!region.is_read || is_sound(launch, accesses)) return false;
  if (accesses.mode != Mode::Write && marks_.has_deposits(accesses.memory)) return true;
  GranuleSet& sound = sound_[region.memory];
  if (sound.empty()) sound.reset(region.granules);
  const GranuleWords words = accesses.granules().words;
  if (accesses.mode != Mode::Write) {
    if (sound.holds(words)) return false;
    Span hull = accesses.hull();
    hull.offset -= accesses.memory_start;
    // Looking at the hull is quicker, unless that is far larger than what is read.
    constexpr int64_t kBytesPerLook = 1024;
    if (hull.length > kBytesPerLook * accesses.threads.count || !marks_.is_defined(accesses.memory, {&hull, 1})) {
      for (const auto [index, bits] : words) {
        const uint64_t unknown = bits & ~sound.word(index);
        if (unknown != 0 &&
            !marks_.is_defined(accesses.memory,
                               Scatter{{{index, unknown}}, region.shift, -accesses.memory_start}.spans()))
          return true;
      }
    }
  }
  sound.add(words);
  return false;
}

void ThreadFlow::threads_approach(Frame& frame, const ThreadAccesses& accesses) {
  if (launch_ != nullptr || !loads_garbage(*frame.owner, accesses)) return;
  // So far the threads have stored only sound data.
  simt::Thread::of(frame).team->memory.for_each_write(
      [&](int memory, const Scatter& bytes) { marks_.define(memory, bytes); });
  launch_ = frame.owner;
  marks_.follows_body = true;
  ++frame.watchers;
}

void ThreadFlow::frame_started(Frame& frame) {
  if (launch_ != nullptr) ++frame.watchers;
}

std::vector<Mark>& ThreadFlow::slots_of(int thread) {
  if (thread >= std::ssize(threads_)) threads_.resize(thread + 1, captured_);
  return threads_[thread];
}

void ThreadFlow::instruction_begins(Frame& frame, const Instruction& instruction) {
  if (launch_ == nullptr || instruction.site == nullptr) return;
  std::vector<Mark>& slots = slots_of(simt::Thread::of(frame).id);
  const Site& site = *instruction.site;
  // The lanes of a warp get their results when they have met.
  if (site.op->has(Trait::WarpCollective)) return;
  if (!simt::is_access(*site.op)) return follow_scalars(marks_, frame, instruction, slots);
  if (const Mark mark = mark_of_param(site, kIndex, slots))
    marks_.report_use(event_at(frame, site), mark, "an address");
  stored_ = 0;
  for (size_t param = kFirstValue; param < site.op->args.size(); ++param)
    stored_ = std::max(stored_, mark_of_param(site, param, slots));
  for (const int32_t result : site.results) slots[result] = 0;
}

void ThreadFlow::thread_accessed(Exec& /*launch*/, const ThreadAccess& access) {
  if (launch_ == nullptr) return;
  const Site& site = *access.instruction.site;
  const Event event = event_at(access.frame, site);
  const Matrix bytes{.address = access.bytes.offset,
                     .rows = 1,
                     .cols = 1,
                     .dtype = std::array{DType::UInt8, DType::UInt16, DType::UInt32, DType::UInt64}.at(
                         std::countr_zero<uint64_t>(access.bytes.length)),
                     .memory = access.memory,
                     .declaration = access.declaration};
  Mark mark = stored_;
  if (access.mode != Mode::Write) {
    const std::optional<Marks> held = marks_.load(bytes, event, {&access.bytes, 1});
    const Mark old = held ? held->highest() : 0;
    for (const int32_t result : site.results)
      slots_of(access.thread)[result] = std::max(slots_of(access.thread)[result], old);
    if (access.mode == Mode::Read) return;
    if (!access.replaces) mark = computed(std::max(mark, old));
  }
  marks_.define(access.memory, {&access.bytes, 1});
  if (mark != 0) marks_.store(bytes, Marks(1, 1, access.bytes.length, mark), event);
}

void ThreadFlow::pass_between_lanes(const simt::Warp& warp) {
  const Site& site = *warp.instruction.site;
  if (site.results.empty()) return;
  auto for_each_lane = [&](auto visit) {
    simt::for_each_bit(warp.lanes, [&](int lane) { visit(lane, slots_of(warp.first + lane)); });
  };
  Mark highest = 0;
  for_each_lane([&](int /*lane*/, std::vector<Mark>& slots) {
    for (size_t param = 0; param < site.op->args.size(); ++param)
      highest = std::max(highest, mark_of_param(site, param, slots));
  });
  if (highest == 0 || site.op->def->flow != Flow::Copy)
    return for_each_lane([&](int /*lane*/, std::vector<Mark>& slots) { slots[site.results[0]] = computed(highest); });

  const std::array sources = warp.sources();
  for_each_lane([&](int lane, std::vector<Mark>& slots) {
    const Mark taken = slots_of(warp.first + sources[lane])[site.slots[0]];
    slots[site.results[0]] = std::max(taken, computed(mark_of_param(site, 1, slots)));
  });
}

}  // namespace tilepipe
