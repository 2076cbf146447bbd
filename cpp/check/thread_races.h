// Finds races between the threads of one SIMT launch.
//
// Between two barriers, most granules are only read, or belong to one thread. Bitmaps show that for a whole crowd at
// once, and a log keeps who touched what. Only when they cannot tell is the log replayed into ThreadCells.
#pragma once

#include "check/thread_cells.h"
#include "events/observer.h"

namespace tilepipe {

class ThreadRaces : public Observer {
 public:
  explicit ThreadRaces(const ThreadOrder& order) : Observer(Topic::Threads), order_(order) {}

  void threads_accessed(Exec& launch, const ThreadAccesses& accesses) override;
  void threads_synchronised(Exec& launch, const ThreadSync& sync) override;

 private:
  struct Entry {
    const Instruction* instruction;
    Mode mode;
    Tick time;
    // Their lists are not kept here, but start at these positions in those of the region. -1 stands for no list.
    Crowd threads;
    Indices elements;
    int64_t first_thread, first_element;
    int64_t origin;
    int32_t width;
    Span hull;
    // Whether each of its granules has been touched by one thread only.
    bool is_exclusive;
  };
  // What has happened in a region since the last barrier.
  struct History {
    // -1 while it is not in use.
    int32_t memory = -1;
    std::array<GranuleSet, kModeCount> touched;
    std::vector<Entry> log;
    std::vector<uint16_t> threads;
    // From the lowest of their entry.
    std::vector<uint32_t> elements;
    // How much of the log is not paid for by granules that were new.
    int64_t wasted_bytes = 0;
    // Whether the cells have taken over.
    bool is_exact = false;
    ThreadCells cells;

    void clear();
  };

  History& history_of(const ThreadRegion& region);
  // Returns false if the accesses may race.
  bool pass_quickly(History& history, const ThreadAccesses& accesses) const;
  static bool is_same(const History& history, const Entry& entry, const ThreadAccesses& accesses);
  void replay(Exec& launch, History& history, const ThreadRegion& region) const;

  const ThreadOrder& order_;
  // They keep their storage from one launch to the next.
  std::vector<History> histories_;
};

}  // namespace tilepipe
