// For each granule of one region, the accesses of SIMT threads that a later one can race with.
#pragma once

#include <deque>

#include "check/access.h"
#include "check/thread_order.h"

namespace tilepipe {

class ThreadCells {
 public:
  void clear();
  // Reports the races of these accesses, and then keeps them.
  void check(Exec& launch, const ThreadOrder& order, const ThreadAccesses& accesses);
  // Keeps accesses of an earlier time, which are known to race with none before them.
  void recall(Exec& launch, const ThreadOrder& order, Tick time, const ThreadAccesses& accesses);

 private:
  // One access. A time of 0 stands for none.
  struct Stamp {
    uint64_t time : 32;
    uint64_t thread : 11;
    uint64_t is_atomic : 1;
    uint64_t instruction : 20;
  };
  struct Cell {
    Stamp write;
    // Reads and atomics since the write. Usually two can stand for all. Any more go into `more`: reads, then atomics.
    std::array<Stamp, 2> shared;
    std::unique_ptr<std::array<std::vector<Stamp>, 2>> more;
  };
  static constexpr int64_t kPageCells = 64;
  struct Page {
    int64_t number;
    std::array<Cell, kPageCells> cells;
  };

  // Calls `visit(cell, stamp, position, part)` for each granule of each access.
  template <class Visit>
  void for_each_cell(Exec& launch, Tick time, const ThreadAccesses& accesses, Visit visit);
  // `is_superseded(old)` tells whether all that races with that read or atomic races with this access too.
  template <class Superseded>
  static void keep(Cell& cell, Stamp stamp, const ThreadAccesses& accesses, int group_shift, Superseded is_superseded);
  static void keep_more(Cell& cell, Stamp stamp);
  static bool keeps_value(const Cell& cell, Stamp stamp, const ThreadAccesses& accesses, int position, int part);
  static void report(Exec& launch, const ThreadAccesses& accesses, int position, Stamp earlier, Mode earlier_mode,
                     bool is_harmless);

  std::deque<Page> pages_;
  // By number, or null.
  std::vector<Page*> directory_;
};

}  // namespace tilepipe
