#include "ir/silence.h"

#include <algorithm>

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
  std::erase_if(findings, [&](const Finding& finding) {
    // A read that comes too early, or an operation that was abandoned, leaves the wrong data.
    const bool is_about_data = finding.code == Code::UndefinedData || finding.code == Code::TileOverlap;
    return (has_error && is_about_data && finding.severity != Severity::Error) ||
           (has_overrun && finding.follows_from_overrun);
  });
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
