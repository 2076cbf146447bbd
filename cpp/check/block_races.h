// Finds races among the pipes and cores of one block, as it runs.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "check/race_report.h"

namespace tilepipe {

// One memory as the checker sees it. Arguments that alias share one.
struct Watched {
  int index;
  Space space;
  // Where a span's offset 0 lies.
  const std::byte* data;
};

class BlockRaces {
 public:
  // Forgets the last block but keeps its storage.
  void reset(int memories, const RaceReporter& reporter);

  // Before the operation touches the bytes. `known` is what has finished by the time that it starts.
  void access(const Watched& memory, Access access, const Clock& known);
  // For an instruction whose writes were reported only after it had made them: they did change bytes.
  void note_changed(const Site* site);
  // After the operation has made all its accesses and written its bytes.
  void finish_operation();
  void finish_block();
  // Moves the accesses of a memory out, for the comparison between blocks.
  void export_accesses(int memory, std::vector<Access>& accesses);

 private:
  struct Lane {
    int lane;
    Mode mode;
    AccessLog log;
  };
  struct Pending {
    Watched memory;
    Access access;
  };
  // Two unordered writes, whose grade depends on the values and on whether they are used.
  struct Overwrite {
    Watched memory;
    Access earlier, later;
    std::vector<Span> ranges;
    std::vector<std::byte> old_bytes;
    bool is_changed = false;
  };

  // Returns whether to look at older accesses too.
  bool judge(const Watched& memory, const Access& earlier, const Access& later, const Span& bytes, const Clock& known);
  void settle(Overwrite& overwrite);
  void resolve_suspects(const Watched& memory, const Access& access);
  void report(const Overwrite& overwrite, Severity severity, std::string_view reason) const;
  AccessLog& log_of(int memory, const Access& access);

  std::optional<RaceReporter> reporter_;
  // By memory.
  std::vector<std::vector<Lane>> lanes_;
  // The current operation's. They join the logs when it ends, so that it never races with itself.
  std::vector<Pending> pending_;
  std::vector<Overwrite> overwrites_;
  // Overwrites within one pipe whose bytes nothing has read yet.
  std::vector<Overwrite> suspects_;
};

}  // namespace tilepipe
