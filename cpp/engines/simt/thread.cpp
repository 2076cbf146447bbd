#include "engines/simt/thread.h"

#include <algorithm>
#include <bit>
#include <map>
#include <utility>

#include "machine/block.h"
#include "machine/launch_state.h"
#include "support/integers.h"

namespace tilepipe::simt {
namespace {

// Neighbouring threads touch neighbouring elements, so short turns keep those in the cache.
constexpr int kIterationsPerTurn = 8;
// Meetings of one warp before the next warp has a turn.
constexpr int kMeetingsPerTurn = 64;
constexpr int64_t kMaxFaults = 1 << 18;

// Frames keep their storage, so a launch whose threads never wait uses just one.
thread_local std::vector<std::unique_ptr<Thread>> spare_threads;

int64_t shortest_loop(const Routine& routine) {
  int64_t length = std::ssize(routine.code);
  for (const Instruction& instruction : routine.code) {
    if (instruction.jump < 0) length = std::min<int64_t>(length, 1 - instruction.jump);
  }
  return length;
}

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

void Thread::report(const Instruction& instruction, Severity severity, Code code, std::string message,
                    std::string help) const {
  Block& block = team->exec.block();
  if (!block.checks()) return;
  const Event event = event_at(*this, *instruction.site);
  block.findings.report(code, severity, event, event, [&] {
    Place place = event.place();
    place.detail = cat(thread_name(team->exec, id), ", ", place.detail);
    return Finding{.message = std::move(message), .help = std::move(help), .places = {std::move(place)}};
  });
}

void take_from(const Thread& thread, const Thread* source, const Instruction& shuffle) {
  if (source == nullptr) {
    thread.report(shuffle, Severity::Note, Code::UndefinedData,
                  "a shuffle reads a lane that does not take part, so the device may give any value");
  }
  thread.slots[shuffle.slot[0]] = (source != nullptr ? *source : thread).slots[shuffle.slot[1]];
}

ThreadBlock::ThreadBlock(Exec& exec) : exec(exec), extents(extents_of(exec)), memory(*this), threads_(size()) {}

ThreadBlock::~ThreadBlock() = default;

void ThreadBlock::run() {
  if (started_ == 0) tell({ThreadSync::Action::Start});
  try {
    if (!run_threads()) return;
  } catch (const Halt&) {
    memory.publish();
    throw;
  }
  tell({ThreadSync::Action::End});
  memory.finish();
  count_work(std::ssize(exec.site.body->code));
}

void ThreadBlock::count_work(int64_t position) {
  const int64_t instructions = size() * position + back_jumps_ * shortest_loop(*exec.site.body);
  exec.body_counts = {.compute = ceil_div(instructions, kWarpSize),
                      .slow_compute = ceil_div(counts.slow_compute, kWarpSize),
                      .loads = ceil_div(counts.loads, kWarpSize),
                      .stores = ceil_div(counts.stores, kWarpSize)};
}

bool ThreadBlock::run_threads() {
  const uint64_t changes = memory.changes();
  while (ended_ < size() && faults_ < kMaxFaults) {
    bool is_busy = false;
    for (int first = 0; first < size(); first += kWarpSize) is_busy = run_warp(first) || is_busy;
    if (ended_ == size()) break;
    const bool goes_on = is_busy || pass_barrier();
    exec.check_cancelled();
    if (goes_on) watch_for_spinning();
    if (exec.turn == nullptr) continue;
    exec.turn->needs_another = true;
    exec.turn->has_worked = memory.changes() != changes;
    return false;
  }
  return true;
}

bool ThreadBlock::run_warp(int first) {
  const int last = std::min(first + kWarpSize, size());
  for (int meetings = 0; meetings < kMeetingsPerTurn; ++meetings) {
    bool is_looping = false;
    for (int id = first; id < last; ++id) {
      auto is_ready = [&] { return threads_[id] && threads_[id]->state == Thread::State::Ready; };
      if (id == started_ || is_ready()) run_thread(id);
      is_looping = is_looping || is_ready();
    }
    if (is_looping) return true;
    if (!meet_in_warp(first)) return false;
  }
  return true;
}

void ThreadBlock::run_thread(int id) {
  std::unique_ptr<Thread>& thread = threads_[id];
  if (id == started_) {
    ++started_;
    if (spare_threads.empty()) spare_threads.push_back(std::make_unique<Thread>());
    thread = std::move(spare_threads.back());
    spare_threads.pop_back();
    exec.start_body(*thread);
    thread->team = this;
    thread->id = id;
    thread->state = Thread::State::Ready;
  }
  thread->interpret(kIterationsPerTurn);
  back_jumps_ += kIterationsPerTurn - thread->loop_budget;
  if (thread->resume != nullptr) return;
  ++ended_;
  spare_threads.push_back(std::move(thread));
}

// The lanes at the earliest instruction go first, and the others wait for them. Control flow is structured and each
// loop ends in a meeting, so lanes that diverged join again where their paths do.
bool ThreadBlock::meet_in_warp(int first) {
  const auto warp = std::span(threads_).subspan(first, std::min(kWarpSize, size() - first));
  auto can_meet = [&](const Thread& thread) {
    return thread.state == Thread::State::InWarp ||
           (thread.state == Thread::State::AtGroupBarrier && companions(first, thread) == thread.group);
  };
  const Instruction* earliest = nullptr;
  for (const auto& thread : warp) {
    if (thread && (earliest == nullptr || thread->resume < earliest) && can_meet(*thread)) earliest = thread->resume;
  }
  for (const auto& thread : warp) {
    if (thread && thread->resume == earliest && can_meet(*thread)) meet_group(first, *thread);
  }
  return earliest != nullptr;
}

uint32_t ThreadBlock::companions(int first, const Thread& leader) const {
  uint32_t mask = 0;
  for (int id = first; id < std::min(first + kWarpSize, size()); ++id) {
    const Thread* thread = threads_[id].get();
    if (thread == nullptr || thread->state != leader.state || thread->group != leader.group) continue;
    // The members of a group may reach its barrier at different lines.
    if (thread->resume == leader.resume || leader.state == Thread::State::AtGroupBarrier) mask |= 1U << thread->lane();
  }
  return mask;
}

void ThreadBlock::refuse_overlapping_groups(int first, const Thread& leader) const {
  for (uint32_t rest = leader.group; rest != 0; rest &= rest - 1) {
    const int id = first + std::countr_zero(rest);
    const Thread* member = id < size() ? threads_[id].get() : nullptr;
    if (member == nullptr || member->state != Thread::State::InWarp || member->resume != leader.resume ||
        member->group == leader.group)
      continue;
    halt_at(leader, leader.resume - 1, Code::InvalidArgument,
            cat(thread_name(exec, leader.id), " counts ", thread_name(exec, id),
                " among its group, but that is in another"),
            "give `tiled_partition` the same size in all threads");
  }
}

void ThreadBlock::meet_group(int first, const Thread& leader) {
  if (leader.group != ~0U) refuse_overlapping_groups(first, leader);
  const uint32_t mask = companions(first, leader);
  Lanes lanes{};
  for (uint32_t rest = mask; rest != 0; rest &= rest - 1) {
    const int lane = std::countr_zero(rest);
    lanes[lane] = threads_[first + lane].get();
    lanes[lane]->state = Thread::State::Ready;
  }
  if (leader.collective == nullptr) return;
  leader.collective(lanes, leader.resume[-1]);
  tell({ThreadSync::Action::Meet, first, mask, lanes.data()});
}

bool ThreadBlock::pass_barrier() {
  if (ended_ > 0) report_divergence();
  for (const auto& thread : threads_) {
    if (thread->resume != threads_[0]->resume || thread->state == Thread::State::AtGroupBarrier) report_divergence();
  }
  if (threads_[0]->state != Thread::State::AtGridBarrier) {
    tell({ThreadSync::Action::Barrier});
  } else if (!pass_grid_barrier()) {
    return false;
  }
  for (const auto& thread : threads_) thread->state = Thread::State::Ready;
  return true;
}

bool ThreadBlock::pass_grid_barrier() {
  LaunchState& launch = *exec.block().launch;
  const Place place = thread_place(exec, threads_[0]->resume[-1], "waits", "every thread");
  grid_meeting_.members = launch.options.block_dim;
  if (!launch.fits_chip()) {
    exec.block().halt(Code::Deadlock, exec.event,
                      {.message = cat("the whole grid meets here, but its ", grid_meeting_.members,
                                      " blocks do not fit on the ", launch.vector_cores(), " vector cores at once"),
                       .help = "launch fewer blocks, and let each loop over its share",
                       .places = {place}});
  }
  if (!std::exchange(has_arrived_, true)) {
    memory.publish();
    tell({.action = ThreadSync::Action::ArriveInGrid, .meeting = &grid_meeting_});
    count_work(threads_[0]->resume - exec.site.body->code.data());
    const Event barrier = event_at(*threads_[0], *threads_[0]->resume[-1].site);
    exec.audience().tell<&Observer::reached_grid_barrier>(Topic::Sync, exec, barrier, grid_meeting_);
    launch.arrive(grid_meeting_);
  }
  if (launch.arrivals(grid_meeting_) < grid_meeting_.members) {
    exec.turn->if_stuck = {.message = "the blocks of a SIMT kernel do not all reach the grid's `sync` equally often",
                           .help = "move `sync` out of the branch, and let no block return or leave its loop earlier",
                           .places = {place}};
    return false;
  }
  tell({.action = ThreadSync::Action::LeaveGrid, .meeting = &grid_meeting_});
  has_arrived_ = false;
  ++grid_meeting_.round;
  return true;
}

void ThreadBlock::report_divergence() const {
  // By where they stand, null for those that have ended.
  std::map<const Instruction*, std::vector<int>> groups;
  std::string_view barrier = "syncthreads";
  std::string who_meets = cat("the ", size(), " threads of a SIMT function");
  for (int id = 0; id < size(); ++id) {
    groups[threads_[id] ? threads_[id]->resume - 1 : nullptr].push_back(id);
    if (!threads_[id] || threads_[id]->state == Thread::State::AtBarrier) continue;
    barrier = "sync";
    if (threads_[id]->state == Thread::State::AtGroupBarrier) who_meets = "the members of a group";
  }
  Finding finding{
      .message = cat(who_meets, " do not all reach the same `", barrier, "`"),
      .help = cat("move `", barrier, "` out of the branch, and let no thread return or leave its loop earlier")};
  for (const auto& [instruction, ids] : groups) {
    const std::string who = cat(thread_name(exec, ids[0]), ids.size() > 1 ? cat(" and ", ids.size() - 1, " more") : "");
    if (instruction != nullptr) finding.places.push_back(thread_place(exec, *instruction, "waits", who));
    if (instruction == nullptr) finding.notes.push_back(cat(who, " returned without reaching it"));
  }
  exec.block().halt(Code::Deadlock, exec.event, std::move(finding));
}

// Threads that come back to an earlier state, having changed no memory, will do so for ever. States are compared with
// a sample that is renewed at doubling intervals, which finds a cycle of any length.
void ThreadBlock::watch_for_spinning() {
  constexpr int64_t kRoundsPerLook = 8;
  if (++watch_.rounds % kRoundsPerLook != 0) return;
  // In turns, what other blocks have done counts too.
  uint64_t state = memory.changes() + (exec.turn != nullptr ? exec.block().launch->wakes() : 0);
  auto mix = [&state](uint64_t word) { state = (std::rotl(state, 23) ^ word) * 0x9E3779B97F4A7C15; };
  const Thread* spinner = nullptr;
  for (const auto& thread : threads_) {
    mix(thread ? thread->resume - exec.site.body->code.data() : -1);
    if (!thread) continue;
    std::for_each_n(thread->slots, exec.site.body->slots.size(), mix);
    if (spinner == nullptr || spinner->state >= Thread::State::AtGroupBarrier) spinner = thread.get();
  }
  if (state != watch_.state) {
    if (watch_.rounds >= watch_.next_sample) watch_ = {watch_.rounds, 2 * watch_.rounds, state};
    return;
  }
  Finding deadlock{.message = "the threads of a SIMT function repeat a loop without changing anything",
                   .help =
                       "check who should write the value. Threads may wait for each other and for other blocks, but "
                       "Tilepipe cannot let them wait for the other pipes and cores of their own block",
                   .places = {thread_place(exec, *spinner->resume, "loops", thread_name(exec, spinner->id))}};
  if (const Grid& grid = *exec.core.grid; exec.module().kind == KernelKind::Simt && !grid.fits_chip()) {
    deadlock.notes.push_back(cat("only ", grid.vector_cores(), " of the ", grid.options.block_dim,
                                 " blocks run at once, and the next starts when one has ended"));
  }
  if (exec.turn == nullptr) exec.block().halt(Code::Deadlock, exec.event, std::move(deadlock));
  // Another block may be waiting for a write that has been held back.
  if (!memory.publish()) exec.turn->if_stuck = std::move(deadlock);
}

}  // namespace tilepipe::simt
