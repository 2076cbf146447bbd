#include "bindings/long_calls.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace tilepipe::bindings {
namespace {

using namespace std::chrono_literals;

// A call may sit in the user's callback, which cannot be stopped.
constexpr auto kPatience = 2s;

std::atomic<bool> is_exiting = false;
std::atomic<int> threads_in_calls = 0;
thread_local bool runs_the_exit = false;
thread_local int open_calls = 0;

bool must_leave() { return is_exiting && !runs_the_exit; }

[[noreturn]] void sleep_for_good() {
  PyEval_SaveThread();
  while (true) std::this_thread::sleep_for(1h);
}

void stop_other_threads() {
  is_exiting = true;
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (threads_in_calls > (open_calls > 0 ? 1 : 0) && std::chrono::steady_clock::now() < deadline) {
    const nb::gil_scoped_release release;
    std::this_thread::sleep_for(1ms);
  }
}

}  // namespace

LongCall::LongCall() {
  if (open_calls++ > 0) return;
  if (must_leave()) sleep_for_good();
  ++threads_in_calls;
}

LongCall::~LongCall() {
  if (--open_calls > 0) return;
  --threads_in_calls;
  if (must_leave()) sleep_for_good();
}

void answer_signals() {
  const nb::gil_scoped_acquire acquire;
  if (must_leave()) PyErr_SetNone(PyExc_SystemExit);
  if (must_leave() || PyErr_CheckSignals() != 0) throw nb::python_error();
}

void end_long_calls_at_exit() {
  pthread_atfork(nullptr, nullptr, [] { threads_in_calls = open_calls > 0 ? 1 : 0; });
  // Another exit handler may still wait for a thread's launch. Python drops the handlers' arguments after the last has
  // run, and also in a child of `multiprocessing`, where none has run.
  const nb::capsule dropped_last(&is_exiting, [](void* /*unused*/) noexcept {
    if (runs_the_exit) stop_other_threads();
  });
  nb::module_::import_("atexit").attr("register")(nb::cpp_function([](nb::handle /*unused*/) { runs_the_exit = true; }),
                                                  dropped_last);
}

}  // namespace tilepipe::bindings
