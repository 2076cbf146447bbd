#include "events/event.h"

namespace tilepipe {

std::string Event::core_text() const {
  if (site->is_on_ai_cpu) return "AI CPU";
  return cat("block ", block, ", ", core == kCubeCore ? "cube core" : cat("vector core ", core - vector_core(0)));
}

Place Event::place(std::string role) const {
  std::string detail = site->is_on_ai_cpu ? core_text() : cat(pipe, " pipe, ", core_text());
  for (size_t i = 0; i < site->loops.size(); ++i) detail += cat(", ", site->loops[i]->name, " = ", loops[i]);
  return {location(), std::move(role), std::move(detail)};
}

std::string name_text(const Declaration& declaration) {
  if (!declaration.name.empty()) return cat("`", declaration.name, "`");
  LocationRef in_kernel = declaration.location;
  while (in_kernel && in_kernel->caller) in_kernel = in_kernel->caller;
  return cat("the tile declared at ", line_text(in_kernel));
}

}  // namespace tilepipe
