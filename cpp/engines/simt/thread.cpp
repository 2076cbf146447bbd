#include "engines/simt/thread.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "machine/block.h"
#include "machine/launch_state.h"

namespace tilepipe::simt {
namespace {

using Until = Wait::Until;

// Threads in a loop may be waiting for others, so a round has only this many iterations.
constexpr int kIterationsPerRound = 8;
constexpr int kMeetingsPerRound = 64;
constexpr int64_t kMaxFaults = 1 << 18;

}  // namespace

Triple extents_of(const Exec& launch) {
  Triple extents = launch.core.grid->options.thread_extents;
  for (int axis = 0; axis < std::ssize(launch[kLaunchThreads].items()); ++axis)
    extents[axis] = static_cast<int>(launch.integer(kLaunchThreads, axis));
  return extents;
}

std::string thread_name(const Exec& launch, int thread) {
  const Triple extents = extents_of(launch);
  const auto [x, y, z] = coordinates(extents, thread);
  return extents[1] * extents[2] == 1 ? cat("thread ", thread) : cat("thread (", x, ", ", y, ", ", z, ")");
}

Place thread_place(const Exec& launch, const Instruction& instruction, std::string role, const std::string& who) {
  return {instruction.site->op->location, std::move(role), cat(who, ", ", launch.event.core_text())};
}

void Thread::report(const Instruction& instruction, Severity severity, Code code, std::string message) const {
  Block& block = owner->block();
  if (!block.checks()) return;
  const Event event = event_at(*this, *instruction.site);
  block.findings.report(code, severity, event, event, [&] {
    Place place = event.place();
    place.detail = cat(thread_name(*owner, id), ", ", place.detail);
    return Finding{.message = std::move(message), .places = {std::move(place)}};
  });
}

void ThreadBlock::start(Exec& launch) {
  const Routine& body = *launch.site.body;
  exec_ = &launch;
  code_ = body.code.data();
  extents_ = extents_of(launch);
  size_ = extents_[0] * extents_[1] * extents_[2];
  runs_singly_ = plan().runs_singly || launch.core.grid->options.runs_threads_singly;
  launch.block().launch->note_unheld_write();
  work = {.threads = size_};
  if (launch.audience().wants(Topic::Work)) launch.thread_work = &work;
  faults_ = 0;
  last_sector_ = -1;
  grid_meeting_ = {};
  has_arrived_ = false;
  watch_ = {};
  parties_.assign(1, {code_, {}, ThreadSet::first(size_)});

  tell({ThreadSync::Action::Start});
  launch.start_body(frame);
  frame.team = this;
  // Threads share the descriptors that they were given. Those never change, so no variable needs a copy.
  for (TileValue& tile : std::span(frame.tiles, body.tile_count)) tile.is_view = false;
  for (TensorValue& tensor : std::span(frame.tensors, body.tensor_count)) tensor.is_view = false;
  own_tiles_.clear();
  for (int thread = 0; plan().has_slices && thread < size_; ++thread)
    own_tiles_.insert(own_tiles_.end(), frame.tiles, frame.tiles + body.tile_count);
  columns.start({frame.slots, body.slots.size()}, size_);
  memory.start(*this);
}

void ThreadBlock::run() {
  if (!run_threads()) return;
  tell({ThreadSync::Action::End});
  memory.finish();
}

void ThreadBlock::count_accesses(const Elements& elements, Mode mode) {
  if (exec_->thread_work == nullptr) return;
  const int count = elements.threads.count;
  const bool is_global = elements.memory >= kOnChipMemories;
  if (mode == Mode::Atomic) (is_global ? work.global_atomics : work.atomics) += count;
  if (!is_global) return;
  if (mode == Mode::Read) work.global_loads += count;
  // A thread that runs by itself shows nothing of its neighbours, which are then taken to be adjacent.
  if (runs_singly_) {
    work.global_bytes += int64_t{count} * elements.width;
    return;
  }
  auto sector_of = [&](int position) {
    return static_cast<int64_t>(static_cast<uint64_t>(elements.origin + elements.indices[position] * elements.width) /
                                kSectorBytes);
  };
  int64_t sectors = sector_of(0) != last_sector_ ? 1 : 0;
  if (elements.indices.list == nullptr) {
    sectors += std::min<int64_t>(std::abs(sector_of(count - 1) - sector_of(0)), count - 1);
  } else {
    for (int position = 1; position < count; ++position)
      sectors += sector_of(position) != sector_of(position - 1) ? 1 : 0;
  }
  last_sector_ = sector_of(count - 1);
  work.global_bytes += sectors * kSectorBytes;
}

bool ThreadBlock::run_threads() {
  const uint64_t changes = memory.changes();
  while (faults_ < kMaxFaults) {
    const bool is_busy = run_round();
    if (parties_.empty()) break;
    const bool goes_on = is_busy || pass_barrier();
    exec_->check_cancelled();
    if (goes_on && plan().has_while) watch_for_spinning();
    if (exec_->turn == nullptr) continue;
    exec_->turn->needs_another = true;
    exec_->turn->has_worked = memory.changes() != changes;
    return false;
  }
  return true;
}

bool ThreadBlock::run_round() {
  jumps_left_ = kIterationsPerRound;
  for (int begin = 0, end = 0; begin < size_; begin = end) {
    end = runs_singly_ ? std::min(begin + kWarpSize, size_) : size_;
    int meetings = 0;
    do {
      for (int thread = begin; runs_singly_ && thread < end; ++thread) run_alone(thread);
      if (!runs_singly_) run_crowds();
    } while (meet_in_warps(begin, end) && ++meetings < kMeetingsPerRound);
  }
  auto is_yielding = [](const Party& party) { return party.waits.until == Until::NextRound; };
  for (auto party = parties_.begin(); (party = std::ranges::find_if(parties_, is_yielding)) != parties_.end();) {
    const Party woken = *party;
    parties_.erase(party);
    park(woken.next, {}, woken.threads);
  }
  return std::ranges::any_of(parties_, [](const Party& party) { return party.waits.until == Until::Ready; });
}

void ThreadBlock::run_crowds() {
  auto is_ready = [](const Party& party) { return party.waits.until == Until::Ready; };
  for (auto party = parties_.begin(); (party = std::ranges::find_if(parties_, is_ready)) != parties_.end();) {
    const Instruction* next = party->next;
    running_ = party->threads;
    parties_.erase(party);
    crowd_ = running_.crowd(crowd_list_);
    run_from(next);
  }
}

void ThreadBlock::run_alone(int thread) {
  const auto party = std::ranges::find_if(parties_, [&](const Party& each) { return each.threads.has(thread); });
  if (party == parties_.end() || party->waits.until != Until::Ready) return;
  const Instruction* next = party->next;
  party->threads.flip(thread);
  if (party->threads.empty()) parties_.erase(party);
  running_ = {};
  running_.flip(thread);
  crowd_ = {thread, 1};
  jumps_left_ = kIterationsPerRound;
  if (!own_tiles_.empty()) frame.tiles = own_tiles_.data() + ptrdiff_t{thread} * exec_->site.body->tile_count;
  run_from(next);
}

void ThreadBlock::park(const Instruction* next, const Wait& waits, const ThreadSet& threads) {
  auto key = [](const Party& party) { return std::pair(party.next, party.waits.until); };
  const auto place = std::ranges::lower_bound(parties_, std::pair(next, waits.until), {}, key);
  if (place != parties_.end() && key(*place) == std::pair(next, waits.until)) {
    place->threads.flip(threads);
  } else {
    parties_.insert(place, {next, waits, threads});
  }
}

// Threads that come back to an earlier state, having changed no memory, will do so for ever. States are compared with
// a sample that is renewed at doubling intervals, which finds a cycle of any length.
void ThreadBlock::watch_for_spinning() {
  constexpr int64_t kRoundsPerLook = 8;
  if (++watch_.rounds % kRoundsPerLook != 0) return;
  Exec& exec = *exec_;
  // In turns, what other blocks have done counts too.
  uint64_t state = memory.changes() + (exec.turn != nullptr ? exec.block().launch->wakes() : 0);
  auto mix = [&state](uint64_t word) { state = (std::rotl(state, 23) ^ word) * 0x9E3779B97F4A7C15; };
  const Party* spinners = nullptr;
  int spinner = 0;
  for (const Party& party : parties_) {
    mix(position_of(*party.next));
    std::ranges::for_each(party.threads.words, mix);
    const Crowd threads = party.threads.crowd(crowd_list_);
    for (int32_t slot = 0; slot < std::ssize(plan().lifetimes); ++slot) {
      if (!plan().lifetimes[slot].covers(position_of(*party.stands_at()))) continue;
      // Two values fix a line.
      const int count = columns[slot].is_line() ? std::min(threads.count, 2) : threads.count;
      for (int position = 0; position < count; ++position) mix(columns[slot][threads[position]]);
    }
    auto rank = [](const Party& each, int first) { return std::pair(each.waits.until >= Until::GroupBarrier, first); };
    if (spinners != nullptr && rank(*spinners, spinner) < rank(party, threads.first)) continue;
    spinners = &party;
    spinner = threads.first;
  }
  if (state != watch_.state) {
    if (watch_.rounds >= watch_.next_sample) watch_ = {watch_.rounds, 2 * watch_.rounds, state};
    return;
  }
  Finding deadlock{.message = "the threads of a SIMT function repeat a loop without changing anything",
                   .help =
                       "check who should write the value. Threads may wait for each other and for other blocks, but "
                       "Tilepipe cannot let them wait for the other pipes and cores of their own block",
                   .places = {thread_place(exec, *spinners->next, "loops", thread_name(exec, spinner))}};
  if (const Grid& grid = *exec.core.grid; exec.module().kind == KernelKind::Simt && !grid.fits_chip()) {
    deadlock.notes.push_back(cat("only ", grid.vector_cores(), " of the ", grid.options.block_dim,
                                 " blocks run at once, and the next starts when one has ended"));
  }
  if (exec.turn == nullptr) exec.block().halt(Code::Deadlock, exec.event, std::move(deadlock));
  exec.turn->if_stuck = std::move(deadlock);
}

}  // namespace tilepipe::simt
