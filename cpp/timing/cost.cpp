#include "timing/cost.h"

#include <algorithm>

#include "ir/geometry.h"
#include "machine/exec.h"
#include "support/integers.h"
#include "target/rates.h"

namespace tilepipe::timing {
namespace {

using namespace rates;

double real(int64_t number) { return static_cast<double>(number); }

double matmul_cycles(const Footprint& footprint) {
  const Touch* lhs = std::ranges::find(footprint, Space::Left, &Touch::space);
  const Touch* rhs = std::ranges::find(footprint, Space::Right, &Touch::space);
  if (lhs == footprint.end() || rhs == footprint.end()) return 0;
  const int64_t macs = round_up(lhs->rows, kFractalRows) * round_up(lhs->cols, unit_elements(lhs->dtype)) *
                       round_up(rhs->cols, kFractalRows);
  return real(macs) / cube_macs(bits_of(lhs->dtype));
}

const Line& path_into(Space space) {
  switch (space) {
    case Space::Left:
    case Space::Right: return kL1ToL0;
    case Space::ScaleLeft:
    case Space::ScaleRight: return kL1ToScale;
    case Space::Bias: return kL1ToBias;
    case Space::Scaling: return kL1ToScaling;
    default: return kUbToL1;
  }
}

// Two destinations are fed at once, so the larger one sets the time.
double transfer_cycles(const Footprint& footprint) {
  auto touches = [&](Space space) { return std::ranges::find(footprint, space, &Touch::space) != footprint.end(); };
  const bool from_l0c = touches(Space::Acc);
  if (!from_l0c && touches(Space::DDR)) return 0;
  double cycles = 0;
  for (const Touch& touch : footprint) {
    if (!touch.writes) continue;
    const int64_t bytes = from_l0c ? std::max(touch.bytes(), 2 * touch.rows * touch.cols) : touch.bytes();
    cycles = std::max(cycles, (from_l0c ? kFromL0C : path_into(touch.space)).at(real(bytes)));
  }
  return cycles;
}

// The operand that takes longest sets the time.
double tile_cycles(const OpDef& def, const Footprint& footprint) {
  double cycles = 0;
  double folds = 0;
  for (const Touch& touch : footprint) {
    const int64_t row_registers = ceil_div(bytes_of(touch.dtype, touch.cols), kRegisterBytes);
    cycles = std::max(cycles, touch.is_flat ? kVectorFlat.at(real(ceil_div(touch.bytes(), kRegisterBytes)))
                                            : kVectorByRows.at(real(touch.rows * row_registers)) +
                                                  kVectorRowCycles * real(touch.rows));
    if (def.cost == Cost::SlowVector)
      cycles = std::max(cycles, kVectorFlat.fixed + real(touch.rows * touch.cols) / kSlowElementsPerCycle);
    if (def.flow == Flow::Reduce && touch.writes && touch.cols == 1) folds = real(touch.rows);
  }
  return cycles + kFoldCycles * folds;
}

// A tile add is such a body, with one store a register, so its line also gives what the ports achieve.
double body_cycles(const BodyCounts& counts) {
  constexpr double kLanesOfFloats = kRegisterBytes / 4.0;
  const double busiest_port = std::max(
      {real(counts.compute) / kComputePorts, real(counts.loads) / kLoadPorts, real(counts.stores) / kStorePorts});
  return kVectorFlat.at(busiest_port) + real(counts.slow_compute) * kLanesOfFloats / kSlowElementsPerCycle;
}

}  // namespace

Touch Touch::of(const Matrix& matrix, Space space, bool writes) {
  const bool is_flat = matrix.rows == 1 || !matrix.has_plain_rows() || matrix.row.stride == matrix.cols;
  return {matrix.rows, matrix.cols, matrix.dtype, space, writes, is_flat};
}

double cycles_of(const Exec& exec, const Footprint& footprint) {
  if (exec.site.body != nullptr) return body_cycles(exec.body_counts);
  switch (exec.event.pipe) {
    case Pipe::S: return kScalarAccessCycles;
    case Pipe::V: return tile_cycles(*exec.op().def, footprint);
    default: return exec.op().def->cost == Cost::Matmul ? matmul_cycles(footprint) : transfer_cycles(footprint);
  }
}

}  // namespace tilepipe::timing
