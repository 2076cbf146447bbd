// Checks that a kernel follows the rules of flags, mutexes and cross-core counters, and leaves none of them in use.
#pragma once

#include "check/happens_before.h"

namespace tilepipe {

class Protocol : public Observer {
 public:
  Protocol(Block& block, HappensBefore& order)
      : Observer({Topic::End, Topic::Issue, Topic::Sync, Topic::Shortcuts}), block_(block), order_(order) {}
  void start();

  void issued(const Step& step, bool is_queued) override;
  void synchronised(const Step& step) override;
  void block_ended() override;

 private:
  // INTER_BLOCK, INTER_SUBBLOCK and the hard sync_all share one bank of ids, which is followed in program order.
  struct SharedId {
    CrossCoreMode mode = CrossCoreMode::InterBlock;
    // Sets less waits.
    int64_t balance = 0;
    Event last;
  };

  void check_set(const Channel& flag, const Event& event);
  void check_unlock(const Step& step);
  void use_id(const Event& event, CrossCoreMode mode, int id, bool sets);
  void pass_barrier(const Event& barrier, CoreSet kinds);
  void report_leftover_signals();
  void report_pair(Severity severity, const Event& first, const char* first_role, const Event& second,
                   const char* second_role, const std::string& message, const std::string& help);
  void report_barrier_clash(const Event& pending, const Event& barrier, int id);
  // An error if the counter does overflow, and a warning if it only may.
  void report_overflow(const std::string& counter, const Event& set, Severity severity);

  Block& block_;
  HappensBefore& order_;
  // By core and id.
  std::map<std::pair<int, int>, SharedId> ids_;
  // By core, how often it has come to a hard sync_all for both kinds of core.
  std::array<int64_t, kCoresPerBlock> barriers_{};
  // By channel, a counter's latest waits. Wait number n is at n % kCrossCoreCapacity.
  std::map<size_t, std::array<TickedEvent, kCrossCoreCapacity>> recent_waits_;
};

}  // namespace tilepipe
