#include "events/finding_log.h"

#include <algorithm>
#include <tuple>

#include "ir/portability.h"

namespace tilepipe {
namespace {

using Lines = std::vector<std::pair<int, std::string>>;

// A race is told by its two accesses, or within one core by the later one: the help goes there.
Lines lines_of(const FindingLog::Key& key, const Finding& finding) {
  const size_t count = key.code != Code::Race ? finding.places.size() : key.first == nullptr ? 1 : 2;
  Lines lines;
  for (const Place& place : finding.places) {
    if (lines.size() < count) lines.emplace_back(place.location->line, place.location->file);
  }
  std::ranges::sort(lines);
  return lines;
}

FindingLog::Key key_of(const Rule& rule, const Site& site) {
  const Rules& rules = site.op->def->rules;
  return {Code::NotPortable, Severity::Warning, &site, &site,
          static_cast<int>(std::ranges::find(rules, &rule) - rules.begin())};
}

}  // namespace

bool FindingLog::has_breach(const Rule& rule, const Site& site) const { return entries_.contains(key_of(rule, site)); }

void FindingLog::report_breach(const Rule& rule, Breach breach, const Site& site, int block) {
  if (!has_breach(rule, site))
    find(key_of(rule, site), block) = finding_for(rule, std::move(breach), site.op->location);
}

Finding& FindingLog::find(const Key& key, int block) {
  const auto [place, fresh] = entries_.try_emplace(key);
  if (fresh) {
    place->second = {
        {.code = key.code, .severity = key.severity, .count = 0}, block, static_cast<int64_t>(entries_.size())};
  }
  return place->second.finding;
}

void FindingLog::adopt(Finding& finding, Finding&& description) {
  description.code = finding.code;
  description.severity = finding.severity;
  description.count = finding.count;
  finding = std::move(description);
}

void FindingLog::report(Code code, Severity severity, const Event& event, std::string message, std::string help) {
  report(code, severity, event, event,
         [&] { return Finding{.message = std::move(message), .help = std::move(help), .places = {event.place()}}; });
}

void FindingLog::merge(FindingLog&& other) {
  entries_.merge(other.entries_);
  for (auto& [key, theirs] : other.entries_) {
    Entry& ours = entries_.at(key);
    const int64_t count = ours.finding.count + theirs.finding.count;
    if (theirs.block < ours.block) ours = std::move(theirs);
    ours.finding.count = count;
  }
  other.entries_.clear();
}

std::vector<Finding> FindingLog::take() {
  std::map<std::tuple<Severity, Lines, std::string_view, int>, Entry> by_lines;
  for (auto& [key, entry] : entries_) {
    const auto [place, fresh] =
        by_lines.try_emplace({key.severity, lines_of(key, entry.finding), name_of(key.code), key.variant}, entry);
    if (fresh) continue;
    Entry& kept = place->second;
    const int64_t count = kept.finding.count + entry.finding.count;
    // Entries from two logs may have the same order, and their keys are sorted by address.
    auto rank = [](const Entry& each) { return std::tie(each.block, each.order, each.finding.message); };
    if (rank(entry) < rank(kept)) kept = std::move(entry);
    kept.finding.count = count;
  }
  entries_.clear();
  std::vector<Finding> findings;
  std::map<std::tuple<Lines, std::string_view, int>, Severity> worst;
  for (auto& [key, entry] : by_lines) {
    const auto& [severity, lines, code, variant] = key;
    if (worst.try_emplace({lines, code, variant}, severity).second) findings.push_back(std::move(entry.finding));
  }
  return findings;
}

}  // namespace tilepipe
