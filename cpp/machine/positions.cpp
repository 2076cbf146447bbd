#include "machine/positions.h"

#include <algorithm>
#include <map>

#include "machine/block.h"
#include "machine/handlers.h"

namespace tilepipe {
namespace {

// Its site is null if the core has ended.
Event position_of(Core& core) {
  if (core.stopped_at.site != nullptr) return core.stopped_at;
  const Instruction* next = core.frame.resume;
  if (core.blocked_step(Pipe::S) == nullptr && next != nullptr && next->site != nullptr) {
    return event_at(core.frame, *next->site);
  }
  for (int pipe = 0; pipe < kPipeCount; ++pipe) {
    if (const Task* task = core.blocked_step(static_cast<Pipe>(pipe))) return task->event;
  }
  return {};
}

}  // namespace

void append_positions(Block& block, std::vector<Event>& positions) {
  for (Core* core : block.active_cores) {
    if (const Event event = position_of(*core); event.site != nullptr) positions.push_back(event);
  }
}

Finding describe_stop(std::vector<Event> positions, int ended_blocks, int block_dim) {
  std::ranges::sort(positions, {}, [](const Event& event) { return std::pair(event.block, event.core); });
  std::map<std::pair<std::string, int>, std::vector<Event>> by_line;
  for (const Event& event : positions) by_line[{event.location()->file, event.location()->line}].push_back(event);
  Finding finding{Code::Stopped, Severity::Error,
                  cat("the launch was stopped with ", ended_blocks, " of ", block_dim, " blocks ended")};
  for (const auto& entry : by_line) {
    const std::vector<Event>& cores = entry.second;
    finding.places.push_back(cores[0].place("at"));
    if (cores.size() > 1) finding.places.back().detail += cat(", and ", cores.size() - 1, " more cores");
  }
  return finding;
}

}  // namespace tilepipe
