// How fast the Ascend 950PR is taken to be. Times are in cycles. Each figure names its source, or says that it is
// fitted (by benchmarks/calibrate.py --fit) or an estimate. None was measured by this project.
//
//   [platform]  the platform files that ship with PyPTO, 950*.ini
//   [spec]      hicann/asc-devkit: the architecture specification and the constraints of NPU 3510
//   [peaks]     hicann/asc-devkit: the appendices on the theoretical performance of cube and vector instructions
//   [paths]     hicann/asc-devkit: tests/perf/load_data_perf and tests/perf/fixpipe_perf
//   [copy]      hicann/asc-devkit: the best-practice example 04_memory_access/data_copy
//   [formulas]  hw-native-sys/pto-isa: include/pto/costmodel/a5, whose figures come from a simulator
#pragma once

#include <array>
#include <cstdint>

#include "target/chip.h"

namespace tilepipe::rates {

// [platform]
constexpr double kCyclesPerMicrosecond = 1650;

// A duration that grows with the size of the work.
struct Line {
  double fixed, per_unit;
  constexpr double at(double units) const { return fixed + per_unit * units; }
};

// [peaks] Multiply-adds per cycle, by the bits of an operand.
constexpr double cube_macs(int bits) { return bits == 32 ? 256 : 4096.0 * 16 / bits; }

// [paths] Per byte.
constexpr Line kL1ToL0{30, 1.0 / 256};
constexpr Line kL1ToScale{30, 1.0 / 32};
constexpr Line kL1ToBias{20, 1.0 / 32};
constexpr Line kL1ToScaling{26, 1.0 / 32};
// [paths] Per byte that reaches one destination. Output of one byte an element moves at half of this rate.
constexpr Line kFromL0C{26, 1.0 / 128};
// [spec] for the rate; the fixed part is an estimate.
constexpr Line kUbToL1{30, 1.0 / 128};

// [formulas] Per register, of a tile add whose rows are adjacent, and of one whose rows are not.
constexpr Line kVectorFlat{55, 1.25};
constexpr Line kVectorByRows{44, 1.87};
constexpr double kVectorRowCycles = 2.9;
// [peaks] Of exp, ln, sqrt and div.
constexpr double kSlowElementsPerCycle = 16;
// [formulas] Instructions that a vector function can start in one cycle.
constexpr double kComputePorts = 2, kLoadPorts = 2, kStorePorts = 1;
// Estimate: folding the lanes of one register, for each result of a reduction along rows.
constexpr double kFoldCycles = 8;

// [copy] In bytes per cycle for the whole chip: 1.6 TB/s and 5.2 TB/s.
constexpr double kMemoryRate = 1.6e6 / kCyclesPerMicrosecond;
constexpr double kL2Rate = 5.2e6 / kCyclesPerMicrosecond;
// [platform] For one pipe. The file gives no unit, so bytes per cycle is our reading.
constexpr double kPortRate = 100;
// [platform]
constexpr int64_t kL2Bytes = int64_t{128} << 20;
// [spec] The smallest piece in which global memory moves.
constexpr int64_t kSectorBytes = 128;

// [spec] By Pipe: the operations that can wait for it. The scalar unit has no queue.
constexpr std::array<int, kPipeCount> kQueueDepth{1, 32, 16, 32, 16, 16, 32};

// Estimates: the scalar unit's time to issue an operation with its addresses, to issue a sync, to go round a loop,
// to do anything else that is no plain arithmetic, and to reach memory.
constexpr float kIssueCycles = 8, kIssueSyncCycles = 1, kLoopCycles = 4, kScalarCycles = 1, kScalarAccessCycles = 20;
// Estimates: from a signal to its wait, within a core, within a block and between blocks.
constexpr double kSignalCycles = 10, kCrossCoreCycles = 100, kRendezvousCycles = 500;

// Fitted.
struct Fitted {
  // From the launch to the first instruction, with the time that the launch takes to end.
  double launch = 5635;
  // From the last byte of a transfer leaving its pipe to the transfer being complete.
  double memory_latency = 610;
  // The least time for which a transfer to or from global memory holds its pipe.
  double least_transfer = 39;
  // Added to each matmul.
  double matmul_start = 0;
};

}  // namespace tilepipe::rates
