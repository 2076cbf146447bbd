// Runs a program on its arguments.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "ir/program.h"
#include "machine/printout.h"

namespace tilepipe {

namespace timing {
struct Trace;
}

struct Argument {
  // A tensor or a pointer. No byte outside these is ever touched.
  std::byte* data = nullptr;
  int64_t bytes = 0;
  // A tensor, in elements. See TensorValue for `counts_pairs`.
  std::vector<int64_t> shape;
  bool counts_pairs = false;
  // A scalar.
  Slot bits = 0;
};

struct LaunchOptions {
  int block_dim = 1;
  int threads = 1;
  // Without it, only what stops a block is reported.
  bool check = true;
  const Chip* chip = &find_chip("950-32");
  // Called on the launching thread some twenty times a second, with the number of blocks that have ended. Returns
  // whether to stop, which gives the finding `stopped`.
  std::function<bool(int)> watch;
  // Whether to keep the trace from which a timeline is predicted.
  bool trace = false;
  // Receives what the kernel prints.
  std::shared_ptr<Printout> printout = std::make_shared<Printout>();
};

struct LaunchResult {
  std::vector<Finding> findings;
  // Whether a block could not run to its end, as after a deadlock.
  bool halted = false;
  // Null unless it was asked for. It refers to the program.
  std::shared_ptr<const timing::Trace> trace;
};

constexpr int kMaxBlocks = 65535;

LaunchResult launch(const Program& program, const std::vector<Argument>& arguments, const LaunchOptions& options);

}  // namespace tilepipe
