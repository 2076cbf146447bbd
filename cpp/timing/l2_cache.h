// The L2 cache, during a launch and between launches.
//
// A sector stays until as many others have come in as the cache holds, counted from its last use. One that was written
// goes to memory when that many have come in since the write.
#pragma once

#include <deque>
#include <map>
#include <vector>

#include "target/rates.h"
#include "timing/trace.h"

namespace tilepipe::timing {

// Where an argument lies. The host numbers its allocations, as their addresses differ from run to run.
struct ArgumentPlace {
  int64_t storage = 0, offset = 0, bytes = 0;
};

// Places and times count sectors.
struct L2Contents {
  struct Run {
    int64_t begin, end, last_use;
    bool is_dirty;
  };
  struct Unwritten {
    int64_t since, sectors;
  };

  // The arguments that the program touches, as far as they fit.
  static L2Contents holding(const Program& program, const std::vector<ArgumentPlace>& arguments);
  // Only what a launch with those arguments can meet.
  L2Contents part_for(const std::vector<ArgumentPlace>& arguments) const;
  // Takes in what such a part has become.
  void update(L2Contents part);

  int64_t filled = 0;
  std::map<int64_t, std::vector<Run>> by_storage;
  std::deque<Unwritten> unwritten;
};

class L2Cache {
 public:
  // In whole sectors.
  struct Traffic {
    int64_t bytes = 0, rows = 0;
    // The rows of writes that are shorter than a sector.
    int64_t partial_rows = 0;
    // What must be read from memory, and what is written to it now.
    int64_t missed = 0, written = 0;
  };

  L2Cache(const L2Contents& contents, const std::vector<ArgumentPlace>& arguments);
  Traffic access(std::span<const Transfer> transfers, bool bypasses);
  L2Contents contents() const;

 private:
  // Twice the time of its last use, plus 1 if it is dirty. It starts so that 0 has left the cache.
  using Stamp = uint32_t;
  struct Storage {
    int64_t number;
    std::vector<Stamp> stamps;
  };

  Stamp now() const { return static_cast<Stamp>(2 * (filled_ - origin_)); }

  std::vector<Storage> storages_;
  // By argument: its entry in `storages_`, and its offset.
  std::vector<std::pair<size_t, int64_t>> places_;
  int64_t filled_, origin_;
  std::deque<L2Contents::Unwritten> unwritten_;
};

}  // namespace tilepipe::timing
