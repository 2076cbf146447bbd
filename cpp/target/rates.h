// How fast the Ascend 950PR is taken to be. Times are in cycles. Each figure names its source, or says that it is
// fitted (by benchmarks/calibrate.py) or an estimate. None was measured by this project.
//
//   [platform]  the platform files that ship with PyPTO, 950*.ini
//   [manual]    hicann/pypto: the tutorial on cube computation
//   [spec]      hicann/asc-devkit: the architecture specification and the constraints of NPU 3510
//   [peaks]     hicann/asc-devkit: the appendices on the theoretical performance of cube and vector instructions
//   [paths]     hicann/asc-devkit: tests/perf/load_data_perf and tests/perf/fixpipe_perf
//   [copy]      hicann/asc-devkit: the best-practice example 04_memory_access/data_copy
//   [samples]   hicann/cann-samples: the story that is named
// These three give the figures of a simulator:
//   [formulas]  hw-native-sys/pto-isa: include/pto/costmodel/a5/formula_costmodel
//   [core]      hw-native-sys/pto-isa: include/pto/costmodel/a5/VfSim/params
//   [threads]   hw-native-sys/pto-isa: kernels/manual/a5/engram_simt
#pragma once

#include <array>
#include <cstdint>

#include "target/chip.h"

namespace tilepipe::rates {

// [platform]
constexpr double kCyclesPerMicrosecond = 1650;
// [samples] By how much a task outlasts its cores, in each story that gives both times.
constexpr double kLaunchCycles = 1.4 * kCyclesPerMicrosecond;

// A duration that grows with the size of the work.
struct Line {
  double fixed, per_unit;
  constexpr double at(double units) const { return fixed + per_unit * units; }
};

// ---- The cube core

// [peaks] Multiply-adds per cycle, by the bits of an operand.
constexpr double cube_macs(int bits) { return bits == 32 ? 256 : 4096.0 * 16 / bits; }
constexpr double kHf32Macs = 2048;

// [paths] Per byte. The fixed parts are taken to be latencies, which overlap the next move.
constexpr Line kL1ToL0{30, 1.0 / 256};
constexpr Line kL1ToScale{30, 1.0 / 32};
constexpr Line kL1ToBias{20, 1.0 / 32};
constexpr Line kL1ToScaling{26, 1.0 / 32};
// [paths] Per byte that reaches one destination. Output of one byte an element moves at half of this rate.
constexpr Line kFromL0C{26, 1.0 / 128};
// [spec] for the rate; the fixed part is an estimate.
constexpr Line kUbToL1{30, 1.0 / 128};

// [manual] Each half of L1 has banks of its own.
constexpr int64_t kL1HalfBytes = int64_t{256} << 10;
// [samples] matmul_story: how much longer a read takes while a load writes the same half.
constexpr double kL1ConflictFactor = 270.0 / 233;

// ---- Tile operations

// [formulas] Per register where the rows are adjacent, and else per register and for each row.
struct TileRate {
  Line flat, by_rows;
  double per_row;
};
constexpr TileRate kOneSource{{53, 1.06}, {50, 1.10}, 4.5};
constexpr TileRate kTwoSources{{55, 1.25}, {44, 1.87}, 2.9};
constexpr TileRate kConversion{{52, 1.31}, {52, 1.31}, 4.5};
constexpr TileRate kSelection{{59, 1.93}, {49, 2.46}, 1.4};
// For FP32. Narrower elements take as long each.
constexpr TileRate kSlowFunction{{63, 1.97}, {61, 1.86}, 2.5};
constexpr TileRate kTwoSlowFunctions{{76, 4.03}, {76, 4}, 0};
// Estimate, from the latencies below.
constexpr TileRate kRowReduction{{70, 2}, {70, 2}, 8};
// Estimate: one lane from each group of banks.
constexpr double kIndexedLanesPerCycle = 8;
// [samples] moe_init_routing_story, from the trace of a simulator.
constexpr double kSortedElementsPerCycle = 4096.0 / 1900;

// ---- Vector functions

// [core] From its start until an instruction that needs the result can start, and for how long it holds its unit.
struct InstructionRate {
  int latency, busy;
};
constexpr InstructionRate kQuick{2, 1}, kAddition{3, 1}, kProduct{4, 1}, kSpread{8, 1}, kFold{16, 1};
// For FP32. Narrower lanes take as long each.
constexpr InstructionRate kSlow{13, 4};
constexpr InstructionRate kLoad{6, 1}, kStore{11, 1};
// [core] The instructions that can start in one cycle, be dispatched in one, and wait for their operands at once.
constexpr int kComputePorts = 2, kFoldPorts = 1, kLoadPorts = 2, kStorePorts = 1, kDispatchWidth = 5, kWindow = 58;
// [core] To start a function and to drain it. The start overlaps the function before.
constexpr double kFunctionStartCycles = 23, kFunctionDrainCycles = 12;
// [formulas] To enter an inner loop, which is what a row costs a tile operation.
constexpr double kLoopEntryCycles = 4;
// [peaks] An access whose blocks are not adjacent moves 128 bytes a cycle.
constexpr int kStridedAccessCycles = 2;
// Estimate: UB is taken to spread its blocks over as many groups of banks as [manual] says that L1 does.
constexpr int kBankGroups = 8;

// ---- SIMT functions

// [samples] moe_init_routing_story, from the trace of a simulator: a short launch, and a sector of a scattered gather.
constexpr double kThreadLaunchCycles = 600, kThreadSectorCycles = 20000.0 / 8192;
// [threads] For one instruction of a warp, when there are warps enough.
constexpr double kWarpInstructionCycles = 1;
// Estimates: the same for a warp that is alone, and what an elementary function adds.
constexpr double kLoneWarpInstructionCycles = 4, kWarpFunctionCycles = 8;
// Estimate: the loads from global memory that a thread has under way at once.
constexpr double kLoadsOfAThread = 2;

// ---- Global memory

// [copy] In bytes per cycle for the whole chip: 1.6 TB/s and 5.2 TB/s.
constexpr double kMemoryRate = 1.6e6 / kCyclesPerMicrosecond;
constexpr double kL2Rate = 5.2e6 / kCyclesPerMicrosecond;
// [platform] For one pipe. The file gives no unit, so bytes per cycle is our reading.
constexpr double kPortRate = 100;
// [platform]
constexpr int64_t kL2Bytes = int64_t{128} << 20;
// Estimate: an atomic store reads each sector as well.
constexpr double kAtomicStoreFactor = 2;

// ---- The scalar unit

// [spec] By Pipe: the operations that can wait for it. The scalar unit has no queue.
constexpr std::array<int, kPipeCount> kQueueDepth{1, 32, 16, 32, 16, 16, 32};
// Estimates: the time to issue an operation with its addresses, to issue a sync, to go round a loop, and for one
// operator.
constexpr float kIssueCycles = 8, kIssueSyncCycles = 1, kLoopCycles = 4, kArithmeticCycles = 1;
// Estimates: from a signal to its wait, within a core and between blocks.
constexpr double kSignalCycles = 10, kRendezvousCycles = 500;

// ---- Fitted

struct Fitted {
  // From the last byte of a transfer leaving its pipe to the transfer being complete: if it has found all in L2, what a
  // miss adds, and what a fully loaded memory adds to that.
  double l2_latency = 317, miss_latency = 308, loaded_latency = 598;
  // The time of the memory for a byte that is written, over that for one that is read.
  double write_cost = 1.56;
  // The least time for which a transfer to or from global memory holds its pipe.
  double least_transfer = 39.5;
  // What each row of a transfer adds to the bytes that it takes from memory.
  double row_bytes = 11.7;
  // The bytes per cycle of a load that makes fractals.
  double fractal_rate = 91.5;
  // For each row of a store that is shorter than a sector.
  double partial_row = 9.18;
  // Added to each matmul, and from the end of a matmul or a move out of L0C to its result being there.
  double matmul_start = 16.7, cube_latency = 107;
  // From a signal to its wait on another core of the block.
  double cross_core = 227;
  // For the scalar unit to read or write one element.
  double scalar_access = 22.2;
  // For the atomic of one SIMT thread.
  double thread_atomic = 1.07;
};

}  // namespace tilepipe::rates
