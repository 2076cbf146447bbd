#include "engines/port.h"

#include "layout/runs.h"
#include "machine/block.h"
#include "machine/launch_state.h"

namespace tilepipe {

std::byte* Port::ub(int64_t end) const { return exec_.block().memories[ub_memory()].prepare(Space::Vec, end); }

void Port::exclusively(int argument, const Span& bytes, const std::function<void()>& update) const {
  LaunchState& launch = *exec_.block().launch;
  if (launch.threads == 1) return update();
  thread_local std::vector<GlobalMemory::Range> range(1);
  range[0] = launch.memory.range_of(argument, bytes);
  launch.memory.hold(range);
  update();
  launch.memory.release(range);
}

void Port::tell(MemoryAccess access, Scatter bytes) const {
  // Each span costs the observers as much as some hundred scattered granules.
  constexpr int64_t kFewSpans = 16, kGranulesPerSpan = 256, kGranulesPerRun = 8;
  auto tell_of = [&](const Span& span) {
    access.matrix = matrix_of(span, access.matrix.memory, access.matrix.declaration);
    access.spans = {&span, 1};
    exec_.touch(access);
    if (access.matrix.memory >= kOnChipMemories) exec_.finish_accesses();
  };
  const int64_t granules = bytes.granules();
  if (bytes.runs() <= std::max(kFewSpans * kFewSpans, granules / kGranulesPerRun)) {
    const std::vector<Span> spans = bytes.spans();
    if (std::ssize(spans) <= std::max(kFewSpans, granules / kGranulesPerSpan)) {
      std::ranges::for_each(spans, tell_of);
      return;
    }
  }
  const auto shared = std::make_shared<const Scatter>(std::move(bytes));
  access.scatter = &shared;
  tell_of(shared->hull());
}

}  // namespace tilepipe
