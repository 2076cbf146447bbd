#include "events/observer.h"

#include "layout/runs.h"

namespace tilepipe {

void Observer::scattered(Exec& exec, const MemoryAccess& access) {
  MemoryAccess part = access;
  part.scatter = nullptr;
  for (const Span& span : (*access.scatter)->spans()) {
    part.matrix = matrix_of(span, access.matrix.memory, access.matrix.declaration);
    part.matrix.data = access.matrix.data;
    part.spans = {&span, 1};
    accessed(exec, part);
  }
}

}  // namespace tilepipe
