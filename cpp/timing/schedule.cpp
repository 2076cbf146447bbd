// Each core runs ahead as far as its times are known. Only global memory and the hand-over of cores couple blocks
// in time, so only those are events.
#include "timing/schedule.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

#include "support/interruption.h"
#include "support/ring.h"
#include "timing/memory_system.h"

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
  // While its first step streams to or from global memory: the bandwidths that have yet to serve it, and the
  // earliest end that the pipe itself allows.
  bool is_streaming = false;
  int unserved = 0;
  double port_end = 0;
};

struct CoreState {
  std::array<PipeState, kPipeCount> pipes;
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
  Simulation(const Trace& trace, const rates::Fitted& fitted) : trace_(trace), fitted_(fitted) {}

  Schedule run() {
    prepare();
    for (int seat = 0; seat < result_.seat_count; ++seat) take_seat(seat, {fitted_.launch});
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
    return std::move(result_);
  }

 private:
  // A transfer starts on a pipe, or, for kSeatIsFree in place of the pipe, the seat's block has ended with `step`.
  struct Appointment {
    double time;
    int seat, lane;
    int32_t step;
    bool operator>(const Appointment& other) const {
      return std::tie(time, seat, lane) > std::tie(other.time, other.seat, other.lane);
    }
  };
  static constexpr int kSeatIsFree = -1;
  static constexpr int kPipesPerSeat = kCoresPerBlock * kPipeCount;

  void prepare() {
    int32_t steps = 0;
    bool meets = false;
    for (const BlockTrace& block : trace_.blocks) {
      result_.first_step.push_back(steps);
      steps += static_cast<int32_t>(block.steps.size());
      meets = meets || !block.meetings.empty();
    }
    const int blocks = static_cast<int>(trace_.blocks.size());
    const int room = trace_.program->uses(CoreKind::Cube) ? trace_.chip->cube_cores : trace_.chip->vector_cores;
    result_.times.resize(steps);
    result_.seats.resize(blocks);
    result_.exceeds_chip = meets && blocks > room;
    result_.seat_count = meets ? blocks : std::min(blocks, room);
    result_.start = result_.end = fitted_.launch;
    seats_.resize(result_.seat_count);
  }

  void take_seat(int index, const Moment& from) {
    if (next_block_ == std::ssize(trace_.blocks)) return;
    Seat& seat = seats_[index];
    seat.block = next_block_++;
    result_.seats[seat.block] = index;
    for (CoreState& core : seat.cores) {
      core.cursor = 0;
      core.issue = from;
      core.issue_delay = Delay::Issue;
      for (PipeState& pipe : core.pipes) {
        pipe.queued.clear();
        pipe.free = pipe.finished = {};
      }
    }
    woken_.push_back(index);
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
    for (bool moved = true; moved;) {
      moved = false;
      for (int core = 0; core < kCoresPerBlock; ++core) {
        moved = issue(seat, core) || moved;
        for (PipeState& pipe : seat.cores[core].pipes) {
          while (!pipe.pending.empty() && !pipe.is_streaming && time_step(index, core, pipe)) moved = true;
        }
      }
    }
    leave_if_ended(index);
  }

  void leave_if_ended(int index) {
    Seat& seat = seats_[index];
    const BlockTrace& block = trace_.blocks[seat.block];
    Moment end;
    for (int i = 0; i < kCoresPerBlock; ++i) {
      const CoreState& core = seat.cores[i];
      if (core.cursor < std::ssize(block.steps)) return;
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
    const std::vector<TracedStep>& steps = trace_.blocks[seat.block].steps;
    bool issued = false;
    for (; core.cursor < std::ssize(steps) && core.pipes[0].pending.empty(); ++core.cursor) {
      const TracedStep& step = steps[core.cursor];
      if (step.core != index || !step.ran) continue;
      const int32_t number = result_.first_step[seat.block] + core.cursor;
      PipeState& pipe = core.pipes[static_cast<int>(step.pipe)];
      if (step.is_work() && step.pipe != Pipe::S) {
        if (!make_room(core, pipe, rates::kQueueDepth[static_cast<int>(step.pipe)])) break;
        pipe.queued.push() = number;
      }
      core.issue.time += step.issue_cycles;
      result_.times[number] = {.start = core.issue.time, .cause = core.issue.step, .delay = core.issue_delay};
      pipe.pending.push() = number;
      issued = true;
    }
    return issued;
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
    for (const int32_t local : step.awaits) {
      if (local == kNone) continue;
      const int32_t number = result_.first_step[seat.block] + local;
      const StepTime& source = result_.times[number];
      if (!source.is_known()) return false;
      double time = source.end;
      if (step.is_work()) {
        // Unit flags pass on a result fractal by fractal, so the two operations run side by side.
        const double done = source.end - (traced(seat, number).subject != kNone ? fitted_.memory_latency : 0);
        time = std::max(source.start, done - step.cycles) + rates::kSignalCycles;
      }
      release.raise({time, number});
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
    } else if (time.start = released; step.subject == kNone) {
      complete(pipe, released + step.cycles + (step.pipe == Pipe::M ? fitted_.matmul_start : 0), 0, true);
    } else {
      pipe.is_streaming = true;
      appointments_.push({released, seat_index, core_index * kPipeCount + static_cast<int>(step.pipe), number});
    }
    if (step.pipe == Pipe::S && pipe.free.time > core.issue.time) {
      core.issue = pipe.free;
      core.issue_delay = Delay::Issue;
    }
    return true;
  }

  static double latency_of(const TracedStep& signal) {
    if (signal.action == Action::Arrive) return rates::kRendezvousCycles;
    return signal.crosses_cores ? rates::kCrossCoreCycles : rates::kSignalCycles;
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

  // Returns false if there is none.
  bool next_event() {
    SharedBandwidth& sooner = memory_.next_end() < l2_.next_end() ? memory_ : l2_;
    const double end = sooner.next_end();
    if (!appointments_.empty() && appointments_.top().time < end) {
      const Appointment next = appointments_.top();
      appointments_.pop();
      now_ = std::max(now_, next.time);
      next.lane == kSeatIsFree ? take_seat(next.seat, {next.time, next.step}) : start_transfer(next);
      return true;
    }
    if (std::isinf(end)) return false;
    now_ = end;
    const int user = sooner.finish();
    PipeState& pipe = pipe_at(user / kPipesPerSeat, user % kPipesPerSeat);
    if (--pipe.unserved > 0) return true;
    pipe.is_streaming = false;
    complete(pipe, std::max(now_, pipe.port_end), fitted_.memory_latency, true);
    woken_.push_back(user / kPipesPerSeat);
    return true;
  }

  void start_transfer(const Appointment& start) {
    const Seat& seat = seats_[start.seat];
    const TracedStep& step = traced(seat, start.step);
    const L2Cache::Traffic traffic = cache_.access(&trace_.blocks[seat.block].transfers[step.subject]);
    result_.l2_bytes += traffic.bytes;
    result_.memory_bytes += traffic.missed;
    PipeState& pipe = pipe_at(start.seat, start.lane);
    pipe.port_end = start.time + std::max({static_cast<double>(step.cycles), fitted_.least_transfer,
                                           static_cast<double>(traffic.bytes) / rates::kPortRate});
    pipe.unserved = traffic.missed > 0 ? 2 : 1;
    const int user = start.seat * kPipesPerSeat + start.lane;
    l2_.start(now_, traffic.bytes, user);
    if (traffic.missed > 0) memory_.start(now_, traffic.missed, user);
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

Schedule simulate(const Trace& trace, const rates::Fitted& fitted) { return Simulation(trace, fitted).run(); }

}  // namespace tilepipe::timing
