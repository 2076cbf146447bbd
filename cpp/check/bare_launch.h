// A launch without brackets takes all cores, even for a kernel that was written for one. Each block then does the same
// work, and the device gives the right values, unless the kernel changes what it has read or written before.
//
// Equal writes are a note in any launch. This finds the reads that are as harmless: those of bytes which their own
// block has written, in a buffer of which no core writes a byte twice. Whichever write they see has the same value, or
// the writes are a race of their own.
#pragma once

#include <map>
#include <mutex>
#include <set>

#include "events/observer.h"

namespace tilepipe {

class Block;
struct Grid;

// The blocks of a launch share it.
class BareLaunch {
 public:
  // Makes notes of the harmless races between blocks, and says in the help of all where the blocks come from.
  void explain(const Grid& grid, std::vector<Finding>& findings) const;

 private:
  friend class OwnWrites;

  struct Reads {
    bool are_of_own_writes = true;
    std::set<int> buffers;
  };

  bool is_harmless(const Place& read) const;

  std::mutex mutex_;
  std::map<const Location*, Reads> reads_;
  std::set<int> rewritten_buffers_;
};

class OwnWrites : public Observer {
 public:
  explicit OwnWrites(Block& block)
      : Observer({Topic::Accesses, Topic::End, Topic::Shortcuts, Topic::Plain, Topic::Leases}), block_(block) {}
  void start(BareLaunch& launch);

  void accessed(Exec& exec, const MemoryAccess& access) override;
  void scattered(Exec& exec, const MemoryAccess& access) override {
    if (!written_.empty()) Observer::scattered(exec, access);
  }
  void plain_begins(const PlainOperation& operation) override;
  void used_leases(std::span<const LeasedAccess> accesses) override;
  void block_ended() override;

 private:
  // From the start of each run of written bytes to its end. No two of them touch.
  using Runs = std::map<int64_t, int64_t>;

  void note(const Event& event, int memory, Mode mode, const Span& bytes);

  Block& block_;
  BareLaunch* launch_ = nullptr;
  struct Written {
    Runs by_block;
    std::array<Runs, kCoresPerBlock> by_core;
  };
  // By buffer. Only those that the kernel may both read and write have an entry.
  std::map<int, Written> written_;
  std::map<const Location*, BareLaunch::Reads> reads_;
  std::set<int> rewritten_buffers_;
};

}  // namespace tilepipe
