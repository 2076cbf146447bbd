// The sync that a script's author has written: which lines belong together, and which of those do not balance.
#pragma once

#include "repair/study.h"

namespace tilepipe::repair {

// Lines that can only be taken out together.
struct SyncFamily {
  std::vector<LocationRef> lines;
  // Some set lacks its wait, some lock its unlock, or the other way round.
  bool is_broken = false;
  bool stops_all_pipes = false;
};

// A set before a loop that starts with a wait, or a wait after one that ends with a set.
struct LoopEnd {
  int gap;
  CoreKind kind;
  bool sets;
  Pipe source, target;
  int id;

  auto operator<=>(const LoopEnd&) const = default;
};

// Only those that ran.
std::vector<SyncFamily> find_sync_families(const Study& study);
std::vector<LoopEnd> find_missing_loop_ends(const Study& study);

}  // namespace tilepipe::repair
