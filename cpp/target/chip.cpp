#include "target/chip.h"

#include <array>
#include <stdexcept>

namespace tilepipe {

std::string_view name_of(CoreKind kind) { return kind == CoreKind::Cube ? "cube" : "vector"; }

std::string_view name_of(Pipe pipe) {
  constexpr std::array<std::string_view, kPipeCount + 1> kNames{"S", "V", "M", "MTE1", "MTE2", "MTE3", "FIX", "ALL"};
  return kNames.at(static_cast<int>(pipe));
}

PipeSet pipes_of(CoreKind kind) {
  using enum Pipe;
  return kind == CoreKind::Cube ? PipeSet{S, M, MTE1, MTE2, MTE3, FIX} : PipeSet{S, V, MTE2, MTE3};
}

// Source: the PyPTO Pro manual, page sync_dst.
PipeSet flag_targets(CoreKind kind, Pipe source) {
  using enum Pipe;
  if (!pipes_of(kind).has(source)) return {};
  if (kind == CoreKind::Vector) return pipes_of(kind) - source;
  switch (source) {
    case MTE1: return {MTE2, M, MTE3, FIX};
    case MTE3: return {MTE1, MTE2, S};
    case M: return {MTE1, MTE2, FIX, S};
    case S: return {MTE2, MTE3};
    default: return pipes_of(kind) - source;
  }
}

std::string_view name_of(Space space) {
  constexpr std::array<std::string_view, kOnChipSpaces + 1> kNames{
      "Vec", "Mat", "Left", "Right", "Acc", "Bias", "Scaling", "ScaleLeft", "ScaleRight", "SSBUF", "DDR"};
  return kNames.at(static_cast<int>(space));
}

// Sources: the Ascend C architecture specification for NPU 3510, and the PyPTO Pro manual, page make_tile.
std::string_view name_of(CrossCoreMode mode) {
  constexpr std::array<std::string_view, 4> kNames{"INTER_BLOCK", "INTER_SUBBLOCK", "INTRA_BLOCK", "UNICAST_BLOCK"};
  return kNames.at(static_cast<int>(mode));
}

// Source: the platform files that ship with PyPTO.
const Chip& find_chip(std::string_view name) {
  static constexpr std::array<Chip, 2> kChips{{
      {"950-32", "Ascend950PR_9589", 32, 64},
      {"950-28", "Ascend950PR_9579", 28, 56},
  }};
  for (const Chip& chip : kChips) {
    if (chip.name == name) return chip;
  }
  throw std::invalid_argument(cat("unknown chip ", name));
}

}  // namespace tilepipe
