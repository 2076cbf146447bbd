// Finds races between the threads of one SIMT launch.
#pragma once

#include "check/thread_order.h"
#include "events/observer.h"

namespace tilepipe {

class ThreadRaces : public Observer {
 public:
  explicit ThreadRaces(const ThreadOrder& order) : Observer(Topic::Threads), order_(order) {}

  void thread_accessed(Exec& launch, const ThreadAccess& access) override;
  void threads_synchronised(Exec& launch, const ThreadSync& sync) override;

 private:
  // One access. A time of 0 stands for none.
  struct Stamp {
    uint64_t time : 32;
    uint64_t thread : 11;
    uint64_t is_atomic : 1;
    uint64_t instruction : 20;
  };
  // The accesses to one granule that a later one can race with.
  struct Cell {
    Stamp write;
    // Reads and atomics since the write. Usually two can stand for all. Any more go into `more`: reads, then atomics.
    std::array<Stamp, 2> shared;
    std::unique_ptr<std::array<std::vector<Stamp>, 2>> more;
  };
  static constexpr size_t kPageCells = 256;

  void add_shared(Cell& cell, Stamp stamp) const;
  static void report(Exec& launch, const ThreadAccess& access, Stamp earlier, Mode earlier_mode, bool is_harmless);

  const ThreadOrder& order_;
  // Threads whose numbers differ above this bit are in different groups: only a barrier can order them.
  int group_shift_ = 0;
  std::vector<std::vector<Cell>> pages_;
};

}  // namespace tilepipe
