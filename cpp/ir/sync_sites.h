// The synchronisation that a kernel's text holds, for explanations and for choosing free ids.
#pragma once

#include <optional>
#include <vector>

#include "ir/program.h"

namespace tilepipe {

struct SyncSite {
  SyncKind kind;
  const Site* site;
  // The pipe that it acts on, and for a flag the pipe at its other end.
  Pipe pipe = Pipe::ALL, peer = Pipe::ALL;
  // Empty if it is known only while running.
  std::optional<int64_t> id;
  CrossCoreMode mode = CrossCoreMode::IntraBlock;
  // The index of its instruction.
  int position = 0;

  const LocationRef& location() const { return site->op->location; }
};

// In the order of the code. Auto mutex, bar_all and sync_all are left out.
std::vector<SyncSite> sync_sites(const Program& program, CoreKind kind);
// Where a site, or the operation whose body holds it, is in the code of that kind of core.
int position_of(const Program& program, CoreKind kind, const Site& site);

}  // namespace tilepipe
