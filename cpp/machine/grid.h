// What a launch is given: a program, its arguments, and how many blocks are to run it.
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <optional>
#include <vector>

#include "ir/program.h"
#include "machine/printout.h"

namespace tilepipe {

struct Argument {
  // A tensor or a pointer. No byte outside these is ever touched.
  std::byte* data = nullptr;
  int64_t bytes = 0;
  // A tensor, in elements. See TensorValue for `counts_pairs`.
  std::vector<int64_t> shape;
  bool counts_pairs = false;
  // For a pointer to a strided view, whose whole storage is the argument: the byte at which the view starts.
  int64_t start = 0;
  // A scalar.
  Slot bits = 0;
  // For a copy: how far `data` lies from the address that the host knows, and that a tensor list holds.
  intptr_t moved_by = 0;
};

// Along x, y and z.
using Triple = std::array<int, 3>;

struct LaunchOptions {
  int block_dim = 1;
  int threads = 1;
  // Without it, the only findings are those that stop a block.
  bool check = true;
  EnumSet<Code> ignored;
  const Chip* chip = &find_chip("950-32");
  // Called on the launching thread some twenty times a second, with the number of blocks that have ended. Returns
  // whether to stop, which gives the finding `stopped`.
  std::function<bool(int)> watch;
  // For a SIMT kernel: its blocks, whose product is `block_dim`, and the threads of each.
  Triple grid_extents{1, 1, 1}, thread_extents{1, 1, 1};
  // Whether `block_dim` is not the user's, but that of a launch without brackets.
  bool takes_all_cores = false;
  // For a SIMT kernel: the vector cores that its stream may use. Without a device, those of the chip.
  std::optional<int> core_limit;

  // Whether the threads of SIMT functions run one after the other, and not side by side.
  bool runs_threads_singly = false;

  // Receives what the kernel prints.
  std::shared_ptr<Printout> printout = std::make_shared<Printout>();
};

constexpr int kMaxBlocks = 65535;

struct Grid {
  const Program& program;
  const std::vector<Argument>& arguments;
  const LaunchOptions& options;

  // A block has both of its vector cores only if the kernel also uses the cube core.
  int cores_per_block(CoreKind kind) const {
    return !program.uses(kind) ? 0 : (kind == CoreKind::Vector && program.uses(CoreKind::Cube) ? 2 : 1);
  }
  int cores(CoreKind kind) const { return cores_per_block(kind) * options.block_dim; }
  int vector_cores() const { return options.core_limit.value_or(options.chip->vector_cores); }
  // Whether all blocks fit on the chip at once.
  bool fits_chip() const {
    return cores(CoreKind::Cube) <= options.chip->cube_cores && cores(CoreKind::Vector) <= vector_cores();
  }
};

}  // namespace tilepipe
