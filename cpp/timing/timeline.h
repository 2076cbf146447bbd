// A trace with its predicted times, and what can be read from them. Times are in cycles.
#pragma once

#include <string>
#include <vector>

#include "support/interruption.h"
#include "timing/schedule.h"

namespace tilepipe::timing {

// One pipe of one core of the chip.
struct Track {
  std::string core;
  Pipe pipe;
  double busy = 0;
};

// The time for which a pipe stood still at one site, because of the work at another.
struct Stall {
  const TracedStep* waiter;
  const TracedStep* culprit;
  // "a mutex"
  std::string_view through;
  // Summed over the launch.
  double cycles = 0;
  int64_t count = 0;
};

// One step of the critical path, and the part of the path that it accounts for.
struct Leg {
  int32_t step;
  double start, end;
};

class Timeline {
 public:
  // Both must outlive it.
  Timeline(const Scenario& simulated, const Schedule& times);

  int block_of(int32_t step) const;
  const TracedStep& traced(int32_t step) const;
  // An index into `tracks`.
  int track_of(int block, const TracedStep& step) const;
  // The work that delayed the signal which a step waited for, or else that signal. kNone if it waited for nothing.
  int32_t culprit_of(int32_t step) const;
  // Calls `visit(block, number, traced, time)` for each step that has a time. Those of one track come in order.
  template <class Visit>
  void for_each_step(Visit&& visit) const {
    for (int block = 0; block < std::ssize(trace->blocks); ++block) {
      int32_t number = schedule.first_step[block];
      for (const TracedStep& step : trace->blocks[block].steps) {
        if (const StepTime& time = schedule.times[number]; time.is_known()) {
          allow_interruption();
          visit(block, number, step, time);
        }
        ++number;
      }
    }
  }

  const Scenario& scenario;
  const Trace* const trace;
  const Schedule& schedule;
  std::vector<Track> tracks;
  // In order of time. The gaps between its legs are the scalar unit's.
  std::vector<Leg> critical_path;
  std::vector<bool> is_critical;
  // The longest first.
  std::vector<Stall> stalls;
  // Sentences on what the prediction does not cover.
  std::vector<std::string> left_out;
  // Whether every block ran to its end and was traced in full.
  bool is_complete = true;

 private:
  void make_tracks();
  void find_critical_path();
  void measure_tracks();
  void list_omissions();

  // By seat, core and pipe.
  std::vector<int> track_numbers_;
};

}  // namespace tilepipe::timing
