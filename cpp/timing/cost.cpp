#include "timing/cost.h"

#include <algorithm>
#include <cmath>

#include "ir/geometry.h"
#include "support/integers.h"
#include "timing/register_model.h"

namespace tilepipe::timing {
namespace {

using namespace rates;

double real(int64_t number) { return static_cast<double>(number); }

double matmul_cycles(const Footprint& footprint, const Control& control) {
  const Touch* lhs = std::ranges::find(footprint, Space::Left, &Touch::space);
  const Touch* rhs = std::ranges::find(footprint, Space::Right, &Touch::space);
  if (lhs == footprint.end() || rhs == footprint.end()) return 0;
  const int64_t macs = round_up(lhs->rows, kFractalRows) * round_up(lhs->cols, unit_elements(lhs->dtype)) *
                       round_up(rhs->cols, kFractalRows);
  return real(macs) / (lhs->dtype == DType::FP32 && control.hf32 ? kHf32Macs : cube_macs(bits_of(lhs->dtype)));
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

// How the vector unit goes through the operands of a tile operation.
struct Traversal {
  Traversal(const Op& op, const Footprint& footprint) {
    const Touch& first = footprint.touches[0];
    for (const Touch& touch : footprint) {
      reduces_rows = reduces_rows || (op.def->flow == Flow::Reduce && touch.writes && touch.cols == 1);
      // A row or a column stands beside whole tiles in a broadcast or a reduction.
      const bool is_line = touch.rows != first.rows || (touch.cols == 1) != (first.cols == 1);
      goes_by_rows = goes_by_rows || !touch.is_flat || is_line;
      converts = converts || bits_of(touch.dtype) != bits_of(first.dtype);
      rows = std::max(rows, touch.rows);
      elements = std::max(elements, touch.rows * touch.cols);
    }
    for (const Touch& touch : footprint) registers = std::max(registers, registers_of(touch));
    for (const Touch& touch : footprint) sources += !touch.writes && touch.rows * touch.cols == elements ? 1 : 0;
  }

  int64_t registers_of(const Touch& touch) const {
    return goes_by_rows ? touch.rows * ceil_div(bytes_of(touch.dtype, touch.cols), kRegisterBytes)
                        : ceil_div(touch.bytes(), kRegisterBytes);
  }
  // `weight` is how many times the rate's work each register takes.
  double at(const TileRate& rate, double weight = 1) const {
    const double units = weight * real(registers);
    return goes_by_rows ? rate.by_rows.at(units) + rate.per_row * real(rows) : rate.flat.at(units);
  }

  int64_t rows = 0, elements = 0, registers = 0;
  // The operands that are read anew for each register.
  int sources = 0;
  bool goes_by_rows = false, reduces_rows = false, converts = false;
};

Duration tile_duration(const Op& op, const Footprint& footprint) {
  if (footprint.count == 0) return {};
  const Traversal walk(op, footprint);
  const double lanes_over_fp32 = std::max(1.0, 32.0 / bits_of(footprint.touches[0].dtype));
  switch (op.def->cost) {
    case Cost::Slow: return {walk.at(kSlowFunction, lanes_over_fp32)};
    case Cost::TwiceSlow: return {walk.at(kTwoSlowFunctions, lanes_over_fp32)};
    case Cost::Select: return {walk.at(kSelection)};
    case Cost::Indexed: return {kTwoSources.flat.fixed + real(walk.elements) / kIndexedLanesPerCycle};
    case Cost::Sort: return {kTwoSources.flat.fixed + real(walk.elements) / kSortedElementsPerCycle};
    default: break;
  }
  if (walk.reduces_rows) return {walk.at(kRowReduction)};
  // Between plain rows and fractals, each register goes to blocks that lie apart.
  const auto [near, far] = std::ranges::minmax(footprint, {}, &Touch::block_stride);
  if (near.block_stride == 1 && far.block_stride > 1) {
    const double registers = real(far.rows * ceil_div(bytes_of(far.dtype, far.cols), kRegisterBytes));
    return {kOneSource.flat.fixed + registers * strided_access_cycles(far.block_stride),
            registers * conflict_cycles_of(far.block_stride)};
  }
  if (walk.sources >= 2) return {walk.at(kTwoSources, (walk.sources + 1) / 3.0)};
  return {walk.at(walk.converts ? kConversion : kOneSource)};
}

}  // namespace

Touch Touch::of(const Matrix& matrix, Space space, bool writes) {
  const bool is_plain = matrix.has_plain_rows();
  const bool is_flat = matrix.rows == 1 || !is_plain || matrix.row.stride == matrix.cols;
  const int64_t stride = is_plain ? 1 : bytes_of(matrix.dtype, matrix.col.block_stride) / kUnitBytes;
  return {matrix.rows, matrix.cols, matrix.dtype, space, writes, is_flat, std::max<int64_t>(stride, 1)};
}

Duration duration_of(const Op& op, const Footprint& footprint, const Control& control) {
  if (op.pipe == Pipe::V) return tile_duration(op, footprint);
  return {op.def->cost == Cost::Matmul ? matmul_cycles(footprint, control) : transfer_cycles(footprint)};
}

// Whichever takes longest: all warps on the shared units, their traffic, or the path of one thread.
double cycles_of(const ThreadWork& work, double miss_share, const Fitted& fitted) {
  constexpr double kWarpLanes = 32;
  const double threads = real(std::max<int64_t>(work.threads, 1));
  const double lanes = threads / std::ceil(threads / kWarpLanes);
  const double latency = fitted.l2_latency + miss_share * fitted.miss_latency;
  const double units =
      (real(work.instructions) * kWarpInstructionCycles + real(work.slow_functions) * kWarpFunctionCycles) / lanes +
      real(work.atomics + work.global_atomics) * fitted.thread_atomic;
  const double traffic = real(work.global_bytes) / kSectorBytes * kThreadSectorCycles;
  const double path = (real(work.instructions) * kLoneWarpInstructionCycles +
                       real(work.global_loads + work.global_atomics) * latency / kLoadsOfAThread) /
                      threads;
  return kThreadLaunchCycles + std::max({units, traffic, path});
}

}  // namespace tilepipe::timing
