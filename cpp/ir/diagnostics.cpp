#include "ir/diagnostics.h"

#include "support/text.h"

namespace tilepipe {

std::string line_text(const LocationRef& location) { return cat("line ", location ? location->line : 0); }

std::string_view name_of(Severity severity) {
  if (severity == Severity::Error) return "error";
  return severity == Severity::Warning ? "warning" : "note";
}

void refuse(const LocationRef& location, std::string code, std::string message, std::string help) {
  throw UserError({std::move(code), Severity::Error, std::move(message), std::move(help), {{location}}});
}

}  // namespace tilepipe
