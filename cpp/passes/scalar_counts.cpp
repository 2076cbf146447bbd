// Charges a kernel's scalar arithmetic to the steps around it, so that a run need not count it.
#include <algorithm>
#include <map>
#include <utility>

#include "passes/passes.h"

namespace tilepipe {
namespace {

bool is_step(const Op& op) {
  if (op.def->cost == Cost::Sync) return !op.def->is_internal();
  auto touches_memory = [](const Param& param) { return param.role != Role::None; };
  return op.def->run != nullptr && (op.pipe != Pipe::S || std::ranges::any_of(op.def->params, touches_memory));
}

struct Charges {
  std::map<const Op*, float> by_step;
  float bare_loop = 0;

  // Gives the arithmetic that no step of the region has taken.
  float charge(const Region& region) {
    float pending = 0;
    const Op* last_step = nullptr;
    for (const Op& op : region.ops) {
      if (is_step(op)) {
        by_step[last_step = &op] = std::exchange(pending, 0);
        continue;
      }
      if (op.is(Construct::Operator) || op.is(Construct::Select) || op.is(Construct::If)) ++pending;
      for (const RegionRef& inner : op.regions) {
        const size_t steps = by_step.size();
        const float left = charge(*inner);
        // Either branch is taken to be as likely.
        if (!op.is_loop()) pending += left / static_cast<float>(op.regions.size());
        if (op.is_loop() && by_step.size() == steps) bare_loop = std::max(bare_loop, left);
      }
    }
    if (last_step != nullptr) by_step[last_step] += std::exchange(pending, 0);
    return pending;
  }
};

}  // namespace

void count_scalar_arithmetic(const Function& function, Routine& routine, Program& program) {
  Charges charges;
  charges.charge(*function.body);
  routine.bare_loop_arithmetic = charges.bare_loop;
  for (Site& site : program.sites) {
    if (const auto found = charges.by_step.find(site.op); found != charges.by_step.end())
      site.arithmetic = found->second;
  }
}

}  // namespace tilepipe
