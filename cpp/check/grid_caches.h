// The barrier of a SIMT kernel's grid orders its blocks, but does not make their data caches agree. This finds a plain
// write that another block uses afterwards, with no `threadfence` of the writing block in between.
#pragma once

#include <unordered_map>
#include <vector>

#include "events/observer.h"

namespace tilepipe {

class GridCaches : public Observer {
 public:
  struct Write {
    Event event;
    // The grid's barriers before it.
    int64_t round;
  };
  // By granule, the writes that no fence has followed. The blocks of such a kernel take turns, so it needs no lock.
  using Writes = std::unordered_map<const std::byte*, Write>;

  GridCaches() : Observer(Topic::Threads) {}
  void start(Writes& launch) {
    writes_ = &launch;
    own_.clear();
    round_ = 0;
  }

  void thread_accessed(Exec& launch, const ThreadAccess& access) override;
  void threads_synchronised(Exec& launch, const ThreadSync& sync) override;

 private:
  Writes* writes_ = nullptr;
  // The granules that this block has put there.
  std::vector<const std::byte*> own_;
  int64_t round_ = 0;
};

}  // namespace tilepipe
