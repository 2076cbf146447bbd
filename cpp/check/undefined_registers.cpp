// Follows undefined data through a vector function, from a load of nothing else to the stores computed from it.
#include <algorithm>

#include "check/undefined_data.h"
#include "engines/port.h"
#include "engines/vf/accesses.h"

namespace tilepipe {

Mark UndefinedTracker::mark_of_load(RegisterLog log, size_t load, int memory) {
  const RegisterAccesses& own = log[load];
  auto may_have_written = [&](const RegisterAccesses& store) {
    return store.writes && store.overlaps(own) && store.runs[0].barriers.any < own.runs.back().barriers.any;
  };
  if (own.met_stores || std::ranges::any_of(log, may_have_written)) return 0;
  Mark mark = 0;
  for (const RegisterRun& run : own.runs) {
    mark = mark_of_all(matrix_of(run.span, memory, run.declaration), run.event);
    if (mark == 0) break;
  }
  return mark;
}

void UndefinedTracker::registers_logged(const Event& call, RegisterLog log, bool /*is_last*/) {
  mark_stored_registers(call);
  const int memory = on_chip_memory(Space::Vec, block_.cores[call.core].subblock());
  for (const RegisterAccesses& store : log) {
    if (!store.writes || store.runs.empty()) continue;
    const std::string& order = store.runs[0].event.site->op->args[vf::kOrder].string();
    Mark mark = 0;
    for (size_t load = 0; load < log.size() && mark == 0; ++load)
      mark = order[log.size() + load] == vf::kComputedFrom ? mark_of_load(log, load, memory) : 0;
    auto may_overwrite = [&](const RegisterAccesses& other) {
      return &other != &store && other.writes && other.overlaps(store);
    };
    if (mark == 0 || std::ranges::any_of(log, may_overwrite)) continue;
    for (const RegisterRun& run : store.runs)
      stored_registers_.emplace_back(matrix_of(run.span, memory, -1), mark | kComputed);
  }
}

void UndefinedTracker::mark_stored_registers(const Event& call) {
  for (const auto& [bytes, mark] : stored_registers_)
    put(bytes, Marks(bytes.rows, bytes.cols, bytes_of(bytes.dtype), mark), call);
  stored_registers_.clear();
}

}  // namespace tilepipe
