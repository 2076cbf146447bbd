#include "check/grid_caches.h"

#include "ir/pass_rules.h"
#include "machine/exec.h"

namespace tilepipe {

void GridCaches::thread_accessed(Exec& launch, const ThreadAccess& access) {
  if (!launch.op().has(Trait::MeetsGrid) || access.granule == ThreadAccess::kUnchanging) return;
  const std::byte* granule = launch.core.grid->arguments[access.memory - kOnChipMemories].data + access.bytes.offset;
  const auto found = writes_->find(granule);
  const bool is_own = found != writes_->end() && found->second.event.block == launch.event.block;
  // Within one round it is a race, or atomics and fences order it.
  if (found != writes_->end() && !is_own && found->second.round < round_) {
    launch.report(kFenceBeforeGridSync,
                  cat("on the device this may not see what another block wrote to ",
                      name_text(launch.module().declarations[access.declaration]), " at ",
                      line_text(found->second.event.location())),
                  access.instruction.site);
  }
  if (access.mode != Mode::Write) return;
  if (!is_own) own_.push_back(granule);
  writes_->insert_or_assign(granule, Write{event_at(access.frame, *access.instruction.site), round_});
}

void GridCaches::threads_synchronised(Exec& launch, const ThreadSync& sync) {
  if (sync.action == ThreadSync::Action::LeaveGrid) ++round_;
  if (sync.action != ThreadSync::Action::FenceAllCores) return;
  for (const std::byte* granule : own_) {
    const auto found = writes_->find(granule);
    if (found != writes_->end() && found->second.event.block == launch.event.block) writes_->erase(found);
  }
  own_.clear();
}

}  // namespace tilepipe
