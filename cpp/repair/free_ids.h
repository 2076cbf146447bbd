// The ids of flags, events and mutexes that some kernels leave free.
#pragma once

#include "repair/study.h"
#include "repair/sync.h"

namespace tilepipe::repair {

class FreeIds {
 public:
  explicit FreeIds(const Part& part);

  // The first id of each sync. Empty if there are too few.
  std::optional<std::vector<int>> assign(std::span<const Sync> syncs) const;

  // A bit for each id that is in use.
  uint32_t events = 0, mutexes = 0;

 private:
  using Route = std::tuple<CoreKind, Pipe, Pipe>;

  std::map<Route, uint32_t> flags_;
};

}  // namespace tilepipe::repair
