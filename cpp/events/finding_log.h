// Collects findings so that one mistake gives one finding, with a count, whatever order the blocks ran in.
#pragma once

#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

#include "events/event.h"

namespace tilepipe {

struct Breach;

class FindingLog {
 public:
  // What makes two reports one finding.
  struct Key {
    Code code;
    Severity severity;
    const Site* first;
    const Site* second;
    int variant = 0;

    auto operator<=>(const Key&) const = default;
  };

  // The finding, with a count of 0 if it is new. The caller fills it in and counts it.
  Finding& find(const Key& key, int block);

  // Counts a repeat of the finding between two sites, or of one site twice. `describe` runs only for the first, and
  // returns the finding without its code and severity.
  template <class Describe>
  void report(Code code, Severity severity, const Event& first, const Event& second, Describe describe) {
    Finding& finding = find({code, severity, first.site, second.site}, second.block);
    if (finding.count++ == 0) adopt(finding, describe());
  }
  // Gives `finding` the text of `description`.
  static void adopt(Finding& finding, Finding&& description);
  void report(Code code, Severity severity, const Event& event, std::string message, std::string help = {});

  // A portability rule is reported once for each site, whose record must list the rule.
  bool has_breach(const Rule& rule, const Site& site) const;
  void report_breach(const Rule& rule, Breach breach, const Site& site, int block);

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

  std::map<Key, Entry> entries_;
};

}  // namespace tilepipe
