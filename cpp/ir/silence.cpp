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

void drop_silenced(const Program& program, bool halted, std::vector<Finding>& findings) {
  std::erase_if(findings, [&](const Finding& finding) {
    // Races are silenced as they are found, by the lines of their two accesses.
    if (finding.code == Code::Race && finding.places.size() > 2) return false;
    if (halted && finding.severity == Severity::Error) return false;
    return std::ranges::any_of(finding.places,
                               [&](const Place& place) { return is_silenced(program, finding.code, place.location); });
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
