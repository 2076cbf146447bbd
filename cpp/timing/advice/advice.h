// Notes on how a kernel could be simpler or faster. Each makes its change in a copy of the trace, and simulates that.
#pragma once

#include <functional>
#include <vector>

#include "timing/timeline.h"

namespace tilepipe::timing {

// None unless the timeline is complete.
std::vector<Finding> advise(const Timeline& timeline);

// A change must save this part of the launch to be worth a note.
constexpr double kWorthwhileShare = 0.02;

class Adviser {
 public:
  using Change = std::function<void(Trace&)>;
  // Some of the candidates, by their numbers, and the launch's cycles with those changes.
  struct Choice {
    std::vector<size_t> chosen;
    double cycles = 0;
  };

  explicit Adviser(const Timeline& timeline) : timeline(timeline), trace(*timeline.trace) {}

  double cycles_with(const Change& change) const;
  bool is_worthwhile(double cycles, double share = kWorthwhileShare) const;
  // Changes often help only together, so this makes all, and takes back each that adds little. It gives none if they
  // save less than that share.
  Choice choose(std::vector<size_t> candidates, const std::function<void(Trace&, size_t)>& make,
                double share = kWorthwhileShare) const;
  // The message is `change`, and then the times before and after it.
  Finding& note(Code code, std::string_view change, double cycles, std::string help, std::vector<Place> places);

  const Timeline& timeline;
  const Trace& trace;
  std::vector<Finding> notes;
};

// From 0 to below `count`.
std::vector<size_t> numbers_below(size_t count);
Place place_of(const TracedStep& step, std::string role);

void advise_on_buffers(Adviser& adviser);
void advise_on_syncs(Adviser& adviser);
void advise_on_rows(Adviser& adviser);
void advise_on_banks(Adviser& adviser);
void advise_on_cores(Adviser& adviser);

}  // namespace tilepipe::timing
