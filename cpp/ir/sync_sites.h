// The synchronisation that a kernel's text holds, for explanations and for choosing free ids.
#pragma once

#include <vector>

#include "ir/program.h"

namespace tilepipe {

// In the order of the code. Auto mutex, bar_all and sync_all are left out.
std::vector<SyncSite> find_sync_sites(const Routine& entry);
inline const std::vector<SyncSite>& sync_sites(const Program& program, CoreKind kind) {
  return program.sync_sites[static_cast<int>(kind)];
}
// Where a site, or the operation whose body holds it, is in the code of that kind of core.
int position_of(const Program& program, CoreKind kind, const Site& site);

}  // namespace tilepipe
