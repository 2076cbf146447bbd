// What BlockRaces does for the accesses that take a short path: it shows that they can race with nothing, and logs
// them.
#include <algorithm>

#include "check/block_races.h"

namespace tilepipe {
namespace {

// A series needs three accesses to be sure of its step.
constexpr size_t kTries = 4;

using Loops = std::array<uint32_t, kShownLoops>;

Loops loops_between(const LeasedAccess& from, const LeasedAccess& to) {
  Loops step;
  for (int i = 0; i < kShownLoops; ++i)
    step[i] = static_cast<uint32_t>(to.loops[i]) - static_cast<uint32_t>(from.loops[i]);
  return step;
}

// The operator would call memcmp.
bool are_equal(const Loops& a, const Loops& b) {
  uint32_t differences = 0;
  for (int i = 0; i < kShownLoops; ++i) differences |= a[i] ^ b[i];
  return differences == 0;
}

}  // namespace

bool BlockRaces::may_conflict(const Watched& memory, const Span& span, const Event& event, Mode mode) {
  const Clock& known = order_.before_next(event);
  const int own_lane = lane_of(event.core, event.pipe);
  for (const LaneLog& lane : lanes_[memory.index]) {
    if (!conflict(lane.mode, mode) || !lane.log.has_any_after(known.own[lane.lane]) ||
        (lane.lane == own_lane && keeps_own_order(event.pipe, memory.space)))
      continue;
    if (lane.log.may_meet(finished_in(known, lane.lane, lane.mode), span)) return true;
  }
  for (int core = 0; memory.space == Space::DDR && core < kCoresPerBlock; ++core) {
    const int lane = lane_of(core, Pipe::S);
    if (caches[core].is_used() && lane != own_lane &&
        caches[core].find_unlanded(memory.index, span, known.own[lane]) != nullptr)
      return true;
  }
  return !suspects_.empty() && std::ranges::any_of(suspects_, [&](const Conflict& suspect) {
    return suspect.memory.index == memory.index && first_overlap(suspect.later.span, span);
  });
}

bool BlockRaces::may_conflict(const PlainOperation::Part& part, const Event& event, Mode mode) {
  const auto [memory, start] = watched(part.memory);
  return memory.index >= 0 && may_conflict(memory, start == 0 ? part.span : part.span.shifted(start), event, mode);
}

bool BlockRaces::is_plain(const PlainOperation& operation) {
  for (const PlainOperation::Part& part : operation.reads()) {
    if (may_conflict(part, operation.event, Mode::Read)) return false;
  }
  return !may_conflict(operation.target, operation.event, Mode::Write);
}

void BlockRaces::plain_begins(const PlainOperation& operation) {
  // The clocks have already counted it.
  const Tick tick = order_.last_tick(operation.event);
  for (const PlainOperation::Part& part : operation.reads()) log_plain(operation, part, Mode::Read, tick);
  log_plain(operation, operation.target, Mode::Write, tick);
}

void BlockRaces::log_plain(const PlainOperation& operation, const PlainOperation::Part& part, Mode mode, Tick tick) {
  const auto [memory, start] = watched(part.memory);
  if (memory.index < 0) return;
  const Event& event = operation.event;
  AccessLog& log = log_of(memory, lane_of(event.core, event.pipe), mode, event.site, part.span.bytes());
  if (!part.is_global()) return log.add_to_tile(part.span, event, tick, mode, part.declaration);
  Access access{.span = part.span.shifted(start),
                .event = {event, tick},
                .mode = mode,
                .declaration = part.declaration,
                .others = order_.before_next(event).others};
  if (mode == Mode::Write && has_other_blocks_)
    access.fingerprint = fingerprint_of_copy(operation.sources[0].first_byte(), operation.source_step, access.span);
  log.add(std::move(access));
}

bool BlockRaces::grants(const Lease& lease) {
  const auto [memory, start] = watched(lease.memory);
  return memory.index < 0 || (order_.shares_tick(lease.event) &&
                              !may_conflict(memory, lease.bytes.shifted(start), lease.event, lease.mode));
}

void BlockRaces::used_leases(std::span<const LeasedAccess> accesses) {
  const Event& any = accesses[0].lease->event;
  const Clock& known = order_.before_next(any);
  const TickedEvent ticked = order_.ticked(any);
  leases_.clear();
  for (const LeasedAccess& each : accesses) {
    const Lease& lease = *each.lease;
    if (leases_.empty() || (leases_.back() != &lease && std::ranges::count(leases_, &lease) == 0))
      leases_.push_back(&lease);
    if (lease.memory < kOnChipMemories) continue;
    const auto [memory, start] = watched(lease.memory);
    if (caches[any.core].repeats_use(memory.index, each, start, ticked.tick, known)) continue;
    check_caches(memory,
                 {.span = each.span().shifted(start),
                  .event = {each.event(), ticked.tick},
                  .mode = lease.mode,
                  .declaration = lease.declaration,
                  .others = known.others},
                 known);
  }
  for (const Lease* lease : leases_) log_leased(*lease, accesses);
}

// Those of the accesses that are under that lease.
void BlockRaces::log_leased(const Lease& lease, std::span<const LeasedAccess> accesses) {
  const auto [memory, start] = watched(lease.memory);
  const bool is_global = memory.space == Space::DDR;
  const bool keeps_values = is_global && lease.mode == Mode::Write && has_other_blocks_;
  Access access{.event = order_.ticked(lease.event), .mode = lease.mode, .declaration = lease.declaration};
  if (is_global) access.others = order_.before_next(lease.event).others;
  AccessLog& log = log_of(memory, access.event.lane(), lease.mode, lease.event.site, lease.width);
  thread_local std::vector<LeasedAccess> gathered;
  if (leases_.size() > 1) {
    gathered.clear();
    std::ranges::copy_if(accesses, std::back_inserter(gathered),
                         [&](const LeasedAccess& each) { return each.lease == &lease; });
    accesses = gathered;
  }
  auto describe = [&, start = start](std::span<const LeasedAccess> run) -> const Access& {
    access.span = run[0].span().shifted(start);
    access.event.loops = run[0].loops;
    access.fingerprint = 0;
    for (const LeasedAccess& each : keeps_values ? run : run.first(0))
      access.fingerprint += fingerprint_of_element(each.value, lease.width, each.offset + start);
    return access;
  };
  while (!accesses.empty()) {
    // The longest run that steps evenly. Its first few accesses start a series, unless they continue one.
    const LeasedAccess& second = accesses[std::min<size_t>(accesses.size() - 1, 1)];
    const int64_t bytes = second.offset - accesses[0].offset;
    const Loops loops = loops_between(accesses[0], second);
    size_t count = 1;
    while (count < accesses.size() && accesses[count].offset - accesses[count - 1].offset == bytes &&
           are_equal(loops_between(accesses[count - 1], accesses[count]), loops))
      ++count;
    std::span<const LeasedAccess> run = accesses.first(count);
    accesses = accesses.subspan(count);
    // Of accesses to one element, the last supersedes the others.
    if (bytes == 0) run = run.last(1);
    for (; !run.empty(); run = run.subspan(1)) {
      log.add(Access(describe(run.first(1))));
      if (run.size() > 2 && count - run.size() < kTries &&
          log.extend(describe(run.subspan(1)), std::ssize(run) - 1, bytes, loops))
        break;
    }
  }
}

}  // namespace tilepipe
