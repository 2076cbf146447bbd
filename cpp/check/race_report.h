// Words a race as a story with two sides.
#pragma once

#include <vector>

#include "check/access_log.h"
#include "check/finding_log.h"

namespace tilepipe {

struct Race {
  const Access& earlier;
  const Access& later;
  // The first bytes that both touch.
  Span bytes;
  Severity severity = Severity::Error;
  // Why the grade is what it is, if that is not plain.
  std::string_view reason;
};

// Why two unordered writes are only a note.
constexpr std::string_view kEqualValues = "both write the same values in this run, so their order does not matter";

class RaceReporter {
 public:
  // `argument_offsets` gives each kernel argument's place in the buffer that it shares with its aliases.
  RaceReporter(const Module& module, const std::vector<int64_t>& argument_offsets, FindingLog& log)
      : module_(module), argument_offsets_(argument_offsets), log_(log) {}

  void report(const Race& race) const;

 private:
  Finding describe(const Race& race) const;
  bool is_argument(int declaration) const { return declaration < module_.parameter_count; }

  const Module& module_;
  const std::vector<int64_t>& argument_offsets_;
  FindingLog& log_;
};

}  // namespace tilepipe
