// Runs a program on its arguments. This is the one place that knows every observer.
#pragma once

#include "check/garbage/global_marks.h"
#include "inspect/coverage.h"
#include "machine/grid.h"
#include "timing/trace.h"

namespace tilepipe {

// What to keep of a launch, beyond its findings.
struct Recording {
  // The trace from which a timeline is predicted.
  bool trace = false;
  // Receives what ran.
  inspect::Coverage* coverage = nullptr;
  // Makes one more observer for a block, or null. Threads call it at the same time. The trace may be null.
  std::function<std::unique_ptr<Observer>(Block&, const timing::Trace*)> make_observer;
};

struct LaunchResult {
  std::vector<Finding> findings;
  // Whether a block could not run to its end, as after a deadlock.
  bool halted = false;
  // Null unless it was asked for. It refers to the program.
  std::shared_ptr<const timing::Trace> trace;
  // The options of the run that gave the values. A launch that has raced is run again with others.
  int threads = 1;
  bool ran_threads_singly = false;
  bool is_out_of_memory = false;
};

LaunchResult launch(const Program& program, const std::vector<Argument>& arguments, const LaunchOptions& options,
                    const Recording& recording = {}, const std::vector<ArgumentMarks>& marks = {});

}  // namespace tilepipe
