// Finds races among the pipes and cores of one block, as it runs.
//
// Once a race is reported, the checker goes on as if its help had been followed. So what follows from one missing flag
// is not reported again.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "check/access_log.h"
#include "check/race_report.h"
#include "check/scalar_cache.h"

namespace tilepipe {

class Core;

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
  // The operation's write copies `rows` runs from here, which is faster to read again than what it wrote.
  void note_source(const std::byte* first_run, int64_t step, int64_t rows);
  // After the operation has made all its accesses and written its bytes.
  void finish_operation(Core& core);
  void finish_block();
  // Moves the accesses of a memory out, for the comparison between blocks.
  void export_accesses(int memory, std::vector<Series>& accesses);

  // By core.
  std::array<ScalarCache, kCoresPerBlock> caches;

 private:
  // Global memory has a log for each site and shape, so that the accesses of a loop form series.
  struct Lane {
    int lane;
    Mode mode;
    const Site* site;
    int64_t bytes;
    AccessLog log;
  };
  struct Pending {
    Watched memory;
    Access access;
    const std::byte* source = nullptr;
    int64_t source_step = 0;
  };
  struct Conflict {
    Watched memory;
    Access earlier, later;
    Span bytes;
    // For two writes, whose grade depends on the values and on whether they are used: all common bytes.
    std::vector<Span> ranges;
    std::vector<std::byte> old_bytes;
    bool is_changed = false;
  };

  // Returns whether to look at older accesses too.
  bool note_conflict(const Watched& memory, const Access& earlier, const Access& later, const Span& bytes);
  void check_caches(const Watched& memory, const Access& access, const Clock& known);
  void judge_conflicts(Core& core);
  // Returns whether it was reported in a way that asks for a repair.
  bool judge(Conflict& conflict, const Clock& known, bool counts);
  bool report(const Conflict& conflict, Severity severity, std::string_view reason, bool counts = true);
  bool is_reversed(const Conflict& conflict);
  void resolve_suspects(const Watched& memory, const Access& access);
  AccessLog& log_of(const Watched& memory, const Access& access);

  std::optional<RaceReporter> reporter_;
  // By memory.
  std::vector<std::vector<Lane>> lanes_;
  // The current operation's. They join the logs when it ends, so that it never races with itself.
  std::vector<Pending> pending_;
  std::vector<Conflict> conflicts_;
  // Overwrites within one pipe whose bytes nothing has read yet.
  std::vector<Conflict> suspects_;
};

}  // namespace tilepipe
