#include "timing/timeline.h"

#include <algorithm>
#include <map>
#include <tuple>

namespace tilepipe::timing {
namespace {

using Action = Step::Action;

constexpr std::array kOrderOfData{Pipe::S, Pipe::MTE2, Pipe::MTE1, Pipe::M, Pipe::V, Pipe::FIX, Pipe::MTE3};

int place_of(int seat, int core, Pipe pipe) {
  return (seat * kCoresPerBlock + core) * kPipeCount + static_cast<int>(pipe);
}

std::string_view means_of(const BlockTrace& block, const TracedStep& step, int32_t source) {
  auto is_mutex = [&](const Edge& edge) { return edge.source == source && edge.kind == Edge::Kind::Mutex; };
  switch (step.action) {
    case Action::Wait: return step.crosses_cores ? "a cross-core event" : "a flag";
    case Action::Lock: return "a mutex";
    case Action::Depart: return "a rendezvous";
    case Action::Work: return std::ranges::any_of(block.edges_of(step), is_mutex) ? "a mutex" : "the unit flags";
    default: return "a barrier";
  }
}

}  // namespace

Timeline::Timeline(const Scenario& simulated, const Schedule& times)
    : scenario(simulated), trace(simulated.trace.get()), schedule(times) {
  make_tracks();
  find_critical_path();
  measure_tracks();
  list_omissions();
}

int Timeline::block_of(int32_t step) const {
  return static_cast<int>(std::ranges::upper_bound(schedule.first_step, step) - schedule.first_step.begin()) - 1;
}

const TracedStep& Timeline::traced(int32_t step) const {
  const int block = block_of(step);
  return trace->blocks[block].steps[step - schedule.first_step[block]];
}

int Timeline::track_of(int block, const TracedStep& step) const {
  return track_numbers_[place_of(schedule.seats[block], step.core, step.pipe)];
}

int32_t Timeline::culprit_of(int32_t step) const {
  int32_t source = schedule.times[step].source;
  while (source != kNone && !traced(source).is_work() && schedule.times[source].source != kNone)
    source = schedule.times[source].source;
  return source;
}

// Each core gets a track for S, and for each pipe that any core of its kind uses.
void Timeline::make_tracks() {
  std::array<std::array<bool, kPipeCount>, 2> is_used{{{true}, {true}}};
  for_each_step([&](int, int32_t, const TracedStep& step, const StepTime&) {
    is_used[static_cast<int>(kind_of_core(step.core))][static_cast<int>(step.pipe)] = true;
  });
  track_numbers_.assign(place_of(schedule.seat_count, 0, Pipe::S), kNone);
  const bool is_mixed = trace->program->uses(CoreKind::Cube);
  for (int seat = 0; seat < schedule.seat_count; ++seat) {
    for (int core = 0; core < kCoresPerBlock; ++core) {
      const CoreKind kind = kind_of_core(core);
      const bool exists = trace->program->uses(kind) && (is_mixed || core == vector_core(0));
      const int number = kind == CoreKind::Vector && is_mixed ? 2 * seat + core - vector_core(0) : seat;
      for (const Pipe pipe : kOrderOfData) {
        if (!exists || !is_used[static_cast<int>(kind)][static_cast<int>(pipe)]) continue;
        track_numbers_[place_of(seat, core, pipe)] = static_cast<int>(tracks.size());
        tracks.push_back({cat(kind, " ", number), pipe});
      }
    }
  }
}

void Timeline::find_critical_path() {
  is_critical.resize(schedule.times.size());
  double now = schedule.end;
  Delay delay = Delay::Pipe;
  for (int32_t number = schedule.last_step; number != kNone; number = schedule.times[number].cause) {
    const StepTime& time = schedule.times[number];
    const TracedStep& step = traced(number);
    is_critical[number] = true;
    // A queue has room as soon as its oldest operation starts.
    const double end = std::min(now, delay == Delay::Queue ? time.start : time.end);
    double start = time.start;
    if (!step.is_work() && time.delay == Delay::Source) start = schedule.times[time.source].end;
    if (start < end) critical_path.push_back({number, start, end});
    now = std::min(start, end);
    delay = time.delay;
  }
  std::ranges::reverse(critical_path);
}

void Timeline::measure_tracks() {
  std::map<std::tuple<const Site*, Pipe, const Site*, std::string_view>, size_t> known;
  std::vector<double> idle_since(tracks.size(), schedule.start);
  auto add_stall = [&](const TracedStep& waiter, int32_t culprit, std::string_view through, double cycles) {
    if (cycles < 1 || culprit == kNone) return;
    const TracedStep& other = traced(culprit);
    const auto [entry, is_new] = known.try_emplace({waiter.site, waiter.pipe, other.site, through}, stalls.size());
    if (is_new) stalls.push_back({&waiter, &other, through});
    stalls[entry->second].cycles += cycles;
    ++stalls[entry->second].count;
  };
  for_each_step([&](int block, int32_t number, const TracedStep& step, const StepTime& time) {
    const int track = track_of(block, step);
    tracks[track_of(block, {.core = step.core})].busy += step.issue_cycles;
    if (step.is_signal()) return;
    const double idle = time.start - idle_since[track];
    idle_since[track] = std::max(idle_since[track], time.end);
    // Issue runs ahead until some queue is full, which matters only if that starves the critical path.
    if (time.delay == Delay::Queue && is_critical[number]) add_stall(step, time.cause, "a full queue", idle);
    if (step.is_work()) tracks[track].busy += time.end - time.shown_start();
    if (time.delay != Delay::Source) return;
    add_stall(step, culprit_of(number), means_of(trace->blocks[block], step, time.source - schedule.first_step[block]),
              step.is_work() ? time.waited : time.end - time.shown_start());
  });
  for (int block = 0; block < std::ssize(trace->blocks); ++block) {
    for (uint8_t core = 0; core < kCoresPerBlock; ++core) {
      const int track = track_of(block, {.core = core});
      if (track != kNone) tracks[track].busy += trace->blocks[block].trailing_cycles[core];
    }
  }
  std::ranges::stable_sort(stalls, std::greater{}, &Stall::cycles);
}

void Timeline::list_omissions() {
  const auto cut = std::ranges::count_if(trace->blocks, [](const BlockTrace& block) { return block.dropped > 0; });
  is_complete = cut == 0 && !trace->halted;
  if (cut > 0) {
    int64_t dropped = 0;
    for (const BlockTrace& block : trace->blocks) dropped += block.dropped;
    left_out.push_back(cat("The last ", dropped, " steps of ", cut, cut == 1 ? " block" : " blocks",
                           " are missing, as a block's trace holds ", kMaxTraced / std::ssize(trace->blocks),
                           " steps and transfers. The predicted time is too short."));
  }
  if (trace->halted) left_out.emplace_back("The launch did not run to its end, and the timeline stops where it did.");
  if (schedule.was_stuck && is_complete)
    left_out.emplace_back("Queues were taken to be deeper than the chip's: with theirs, the kernel would hang.");
  if (schedule.exceeds_chip)
    left_out.emplace_back("Blocks that meet were all given cores at once, which is more than the chip has.");
  if (std::ranges::any_of(trace->blocks, &BlockTrace::has_polled))
    left_out.emplace_back("Time spent polling global memory is not predicted.");
}

}  // namespace tilepipe::timing
