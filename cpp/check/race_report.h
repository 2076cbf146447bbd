// Words a race as a story with two sides: what was touched, why the sync that is there does not help, and what to add.
#pragma once

#include <vector>

#include "check/access.h"
#include "events/finding_log.h"
#include "machine/launch_state.h"

namespace tilepipe {

struct Race {
  // What decides the help, beyond where the two accesses run.
  enum class Cause : uint8_t { NoOrder, NotCleaned, StaleLine, SharedLine };

  // In the order that the kernel seems to intend.
  const Access& earlier;
  const Access& later;
  // The first bytes that both touch.
  Span bytes;
  Severity severity = Severity::Error;
  // The reason for the severity, if it is not obvious.
  std::string_view reason;
  Cause cause = Cause::NoOrder;
};

// Why two unordered writes are only a note, and a scalar write only a warning.
constexpr std::string_view kEqualValues = "both write the same values in this run, so their order does not matter";
constexpr std::string_view kScalarWrite =
    "the scalar write is issued first, but only a flag or mutex from S promises that it has landed";

class RaceReporter {
 public:
  RaceReporter(const LaunchState& launch, FindingLog& log) : launch_(launch), program_(launch.program), log_(log) {}

  // Races of one operation with one other pipe of its core are one finding, as one flag mends them; `counts` is true
  // for only the first of them. Returns false if a comment silences the race.
  bool report(const Race& race, bool counts = true);
  const Program& program() const { return program_; }

 private:
  Finding describe(const Race& race);
  std::string extent_text(const Race& race) const;

  const LaunchState& launch_;
  const Program& program_;
  FindingLog& log_;
  // So that the help of two findings never takes one event id.
  int events_advised_ = 0;
};

}  // namespace tilepipe
