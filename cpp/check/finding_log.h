// Collects findings so that one mistake gives one finding, with a count, whatever order the blocks ran in.
#pragma once

#include <cstdint>
#include <map>
#include <string_view>
#include <tuple>
#include <vector>

#include "check/event.h"

namespace tilepipe {

class FindingLog {
 public:
  // Counts a repeat of the finding between two sites, or of one site twice. `describe` runs only for the first, and
  // returns the finding without its code and severity. `code` must be a literal.
  template <class Describe>
  void report(std::string_view code, Severity severity, const Event& first, const Event& second, Describe describe) {
    if (Finding* fresh = count(code, severity, first, second)) adopt(*fresh, describe());
  }
  void report(std::string_view code, Severity severity, const Event& event, std::string message, std::string help = {});

  // Of a finding that both logs have, the text from the lower block is kept.
  void merge(FindingLog&& other);
  // Errors first, then by line. Findings of one code at the same lines become one.
  std::vector<Finding> take();

 private:
  struct Entry {
    Finding finding;
    int32_t block = 0;
    int64_t order = 0;
  };

  // The finding to fill in, if it is new.
  Finding* count(std::string_view code, Severity severity, const Event& first, const Event& second);
  static void adopt(Finding& finding, Finding&& description);

  std::map<std::tuple<const Site*, const Site*, Severity, std::string_view>, Entry> entries_;
};

}  // namespace tilepipe
