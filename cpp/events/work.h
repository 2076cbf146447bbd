// How much the body of a vector or SIMT function has done, for the cycle model.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace tilepipe {

struct RegisterWork {
  static constexpr size_t kMostRuns = 1 << 14;

  // Of an entry of Module::stretches. One that is the whole body of a loop runs many times in a row.
  struct Run {
    int32_t stretch;
    bool is_loop;
    int64_t count;
  };

  // In order, as far as they fit.
  std::vector<Run> path;
  // The instructions of the path, and of all runs.
  double listed = 0, instructions = 0;
};

// Each counts what one thread does once.
struct ThreadWork {
  int64_t threads = 0, instructions = 0, slow_functions = 0;
  int64_t global_loads = 0, atomics = 0, global_atomics = 0;
  // The traffic with global memory: a whole sector wherever a thread leaves that of its neighbour.
  int64_t global_bytes = 0;
};

}  // namespace tilepipe
