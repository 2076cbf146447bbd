#include "check/finding_log.h"

#include <algorithm>

namespace tilepipe {

Finding& FindingLog::find(const Key& key, int block) {
  const auto [place, fresh] = entries_.try_emplace(key);
  if (fresh) {
    place->second = {{.code = std::string(key.code), .severity = key.severity, .count = 0},
                     block,
                     static_cast<int64_t>(entries_.size())};
  }
  return place->second.finding;
}

void FindingLog::adopt(Finding& finding, Finding&& description) {
  description.code = std::move(finding.code);
  description.severity = finding.severity;
  description.count = finding.count;
  finding = std::move(description);
}

void FindingLog::report(std::string_view code, Severity severity, const Event& event, std::string message,
                        std::string help) {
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
  using Lines = std::vector<std::pair<int, std::string>>;
  std::map<std::tuple<Severity, Lines, std::string>, Entry> by_lines;
  // A read that comes too early, or an operation that was abandoned, leaves undefined data. That is no second mistake.
  const bool has_error =
      std::ranges::any_of(entries_, [](const auto& keyed) { return keyed.second.finding.severity == Severity::Error; });
  for (auto& keyed : entries_) {
    Entry& entry = keyed.second;
    if (has_error && entry.finding.code == "undefined-data" && entry.finding.severity != Severity::Error) continue;
    Lines lines;
    for (const Place& place : entry.finding.places) lines.emplace_back(place.location->line, place.location->file);
    std::ranges::sort(lines);
    const auto [place, fresh] = by_lines.try_emplace({entry.finding.severity, lines, entry.finding.code}, entry);
    if (fresh) continue;
    Entry& kept = place->second;
    const int64_t count = kept.finding.count + entry.finding.count;
    if (std::tie(entry.block, entry.order) < std::tie(kept.block, kept.order)) kept = std::move(entry);
    kept.finding.count = count;
  }
  entries_.clear();
  std::vector<Finding> findings;
  findings.reserve(by_lines.size());
  for (auto& keyed : by_lines) findings.push_back(std::move(keyed.second.finding));
  return findings;
}

}  // namespace tilepipe
