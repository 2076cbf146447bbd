#include "engines/port.h"

#include "machine/block.h"
#include "machine/launch_state.h"

namespace tilepipe {

std::byte* Port::ub(int64_t end) const { return exec_.block().memories[ub_memory()].prepare(Space::Vec, end); }

bool Port::may_change(int argument) const { return exec_.block().launch->memory.may_change(argument); }

void Port::exclusively(int argument, const Span& bytes, const std::function<void()>& update) const {
  LaunchState& launch = *exec_.block().launch;
  if (launch.threads == 1) return update();
  thread_local std::vector<GlobalMemory::Range> range(1);
  range[0] = launch.memory.range_of(argument, bytes);
  launch.memory.hold(range);
  update();
  launch.memory.release(range);
}

Matrix matrix_of(const Span& span, int memory, int declaration) {
  const int width = (span.offset | span.length | span.stride) % 4 == 0 ? 4 : 1;
  return {.address = span.offset,
          .rows = span.count,
          .cols = span.length / width,
          .row = {span.stride / width},
          .dtype = width == 4 ? DType::UInt32 : DType::UInt8,
          .memory = memory,
          .declaration = declaration};
}

}  // namespace tilepipe
