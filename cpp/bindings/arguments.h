// What a launch, a kept launch and a watched run all take from Python.
#pragma once

#include "bindings/bindings.h"
#include "machine/grid.h"

namespace tilepipe::bindings {

// Each is a scalar's bits, or (address, bytes, shape, counts_pairs, start). The caller keeps the arrays alive. A device
// tensor adds the marks of its storage, and its offset there.
std::vector<Argument> to_arguments(const nb::list& objects);

// `shape` is the blocks and the SIMT threads along x, y and z, whether the launch had no brackets, and the stream's
// limit.
LaunchOptions to_options(const nb::tuple& shape, int threads, std::string_view chip);

// For LaunchOptions::watch: answers signals, and stops the run once `is_over()` is true.
std::function<bool(int)> until(nb::handle is_over);

}  // namespace tilepipe::bindings
