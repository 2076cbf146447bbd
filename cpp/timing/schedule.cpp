// Each core runs ahead as far as its times are known. Only global memory, the banks of L1 and the hand-over of cores
// depend on what else happens at that time, so only those are events.
#include "timing/schedule.h"

#include <algorithm>
#include <bit>
#include <map>
#include <queue>
#include <tuple>

#include "support/interruption.h"
#include "support/ring.h"
#include "timing/bandwidth.h"
#include "timing/cost.h"

namespace tilepipe::timing {
namespace {

using Action = Step::Action;

// A time, and the step that set it.
struct Moment {
  double time = 0;
  int32_t step = kNone;

  void raise(const Moment& other) {
    if (other.time > time) *this = other;
  }
};

struct PipeState {
  // Issued, and not yet timed.
  Ring<int32_t> pending;
  // The latest operations, as many as the queue holds.
  Ring<int32_t> queued;
  // When its next step may start, and when all its work has finished.
  Moment free, finished;
  // Whether its first step waits for its appointment.
  bool has_appointment = false;
  // Those of its latest transfer.
  int l1_halves = 0;
};

struct CoreState {
  std::array<PipeState, kPipeCount> pipes;
  // A bit for each pipe that has pending steps, and no appointment.
  unsigned active = 0;
  // The next step of the block to look at.
  int32_t cursor = 0;
  Moment issue;
  Delay issue_delay = Delay::Issue;
};

struct Seat {
  int block = kNone;
  std::array<CoreState, kCoresPerBlock> cores;
};

struct Gathering {
  int arrived = 0;
  Moment last;
};

class Simulation {
 public:
  explicit Simulation(const Scenario& scenario)
      : trace_(*scenario.trace), fitted_(scenario.fitted), cache_(scenario.l2, scenario.arguments) {}

  Schedule run(L2Contents* l2_after) {
    prepare();
    for (int seat = 0; seat < result_.seat_count; ++seat) take_seat(seat, {rates::kLaunchCycles});
    while (true) {
      while (!woken_.empty()) {
        const int seat = woken_.back();
        woken_.pop_back();
        advance(seat);
      }
      if (next_event()) continue;
      if (result_.was_stuck || std::ranges::all_of(seats_, [](const Seat& seat) { return seat.block == kNone; })) break;
      result_.was_stuck = true;
      wake_all();
    }
    if (l2_after != nullptr) *l2_after = cache_.contents();
    return std::move(result_);
  }

 private:
  // A step starts on a pipe, or, for kSeatIsFree in place of the pipe, the seat's block has ended with `step`.
  struct Appointment {
    double time;
    int seat, lane;
    int32_t step;
    bool operator>(const Appointment& other) const {
      return std::tie(time, seat, lane) > std::tie(other.time, other.seat, other.lane);
    }
  };
  static constexpr int kSeatIsFree = -1;

  void prepare() {
    int32_t steps = 0;
    bool meets = false;
    for (const BlockTrace& block : trace_.blocks) {
      result_.first_step.push_back(steps);
      steps += static_cast<int32_t>(block.steps.size());
      meets = meets || !block.meetings.empty();
    }
    const int blocks = static_cast<int>(trace_.blocks.size());
    const int room = trace_.seats();
    result_.times.resize(steps);
    result_.seats.resize(blocks);
    result_.exceeds_chip = meets && blocks > room;
    result_.seat_count = meets ? blocks : std::min(blocks, room);
    result_.start = result_.end = rates::kLaunchCycles;
    seats_.resize(result_.seat_count);
  }

  void take_seat(int index, const Moment& from) {
    if (next_block_ == std::ssize(trace_.blocks)) return;
    Seat& seat = seats_[index];
    seat.block = next_block_++;
    result_.seats[seat.block] = index;
    for (int number = 0; number < kCoresPerBlock; ++number) {
      CoreState& core = seat.cores[number];
      core.cursor = exists(number) ? 0 : static_cast<int32_t>(trace_.blocks[seat.block].steps.size());
      core.active = 0;
      core.issue = from;
      core.issue_delay = Delay::Issue;
      for (PipeState& pipe : core.pipes) {
        pipe.queued.clear();
        pipe.free = pipe.finished = {};
        pipe.l1_halves = 0;
      }
    }
    woken_.push_back(index);
  }

  bool exists(int core) const {
    const Program& program = *trace_.program;
    return program.uses(kind_of_core(core)) && (core != vector_core(1) || program.uses(CoreKind::Cube));
  }

  void wake_all() {
    for (int seat = 0; seat < result_.seat_count; ++seat) woken_.push_back(seat);
  }

  const TracedStep& traced(const Seat& seat, int32_t step) const {
    return trace_.blocks[seat.block].steps[step - result_.first_step[seat.block]];
  }

  void advance(int index) {
    Seat& seat = seats_[index];
    if (seat.block == kNone) return;
    const ptrdiff_t steps = std::ssize(trace_.blocks[seat.block].steps);
    for (bool moved = true; moved;) {
      moved = false;
      for (int core = 0; core < kCoresPerBlock; ++core) {
        CoreState& state = seat.cores[core];
        if (state.cursor < steps) moved = issue(seat, core) || moved;
        for (unsigned left = state.active; left != 0; left &= left - 1) {
          PipeState& pipe = state.pipes[std::countr_zero(left)];
          while (!pipe.pending.empty() && !pipe.has_appointment && time_step(index, core, pipe)) moved = true;
          if (pipe.pending.empty() || pipe.has_appointment) state.active &= ~(left & -left);
        }
      }
    }
    leave_if_ended(index);
  }

  void leave_if_ended(int index) {
    Seat& seat = seats_[index];
    const BlockTrace& block = trace_.blocks[seat.block];
    if (std::ranges::any_of(seat.cores, [&](const CoreState& core) { return core.cursor < std::ssize(block.steps); }))
      return;
    Moment end;
    for (int i = 0; i < kCoresPerBlock; ++i) {
      const CoreState& core = seat.cores[i];
      end.raise({core.issue.time + block.trailing_cycles[i], core.issue.step});
      for (const PipeState& pipe : core.pipes) {
        if (!pipe.pending.empty()) return;
        end.raise(pipe.finished);
        end.raise(pipe.free);
      }
    }
    if (end.time > result_.end) std::tie(result_.end, result_.last_step) = std::tie(end.time, end.step);
    seat.block = kNone;
    appointments_.push({end.time, index, kSeatIsFree, end.step});
  }

  // Returns whether it issued anything.
  bool issue(Seat& seat, int index) {
    CoreState& core = seat.cores[index];
    const ArenaVector<TracedStep>& steps = trace_.blocks[seat.block].steps;
    bool issued = false;
    for (; core.cursor < std::ssize(steps) && core.pipes[0].pending.empty(); ++core.cursor) {
      const TracedStep& step = steps[core.cursor];
      if (step.core != index || !step.ran) continue;
      const int32_t number = result_.first_step[seat.block] + core.cursor;
      prefetch(trace_.blocks[seat.block], core.cursor, number);
      PipeState& pipe = core.pipes[static_cast<int>(step.pipe)];
      if (step.is_work() && step.pipe != Pipe::S) {
        if (!make_room(core, pipe, rates::kQueueDepth[static_cast<int>(step.pipe)])) break;
        pipe.queued.push() = number;
      }
      core.issue.time += step.issue_cycles;
      result_.times[number] = {.start = core.issue.time, .cause = core.issue.step, .delay = core.issue_delay};
      pipe.pending.push() = number;
      core.active |= 1U << static_cast<int>(step.pipe);
      issued = true;
    }
    return issued;
  }

  // The CPU cannot follow so many blocks that advance in turn. GCC drops the call unless it is inlined.
  [[gnu::always_inline]] void prefetch(const BlockTrace& block, int32_t cursor, int32_t number) const {
    constexpr int32_t kAhead = 4;
    if (cursor + 2 * kAhead >= std::ssize(block.steps)) return;
    __builtin_prefetch(&block.steps[cursor + 2 * kAhead]);
    __builtin_prefetch(&result_.times[number + kAhead]);
    const TracedStep& step = block.steps[cursor + kAhead];
    __builtin_prefetch(block.edges.data() + step.first_edge);
    if (step.is_work() && step.subject != kNone) __builtin_prefetch(&block.transfers[step.subject]);
  }

  // An operation leaves its queue when it starts.
  bool make_room(CoreState& core, PipeState& pipe, int depth) {
    if (std::ssize(pipe.queued) < depth) return true;
    const StepTime& oldest = result_.times[pipe.queued.front()];
    if (!oldest.has_started && !result_.was_stuck) return false;
    if (oldest.has_started && oldest.start > core.issue.time) {
      core.issue = {oldest.start, pipe.queued.front()};
      core.issue_delay = Delay::Queue;
    }
    pipe.queued.pop();
    return true;
  }

  // When the step's sources let it go on. False if that is not known yet.
  bool find_release(const Seat& seat, const CoreState& core, const TracedStep& step, Moment& release) {
    if (step.action == Action::Drain) {
      for (int i = 1; i < kPipeCount; ++i) {
        if (!core.pipes[i].pending.empty()) return false;
        release.raise(core.pipes[i].finished);
        release.raise(core.pipes[i].free);
      }
    } else if (step.action == Action::Depart) {
      const Meeting& meeting = trace_.blocks[seat.block].meetings[step.subject];
      const Gathering& gathering = gatherings_[meeting];
      if (gathering.arrived < meeting.members && !result_.was_stuck) return false;
      release = gathering.last;
    }
    for (const Edge& edge : trace_.blocks[seat.block].edges_of(step)) {
      if (edge.source == kNone) continue;
      const int32_t number = result_.first_step[seat.block] + edge.source;
      const StepTime& source = result_.times[number];
      if (!source.is_known()) return false;
      double time = source.end;
      if (edge.kind == Edge::Kind::UnitFlags) {
        // Unit flags pass on a result fractal by fractal, so the two operations run side by side.
        const double done = source.end - (traced(seat, number).subject != kNone ? fitted_.l2_latency : 0);
        time = std::max(source.start, done - step.cycles);
      }
      // The end of a signal is already when it can be seen.
      release.raise({time + (traced(seat, number).is_work() ? rates::kSignalCycles : 0), number});
    }
    return true;
  }

  // Times the first pending step of the pipe, if it can.
  bool time_step(int seat_index, int core_index, PipeState& pipe) {
    allow_interruption();
    Seat& seat = seats_[seat_index];
    CoreState& core = seat.cores[core_index];
    const int32_t number = pipe.pending.front();
    const TracedStep& step = traced(seat, number);
    Moment release;
    if (!find_release(seat, core, step, release)) return false;
    // An unlock that waits passes the mutex on no sooner, but holds up nothing.
    if (step.is_signal() || step.action == Action::Barrier) release.raise(pipe.finished);

    StepTime& time = result_.times[number];
    if (pipe.free.time >= time.start) time = {.start = pipe.free.time, .cause = pipe.free.step, .delay = Delay::Pipe};
    const double released = std::max(time.start, release.time);
    if (release.time > time.start) {
      time.cause = release.step;
      time.delay = Delay::Source;
    }
    if (step.is_wait() || release.time >= time.start) time.source = release.step;
    time.has_started = true;

    if (step.is_signal()) {
      time.end = released + latency_of(step);
      if (step.action == Action::Arrive) arrive(trace_.blocks[seat.block].meetings[step.subject], {time.end, number});
      pipe.pending.pop();
      return true;
    }
    if (step.is_wait()) {
      complete(pipe, released, 0, false);
    } else {
      time.waited = static_cast<float>(std::max(0.0, released - std::max(time.start, pipe.finished.time)));
      time.start = released;
      pipe.has_appointment = step.subject != kNone || (step.pipe == Pipe::MTE1 && step.l1_halves != 0);
      if (pipe.has_appointment) {
        appointments_.push({released, seat_index, step.lane(), number});
      } else {
        // A function that is waiting starts up while the one before it runs.
        const double hidden =
            step.pipe == Pipe::V && step.cycles > 0 && time.delay == Delay::Pipe && pipe.finished.time >= released
                ? rates::kFunctionStartCycles
                : 0;
        const double cycles = cycles_on_chip(trace_.blocks[seat.block], step, 0) - hidden;
        complete(pipe, released + cycles, step.pipe == Pipe::M || step.pipe == Pipe::FIX ? fitted_.cube_latency : 0,
                 true);
      }
    }
    if (step.pipe == Pipe::S && pipe.free.time > core.issue.time) {
      core.issue = pipe.free;
      core.issue_delay = Delay::Issue;
    }
    return true;
  }

  double latency_of(const TracedStep& signal) const {
    if (signal.action == Action::Arrive) return rates::kRendezvousCycles;
    return signal.crosses_cores ? fitted_.cross_core : rates::kSignalCycles;
  }

  double cycles_on_chip(const BlockTrace& block, const TracedStep& step, double miss_share) const {
    if (step.pipe == Pipe::S)
      return step.detail * (fitted_.scalar_access + rates::kArithmeticCycles * step.site->arithmetic);
    if (step.detail != kNone && step.runs(Scope::SimtFunction))
      return cycles_of(block.threads[step.detail], miss_share, fitted_);
    return step.cycles + (step.pipe == Pipe::M ? fitted_.matmul_start : 0);
  }

  void arrive(const Meeting& meeting, const Moment& moment) {
    Gathering& gathering = gatherings_[meeting];
    gathering.last.raise(moment);
    if (++gathering.arrived == meeting.members) wake_all();
  }

  // The first pending step frees its pipe at `free`, and ends `latency` later.
  void complete(PipeState& pipe, double free, double latency, bool is_work) {
    const int32_t number = pipe.pending.front();
    StepTime& time = result_.times[number];
    time.end = is_work ? std::max(free + latency, pipe.finished.time) : free;
    time.overlap = static_cast<float>(std::clamp(pipe.finished.time, time.start, time.end) - time.start);
    pipe.free = {free, number};
    if (is_work) pipe.finished = {time.end, number};
    pipe.pending.pop();
  }

  PipeState& pipe_at(int seat, int lane) { return seats_[seat].cores[lane / kPipeCount].pipes[lane % kPipeCount]; }

  void end_appointment(int seat, int lane, double free, double latency) {
    PipeState& pipe = pipe_at(seat, lane);
    pipe.has_appointment = false;
    complete(pipe, free, latency, true);
    seats_[seat].cores[lane / kPipeCount].active |= 1U << lane % kPipeCount;
    woken_.push_back(seat);
  }

  // Returns false if there is none.
  bool next_event() {
    if (appointments_.empty()) return false;
    const Appointment next = appointments_.top();
    appointments_.pop();
    now_ = std::max(now_, next.time);
    if (next.lane == kSeatIsFree) {
      take_seat(next.seat, {next.time, next.step});
    } else {
      traced(seats_[next.seat], next.step).subject != kNone ? start_transfer(next) : read_l1(next);
    }
    return true;
  }

  void read_l1(const Appointment& start) {
    const TracedStep& step = traced(seats_[start.seat], start.step);
    const PipeState& loads = seats_[start.seat].cores[step.core].pipes[static_cast<int>(Pipe::MTE2)];
    const bool meets = (loads.l1_halves & step.l1_halves) != 0 && loads.finished.time > now_;
    result_.times[start.step].met_load = meets;
    const double cycles = step.cycles * (meets ? rates::kL1ConflictFactor : 1);
    const double latency = std::min(cycles, rates::kL1ToL0.fixed);
    end_appointment(start.seat, start.lane, start.time + cycles - latency, latency);
  }

  void start_transfer(const Appointment& start) {
    const BlockTrace& block = trace_.blocks[seats_[start.seat].block];
    const TracedStep& step = traced(seats_[start.seat], start.step);
    const L2Cache::Traffic traffic = cache_.access(block.transfers_of(step), step.site->op->has(Trait::BypassesL2));
    const auto bytes = static_cast<double>(traffic.bytes), missed = static_cast<double>(traffic.missed);
    const double miss_share = missed > 0 ? missed / bytes : 0;
    const double from_memory = missed + fitted_.write_cost * static_cast<double>(traffic.written) +
                               miss_share * fitted_.row_bytes * static_cast<double>(traffic.rows);
    const double through_l2 = step.is_atomic ? rates::kAtomicStoreFactor * bytes : bytes;
    result_.l2_bytes += traffic.bytes;
    result_.memory_bytes += traffic.missed + traffic.written;

    const double own_cycles = std::max({cycles_on_chip(block, step, miss_share), fitted_.least_transfer,
                                        fitted_.partial_row * static_cast<double>(traffic.partial_rows),
                                        through_l2 / (step.makes_fractals ? fitted_.fractal_rate : rates::kPortRate)});
    double end = std::max(start.time + own_cycles, l2_.serve(now_, through_l2));
    double latency = fitted_.l2_latency;
    if (from_memory > 0) {
      end = std::max(end, memory_.serve(now_, from_memory));
      latency += (missed > 0 ? fitted_.miss_latency : 0) + fitted_.loaded_latency * memory_.load() * memory_.load();
    }
    pipe_at(start.seat, start.lane).l1_halves = step.l1_halves;
    end_appointment(start.seat, start.lane, end, latency);
  }

  const Trace& trace_;
  const rates::Fitted& fitted_;
  Schedule result_;
  std::vector<Seat> seats_;
  std::vector<int> woken_;
  int next_block_ = 0;
  std::map<Meeting, Gathering> gatherings_;

  double now_ = 0;
  std::priority_queue<Appointment, std::vector<Appointment>, std::greater<>> appointments_;
  L2Cache cache_;
  SharedBandwidth l2_{rates::kL2Rate}, memory_{rates::kMemoryRate};
};

}  // namespace

Schedule simulate(const Scenario& scenario, L2Contents* l2_after) { return Simulation(scenario).run(l2_after); }

}  // namespace tilepipe::timing
