// Finds races among the pipes and cores of one block, as it runs.
//
// Once a race is reported, the checker goes on as if its help had been followed. So one missing flag gives one finding.
#pragma once

#include <cstddef>
#include <optional>
#include <unordered_map>
#include <vector>

#include "check/access_log.h"
#include "check/race_report.h"
#include "check/scalar_cache.h"
#include "check/thread_order.h"

namespace tilepipe {

class LaunchRaces;

// One memory as the checker sees it. Arguments that alias share one.
struct Watched {
  int index;
  Space space;
  // Where a span's offset 0 lies.
  const std::byte* data;
};

inline bool keeps_own_order(Pipe pipe, Space space) {
  return pipe == Pipe::S || pipe == Pipe::V || space == Space::Scaling;
}

// A scalar read is over once it has been issued.
inline Tick finished_in(const Clock& known, int lane, Mode mode) {
  const int core = lane / kLanesPerCore;
  const bool is_scalar_read = lane == lane_of(core, Pipe::S) && mode == Mode::Read;
  return std::max(known.own[lane], is_scalar_read ? known.own[issue_lane(core)] : 0);
}

class BlockRaces : public Observer {
 public:
  BlockRaces(Block& block, HappensBefore& order, const ThreadOrder& threads)
      : Observer({Topic::End, Topic::Sync, Topic::Accesses, Topic::Threads, Topic::Shortcuts, Topic::PlainChecks,
                  Topic::Plain, Topic::Leases}),
        block_(block),
        order_(order),
        threads_(threads) {}
  // Forgets the last block but keeps its storage.
  void start(LaunchRaces& launch);

  void accessed(Exec& exec, const MemoryAccess& access) override;
  void scattered(Exec& exec, const MemoryAccess& access) override;
  void accesses_ended(Exec& exec, bool completed) override;
  void threads_accessed(Exec& launch, const ThreadAccesses& accesses) override;
  void threads_synchronised(Exec& launch, const ThreadSync& sync) override;
  // In a SIMT launch that orders cores, each thread's access to global memory counts by itself.
  void thread_accessed(Exec& launch, const ThreadAccess& access) override;
  bool is_plain(const PlainOperation& operation) override;
  void plain_begins(const PlainOperation& operation) override;
  bool grants(const Lease& lease) override;
  void used_leases(std::span<const LeasedAccess> accesses) override;
  void synchronised(const Step& step) override;
  void cleaned_cache(const Event& event, bool is_whole, std::optional<Pointer> line) override;
  void block_ended() override;

  // Moves the accesses of a memory out, for the comparison between blocks.
  void export_accesses(int memory, std::vector<Series>& accesses);

  // Whether a fingerprint has been taken of global memory itself, and not of what was written there.
  bool has_read_back_values = false;
  // By core.
  std::array<ScalarCache, kCoresPerBlock> caches;

 private:
  // Global memory has a log for each site and shape, so that the accesses of a loop form series.
  struct LaneLog {
    int lane;
    Mode mode;
    const Site* site;
    int64_t bytes;
    AccessLog log;
  };
  struct Pending {
    Watched memory;
    Access access;
    // For a write that is a plain copy: its source rows.
    const std::byte* source = nullptr;
    int64_t source_step = 0;
    // If the access has only the hull of these bytes.
    std::shared_ptr<const Scatter> scatter;
  };
  struct Conflict {
    Watched memory;
    Access earlier, later;
    Span bytes;
    // For two writes: all bytes that both write. The severity depends on their values, and on whether anything reads
    // them.
    std::vector<Span> ranges;
    std::vector<std::byte> old_bytes;
    bool is_changed = false;
  };

  // The memory as the checker sees it, and the byte there at which it starts. Its index is -1 if nothing writes it.
  std::pair<Watched, int64_t> watched(int memory, const std::byte* data = nullptr) const {
    if (memory >= kOnChipMemories) return arguments_[memory - kOnChipMemories];
    return {{memory, space_of_memory(memory), data}, 0};
  }
  bool may_conflict(const PlainOperation::Part& part, const Event& event, Mode mode);
  void log_plain(const PlainOperation& operation, const PlainOperation::Part& part, Mode mode, Tick tick);
  void log_leased(const Lease& lease, std::span<const LeasedAccess> accesses);
  // False only if check() would find nothing about any of these bytes, for an access of that pipe and mode.
  bool may_conflict(const Watched& memory, const Span& span, const Event& event, Mode mode);
  // `known` is what has finished by the time that the access starts.
  void check(const Watched& memory, Access access, const Clock& known);
  // Returns whether to look at older accesses too.
  bool note_conflict(const Watched& memory, const Access& earlier, const Access& later, const Span& bytes);
  void check_caches(const Watched& memory, const Access& access, const Clock& known);
  void judge_conflicts();
  // Returns whether the conflict was reported with a repair, which the checker then assumes.
  bool judge(Conflict& conflict, const Clock& known, bool counts);
  bool report(const Conflict& conflict, Severity severity, std::string_view reason, bool counts = true);
  bool is_reversed(const Conflict& conflict);
  void resolve_suspects(const Watched& memory, const Access& access);
  AccessLog& log_of(const Watched& memory, int lane, Mode mode, const Site* site, int64_t bytes) {
    if (memory.space != Space::DDR) {
      site = nullptr;
      bytes = 0;
    }
    for (LaneLog& each : lanes_[memory.index]) {
      if (each.lane == lane && each.mode == mode && each.site == site && each.bytes == bytes) return each.log;
    }
    return add_log(memory, lane, mode, site, bytes);
  }
  AccessLog& add_log(const Watched& memory, int lane, Mode mode, const Site* site, int64_t bytes);

  Block& block_;
  HappensBefore& order_;
  const ThreadOrder& threads_;
  LaunchRaces* launch_ = nullptr;
  std::optional<RaceReporter> reporter_;
  bool has_other_blocks_ = false;
  // As watched() gives them.
  std::vector<std::pair<Watched, int64_t>> arguments_;
  // How many of the block's cores have come to a barrier for the whole launch.
  size_t cores_at_barrier_ = 0;
  // By memory.
  std::vector<std::vector<LaneLog>> lanes_;
  // Empty logs that have kept their storage from earlier blocks.
  std::vector<AccessLog> spare_logs_;
  // The accesses of the current operation. They join the logs when it ends, so that it never races with itself.
  std::vector<Pending> pending_;
  std::vector<Conflict> conflicts_;
  // Those that the accesses being told were made under.
  std::vector<const Lease*> leases_;
  // Overwrites within one pipe whose bytes nothing has read yet.
  std::vector<Conflict> suspects_;
  // The writes of SIMT threads are checked when their launch ends. This has what they have overwritten of unordered
  // writes, by address.
  std::unordered_map<const std::byte*, std::byte> before_threads_;
};

}  // namespace tilepipe
