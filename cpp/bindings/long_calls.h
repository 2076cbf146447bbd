// Calls into the core that Ctrl-C, or the end of the process, may meet halfway.
//
// Python ends a daemon thread when that thread next takes the GIL, by an unwinding that C++ frames turn into an abort.
// And the process then destroys tables that a launch's workers still read. So before Python shuts down, the long calls
// of other threads are stopped, and those threads sleep until the process is gone.
#pragma once

#include <nanobind/nanobind.h>

namespace tilepipe::bindings {

namespace nb = nanobind;

// Lives as long as such a call. It is made and destroyed with the GIL held.
class LongCall {
 public:
  LongCall();
  ~LongCall();
  LongCall(const LongCall&) = delete;
  LongCall& operator=(const LongCall&) = delete;
};

// A long call that lets other threads run.
class WithoutGil {
  LongCall call_;
  nb::gil_scoped_release release_;
};

// Takes the GIL. Throws what a signal handler raises, as for Ctrl-C, or SystemExit if the process is ending.
void answer_signals();

void end_long_calls_at_exit();

}  // namespace tilepipe::bindings
