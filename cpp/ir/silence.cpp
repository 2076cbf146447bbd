#include "ir/silence.h"

#include <algorithm>
#include <span>

namespace tilepipe {

bool is_silenced(const Program& program, Code code, const LocationRef& location) {
  for (const Silence& silence : program.silences) {
    for (const Location* call = location.get(); call != nullptr; call = call->caller.get()) {
      if (silence.line == call->line && silence.code == name_of(code) && silence.file == call->file) return true;
    }
  }
  return false;
}

void drop_silenced(const Program& program, EnumSet<Code> ignored, bool halted, std::vector<Finding>& findings) {
  std::erase_if(findings, [&](const Finding& finding) {
    if (halted && finding.severity == Severity::Error) return false;
    if (ignored.has(finding.code)) return true;
    // Races are silenced as they are found, by the lines of their two accesses.
    if (finding.code == Code::Race && finding.places.size() > 2) return false;
    return std::ranges::any_of(finding.places,
                               [&](const Place& place) { return is_silenced(program, finding.code, place.location); });
  });
}

namespace {

// Two races on one line that the same edits mend are one mistake.
void merge_races(std::vector<Finding>& findings) {
  auto is_same_edit = [](const Edit& a, const Edit& b) {
    return a.after == b.after && a.before == b.before && a.lines == b.lines;
  };
  for (auto kept = findings.begin(); kept != findings.end(); ++kept) {
    auto is_named = [&](const Place& place) {
      return std::ranges::count(kept->places, place.location, &Place::location) > 0;
    };
    for (auto other = kept + 1; kept->code == Code::Race && !kept->edits.empty() && other != findings.end();) {
      const auto accesses = std::span(other->places).first(other->code == Code::Race ? 2 : 0);
      if (std::ranges::none_of(accesses, is_named) || !std::ranges::equal(kept->edits, other->edits, is_same_edit)) {
        ++other;
        continue;
      }
      for (const Place& place : accesses) {
        if (!is_named(place)) kept->places.push_back(place);
      }
      kept->count += other->count;
      other = findings.erase(other);
    }
  }
}

}  // namespace

void drop_consequences(std::vector<Finding>& findings) {
  const bool has_error = std::ranges::count(findings, Severity::Error, &Finding::severity) > 0;
  const bool has_broken_sync = std::ranges::any_of(findings, [](const Finding& finding) {
    return finding.code == Code::SyncProtocol && finding.severity == Severity::Error;
  });
  for (Finding& finding : findings) {
    // More sync on top of a broken mutex or flag may turn the race into a deadlock.
    if (!has_broken_sync || finding.code != Code::Race || finding.edits.empty()) continue;
    finding.edits.clear();
    finding.help = "mend the `sync-protocol` error first, as this race may follow from it";
  }
  const bool has_overrun = std::ranges::count(findings, Code::OutOfBounds, &Finding::code) > 0;
  // A tile that is too large overruns in the last block, and reaches into the next block's part in all others.
  std::vector<LocationRef> overrunning;
  for (const Finding& finding : findings) {
    if (finding.code == Code::OutOfBounds && finding.severity == Severity::Error && !finding.places.empty())
      overrunning.push_back(finding.places[0].location);
  }
  auto overruns = [&](const Place& place) { return std::ranges::count(overrunning, place.location) > 0; };
  std::erase_if(findings, [&](const Finding& finding) {
    if (finding.is_between_like_cores && (overruns(finding.places[0]) || overruns(finding.places[1]))) return true;
    // A read that comes too early, or an operation that was abandoned, leaves the wrong data.
    const bool is_about_data = finding.code == Code::UndefinedData || finding.code == Code::TileOverlap;
    return (has_error && is_about_data && finding.severity != Severity::Error) ||
           (has_overrun && finding.follows_from_overrun);
  });
  merge_races(findings);
}

std::vector<std::string> source_files(const Program& program) {
  std::vector<std::string> files;
  auto add = [&](const LocationRef& location) {
    for (const Location* call = location.get(); call != nullptr; call = call->caller.get()) {
      if (std::ranges::find(files, call->file) == files.end()) files.push_back(call->file);
    }
  };
  for (const Site& site : program.sites) add(site.op->location);
  for (const Finding& finding : program.module->findings) add(finding.places[0].location);
  return files;
}

}  // namespace tilepipe
