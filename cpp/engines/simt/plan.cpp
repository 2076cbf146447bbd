#include "engines/simt/plan.h"

#include <algorithm>

#include "machine/handlers.h"

namespace tilepipe::simt {
namespace {

Mode mode_of(const Op& access) {
  if (access.has(Trait::Atomic)) return Mode::Atomic;
  return access.def->params[0].role == Role::Read ? Mode::Read : Mode::Write;
}

bool holds_atomic(const Op& loop) {
  bool found = false;
  walk(*loop.regions[0], [&](const Op& op) { found = found || op.has(Trait::Atomic); });
  return found;
}

}  // namespace

Plan::Plan(const Routine& routine) : steps(routine.code.size()), uses(routine.parameters.size()) {
  for (size_t position = 0; position < steps.size(); ++position) {
    const Instruction& instruction = routine.code[position];
    if (instruction.site == nullptr) continue;
    const Op& op = *instruction.site->op;
    if (op.def->decode_crowd != nullptr) steps[position].handler = op.def->decode_crowd(op);
    if (is_access(op)) add_access(routine, *instruction.site, steps[position]);
    has_while = has_while || op.is(Construct::Loop);
    has_fence = has_fence || op.has(Trait::Fence);
    has_slices =
        has_slices || (op.def->run != nullptr && !op.results.empty() && op.results[0]->type.kind == Kind::Tile);
    runs_singly = runs_singly || op.has(Trait::Prints) || (op.is(Construct::Loop) && holds_atomic(op));
  }
  runs_singly = runs_singly || has_slices;
  find_lifetimes(routine);
}

void Plan::add_access(const Routine& routine, const Site& site, Step& step) {
  const std::vector<Routine::Parameter>& parameters = routine.parameters;
  const auto own = std::ranges::find(parameters, site.slots[0], &Routine::Parameter::slot);
  step.access = accesses++;
  if (own != parameters.end()) step.parameter = static_cast<int32_t>(own - parameters.begin());
  for (int i = 0; i < std::ssize(parameters); ++i) {
    if (step.parameter >= 0 ? i != step.parameter : parameters[i].kind != site.leaves[0].kind) continue;
    uses[i].modes = uses[i].modes | mode_of(*site.op);
    uses[i].widths |= bytes_of(site.leaves[0].dtype);
  }
}

// A value lives from its instruction to its last use. A variable lives from the start, as it may be read unassigned.
void Plan::find_lifetimes(const Routine& routine) {
  const std::vector<Instruction>& code = routine.code;
  const auto count = static_cast<int32_t>(code.size());
  // By first instruction, the last of each loop that starts there, outermost first.
  std::vector<std::vector<int32_t>> loop_ends(count);
  for (int32_t position = count; position-- > 0;) {
    const Handler handler = code[position].handler;
    if (handler == handlers::jump_back || handler == handlers::repeat_for)
      loop_ends[position + code[position].jump].push_back(position);
  }
  lifetimes.resize(routine.slots.size());
  std::vector<Lifetime> open_loops;
  for (int32_t position = 0; position < count; ++position) {
    while (!open_loops.empty() && open_loops.back().end < position) open_loops.pop_back();
    for (const int32_t end : loop_ends[position]) open_loops.push_back({position, end});
    const Site* site = code[position].site;
    if (site == nullptr) continue;
    for (const int32_t slot : site->results) {
      if (lifetimes[slot].end < 0) lifetimes[slot].begin = position;
      lifetimes[slot].end = std::max(lifetimes[slot].end, position);
    }
    for (const int32_t slot : site->slots) {
      Lifetime& own = lifetimes[slot];
      // The next iteration of a loop needs what was made before that loop.
      const auto loop = std::ranges::upper_bound(open_loops, own.begin, {}, &Lifetime::begin);
      own.end = std::max(own.end, loop != open_loops.end() ? loop->end : position);
    }
  }
  for (int32_t slot = 0; slot < std::ssize(lifetimes); ++slot) {
    if (lifetimes[slot].begin >= 0) steps[lifetimes[slot].end].last_uses.push_back(slot);
  }
}

}  // namespace tilepipe::simt
