#include "ir/diagnostics.h"

#include <set>

#include "support/text.h"

namespace tilepipe {

namespace {

std::string outermost_file(const Location& location) {
  return location.caller ? outermost_file(*location.caller) : location.file;
}

std::string line_and_file(const Location& location) {
  return cat("line ", location.line, " of ", location.file.substr(location.file.rfind('/') + 1));
}

}  // namespace

std::string key_of(const LocationRef& location) {
  std::string key;
  for (const Location* at = location.get(); at != nullptr; at = at->caller.get())
    key += cat(at->file, ":", at->line, ":", at->column, " ");
  return key;
}

std::string line_text(const LocationRef& location) {
  if (location && outermost_file(*location) != location->file) return line_and_file(*location);
  return cat("line ", location ? location->line : 0);
}

std::string_view name_of(Severity severity) {
  if (severity == Severity::Error) return "error";
  return severity == Severity::Warning ? "warning" : "note";
}

std::string help_text(const Finding& finding) {
  if (finding.edits.empty()) return finding.help;
  std::set<std::string> files;
  for (const Place& place : finding.places) files.insert(place.location->file);
  for (const Edit& edit : finding.edits) files.insert((edit.before ? edit.before : edit.after)->file);
  auto where = [&](const LocationRef& at) { return files.size() > 1 ? line_and_file(*at) : line_text(at); };
  std::vector<std::string> steps;
  for (const auto& [after, before, lines, follows_block] : finding.edits) {
    const std::string place =
        after ? cat("after ", follows_block ? "the whole statement that starts at " : "", where(after))
              : "before " + where(before);
    steps.push_back(after && before ? cat("add ", join(lines, "; "), " ", place, " and before ", where(before))
                                    : cat("add ", place, ":\n    ", join(lines, "\n    ")));
  }
  return std::string(finding.help).replace(finding.help.find("{}"), 2, join(steps, "\nand "));
}

void refuse(const LocationRef& location, Code code, std::string message, std::string help) {
  throw UserError({code, Severity::Error, std::move(message), std::move(help), {{location}}});
}

}  // namespace tilepipe
