#include "timing/slices.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace tilepipe::timing {
namespace {

int64_t nanoseconds(double cycles) { return std::llround(cycles * 1000 / rates::kCyclesPerMicrosecond); }

double start_of(const TracedStep& step, const StepTime& time) {
  return step.is_signal() ? time.end : std::min(time.shown_start(), time.end);
}

// Under auto mutex or unit flags, an operation waits and signals with no steps for that.
struct Drawn {
  bool itself = false, own_wait = false, own_signal = false;

  int count() const { return (itself ? 1 : 0) + (own_wait ? 1 : 0) + (own_signal ? 1 : 0); }
};

// By step.
std::vector<Drawn> find_drawn(const Timeline& timeline) {
  std::vector<Drawn> drawn(timeline.schedule.times.size());
  timeline.for_each_step([&](int, int32_t number, const TracedStep& step, const StepTime& time) {
    const bool stalls = step.is_wait() && time.end - time.shown_start() >= 1;
    if (!step.is_work() && !stalls && step.action != Step::Action::Wait) return;
    drawn[number].itself = true;
    drawn[number].own_wait = time.waited >= 1;
    if (time.source == kNone) return;
    drawn[time.source].itself = true;
    const TracedStep& source = timeline.traced(time.source);
    if (drawn[number].own_wait && source.is_work() && timeline.schedule.times[time.source].end < time.start)
      drawn[time.source].own_signal = true;
  });
  return drawn;
}

// The time before which the seat has at most `limit` slices.
double find_cutoff(const Timeline& timeline, const std::vector<Drawn>& drawn, int seat, int64_t limit) {
  std::vector<double> starts;
  timeline.for_each_step([&](int block, int32_t number, const TracedStep& step, const StepTime& time) {
    if (timeline.schedule.seats[block] == seat)
      starts.insert(starts.end(), drawn[number].count(), start_of(step, time));
  });
  std::ranges::nth_element(starts, starts.begin() + limit);
  return starts[limit];
}

}  // namespace

Slices slice(const Timeline& timeline, int64_t limit) {
  const Schedule& schedule = timeline.schedule;
  const std::vector<Drawn> drawn = find_drawn(timeline);
  std::vector<int64_t> counts(schedule.seat_count);
  timeline.for_each_step([&](int block, int32_t number, const TracedStep&, const StepTime&) {
    counts[schedule.seats[block]] += drawn[number].count();
  });

  const int slowest = schedule.last_step == kNone ? 0 : schedule.seats[timeline.block_of(schedule.last_step)];
  const bool is_cut = counts[slowest] > limit;
  const double cutoff = is_cut ? find_cutoff(timeline, drawn, slowest, limit) : std::numeric_limits<double>::infinity();
  int seats_kept = 0;
  int64_t total = counts[slowest];
  while (seats_kept < schedule.seat_count && (total += seats_kept == slowest ? 0 : counts[seats_kept]) <= limit)
    ++seats_kept;

  Slices slices;
  std::vector<int32_t> slice_of(schedule.times.size(), kNone);
  // Rounding must not make neighbours overlap.
  std::vector<int64_t> track_ends(timeline.tracks.size());
  timeline.for_each_step([&](int block, int32_t number, const TracedStep& step, const StepTime& time) {
    const int seat = schedule.seats[block];
    if (!drawn[number].itself || (seat >= seats_kept && seat != slowest) || start_of(step, time) >= cutoff) return;
    Slice next{Slice::Kind::Signal,  number, block, timeline.track_of(block, step), nanoseconds(start_of(step, time)),
               nanoseconds(time.end)};
    if (drawn[number].own_wait) {
      const int64_t begin = std::max(nanoseconds(time.start - time.waited), track_ends[next.track]);
      track_ends[next.track] = std::max(next.start, begin);
      slices.kept.push_back({Slice::Kind::Wait, number, block, next.track, begin, track_ends[next.track]});
    }
    if (step.is_signal()) {
      // Within the wait that it ends, so that its arrow points forwards.
      next.start = --next.end;
    } else {
      next.kind = step.is_work() ? Slice::Kind::Work : Slice::Kind::Wait;
      next.start = std::max(next.start, track_ends[next.track]);
      track_ends[next.track] = next.end = std::max(next.end, next.start);
    }
    slice_of[number] = static_cast<int32_t>(slices.kept.size());
    slices.kept.push_back(next);
    if (!drawn[number].own_signal) return;
    next.kind = Slice::Kind::Signal;
    next.start = --next.end;
    slices.kept.push_back(next);
  });
  for (Slice& each : slices.kept) {
    const int32_t source = schedule.times[each.step].source;
    if (source == kNone || slice_of[source] == kNone) continue;
    each.source = slice_of[source] + (each.kind == Slice::Kind::Wait && drawn[source].own_signal ? 1 : 0);
  }

  const int64_t all = std::accumulate(counts.begin(), counts.end(), int64_t{0});
  if (std::ssize(slices.kept) == all) return slices;
  slices.left_out = cat(all - std::ssize(slices.kept), " of ", all, " events are not shown: those of ");
  const int hidden = schedule.seat_count - seats_kept - (slowest >= seats_kept ? 1 : 0);
  std::vector<std::string> parts;
  if (hidden > 0) parts.push_back(cat(hidden, " of the ", schedule.seat_count, " blocks that run side by side"));
  if (is_cut) parts.push_back(cat("the time from ", nanoseconds(cutoff), " ns on"));
  slices.left_out += cat(join(parts, ", and of "), ". The figures cover all of them.");
  return slices;
}

}  // namespace tilepipe::timing
