// The Ascend 950 as its public documents describe it: cores, pipes, memories and synchronisation resources.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "support/enum_set.h"

namespace tilepipe {

enum class CoreKind : uint8_t { Cube, Vector };
using CoreSet = EnumSet<CoreKind>;
constexpr CoreSet kAnyCore{CoreKind::Cube, CoreKind::Vector};
std::string_view name_of(CoreKind kind);

// Within a block, core 0 is the cube core and cores 1 and 2 are the vector cores.
constexpr int kCoresPerBlock = 3;
constexpr int kCubeCore = 0;
constexpr int vector_core(int subblock) { return 1 + subblock; }
constexpr CoreKind kind_of_core(int core) { return core == kCubeCore ? CoreKind::Cube : CoreKind::Vector; }

enum class Pipe : uint8_t { S, V, M, MTE1, MTE2, MTE3, FIX, ALL };
// ALL is a spelling of the language, not a pipe.
constexpr int kPipeCount = static_cast<int>(Pipe::ALL);
using PipeSet = EnumSet<Pipe>;
std::string_view name_of(Pipe pipe);

PipeSet pipes_of(CoreKind kind);
// The pipes that can wait for a flag from `source`.
PipeSet flag_targets(CoreKind kind, Pipe source);

constexpr int kFlagIds = 8;
constexpr int kMutexIds = 32;
constexpr int kCrossCoreIds = 16;
// The hard sync_all takes the ids from here on.
constexpr int kUserEventIds = 11;
// The most unconsumed sets that a cross-core counter holds.
constexpr int kCrossCoreCapacity = 15;

// The cores that a cross-core event joins: all cores of one kind, a block's two vector cores, its cube core with both
// of those, or its cube core with one of them.
enum class CrossCoreMode : uint8_t { InterBlock, InterSubblock, IntraBlock, UnicastBlock };
std::string_view name_of(CrossCoreMode mode);
constexpr bool share_counters(CrossCoreMode a, CrossCoreMode b) {
  return a == b || (a >= CrossCoreMode::IntraBlock && b >= CrossCoreMode::IntraBlock);
}

enum class Space : uint8_t { Vec, Mat, Left, Right, Acc, Bias, Scaling, ScaleLeft, ScaleRight, Shared, DDR };
// DDR, the global memory, is the only space off the chip.
constexpr int kOnChipSpaces = static_cast<int>(Space::DDR);
using SpaceSet = EnumSet<Space>;
// As the language spells it.
std::string_view name_of(Space space);

// The smallest piece in which global memory moves. Source: the Ascend C architecture specification for NPU 3510.
constexpr int64_t kSectorBytes = 128;

// A block numbers its memories: each on-chip space, then the second vector core's UB, then the kernel's arguments.
constexpr int kOnChipMemories = kOnChipSpaces + 1;
constexpr int on_chip_memory(Space space, int subblock) {
  return space == Space::Vec && subblock == 1 ? kOnChipSpaces : static_cast<int>(space);
}
constexpr int argument_memory(int argument) { return kOnChipMemories + argument; }
constexpr Space space_of_memory(int memory) {
  if (memory >= kOnChipMemories) return Space::DDR;
  return memory == kOnChipSpaces ? Space::Vec : static_cast<Space>(memory);
}

// What fresh memory holds: a NaN in every float type that has one, and -1 in every integer type.
constexpr std::byte kPoison{0xFF};
// Studies of the checker replace it, to see whether a result depends on fresh memory.
inline std::byte fresh_byte = kPoison;

struct SpaceInfo {
  // As the hardware documents spell it.
  std::string_view hardware_name;
  int64_t size;
  // What is left after the compiler's own reservations.
  int64_t usable;
  // What a tile's address must be a multiple of.
  int64_t alignment;
};
constexpr int64_t kKiB = 1024;
inline constexpr std::array<SpaceInfo, kOnChipSpaces + 1> kSpaces{{
    {"UB", 256 * kKiB, 248 * kKiB, 32},
    {"L1", 512 * kKiB, 512 * kKiB, 32},
    {"L0A", 64 * kKiB, 64 * kKiB, 512},
    {"L0B", 64 * kKiB, 64 * kKiB, 512},
    {"L0C", 256 * kKiB, 256 * kKiB, 64},
    {"the bias buffer", 4 * kKiB, 4 * kKiB, 64},
    {"the fixpipe buffer", 4 * kKiB, 4 * kKiB, 128},
    {"the L0A scale buffer", 4 * kKiB, 4 * kKiB, 32},
    {"the L0B scale buffer", 4 * kKiB, 4 * kKiB, 32},
    {"SSBUF", 3 * kKiB, 3 * kKiB, 4},
    {"global memory", 0, 0, 1},
}};
constexpr const SpaceInfo& info_of(Space space) { return kSpaces[static_cast<int>(space)]; }

// Data moves in units of 32 bytes, and a fractal is 16 such units.
constexpr int64_t kUnitBytes = 32;
constexpr int64_t kFractalRows = 16;
// The size of a register of the vector unit.
constexpr int kRegisterBytes = 256;
// L0C has one unit flag for this many bytes.
constexpr int64_t kUnitFlagBytes = 512;

struct Chip {
  std::string_view name;
  std::string_view device_name;
  int cube_cores;
  int vector_cores;
};
// Throws std::invalid_argument for an unknown name.
const Chip& find_chip(std::string_view name);

}  // namespace tilepipe
