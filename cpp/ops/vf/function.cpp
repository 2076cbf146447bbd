// The call of a vector function: one task on V, whose region is the function's body.

#include <algorithm>

#include "engines/vf/body.h"
#include "machine/exec.h"
#include "ops/vf/lane_use.h"
#include "ops/vf/records.h"
#include "ops/vf/rules.h"

namespace tilepipe::vf {
namespace {

using namespace param;

// The first three are in the order of the bits in engines/vf/accesses.h.
const EnumDef kBarrierMode{"MemBarMode",
                           {"VST_VLD", "VLD_VST", "VST_VST", "VV_ALL", "VST_LD", "VST_ST", "VLD_ST", "ST_VLD", "ST_VST",
                            "LD_VST", "VS_ALL", "SV_ALL"}};

void run_function(Exec& exec) {
  // A body runs to its end without giving way, so one for each thread is enough.
  thread_local Body body;
  body.run(exec);
}

const Instruction* pass_barrier(Frame& frame, const Instruction* instruction) {
  Body& body = static_cast<Body&>(frame);
  if (body.trails != nullptr) body.pass_barrier(static_cast<int>(operand<Slot>(frame, instruction, 0)));
  return instruction + 1;
}

// A body has no scalar accesses, so the modes that name them order nothing.
Operand expand_barrier(Call& call) {
  const auto mode = static_cast<int>(call[0].integer());
  constexpr int kAll = kStoreThenLoad | kLoadThenStore | kStoreThenStore;
  return call.builder.call("ir.vf_barrier", {mode < 3 ? 1 << mode : (mode == 3 ? kAll : 0)});
}

// The instruction's slots start with the number of a stretch and its length.
void note_run(Frame& frame, const Instruction* instruction, Slot count, bool is_loop) {
  RegisterWork& work = *frame.owner->register_work;
  const double instructions = static_cast<double>(count) * static_cast<double>(operand<Slot>(frame, instruction, 1));
  work.instructions += instructions;
  if (work.path.size() == RegisterWork::kMostRuns) return;
  work.listed += instructions;
  work.path.push_back({static_cast<int32_t>(operand<Slot>(frame, instruction, 0)), is_loop,
                       static_cast<int64_t>(std::min<Slot>(count, INT64_MAX))});
}

const Instruction* count_stretch(Frame& frame, const Instruction* instruction) {
  if (frame.owner->register_work != nullptr) note_run(frame, instruction, 1, false);
  return instruction + 1;
}

// The slots go on with the start, stop and step of a loop.
const Instruction* count_loop(Frame& frame, const Instruction* instruction) {
  auto number = [&](int slot) { return operand<Slot>(frame, instruction, 2 + slot); };
  for (int slot = 0; slot < 2; ++slot) {
    const auto bound = static_cast<int64_t>(number(slot));
    if (!is_loop_bound(bound)) frame.owner->report(kLoopBounds, loop_bound_text(bound), instruction->site);
  }
  if (frame.owner->register_work == nullptr) return instruction + 1;
  const auto step = static_cast<int64_t>(number(2));
  const Slot low = number(step > 0 ? 0 : 1);
  const Slot high = number(step > 0 ? 1 : 0);
  if (step == 0 || static_cast<int64_t>(low) >= static_cast<int64_t>(high)) return instruction + 1;
  note_run(frame, instruction, (high - low - 1) / (step > 0 ? number(2) : 0 - number(2)) + 1, true);
  return instruction + 1;
}

const Family family(Scope::VectorFunction, [](Registry& registry) {
  // Auto mutex locks every tile of the call, used or not.
  registry.add({.name = "ir.vector_function",
                .params = {Param{"tiles", Kind::List}.updates(), integer("first_value"), integer("accesses").optional(),
                           integer("is_long").optional()},
                .cores = CoreKind::Vector,
                .pipe = Pipe::V,
                .flow = Flow::Custom,
                .cost = Cost::Vector,
                .scopes = Scope::Kernel,
                .body = Scope::VectorFunction,
                .verify = warn_of_misused_lanes,
                .run = run_function,
                .rules = {&kLoopBounds, &kLiveStreams}});
  add_operation(registry, {.name = "vf.mem_bar",
                           .doc = "Makes the later loads or stores of a vector function wait for the earlier ones.",
                           .params = {choice("mode", kBarrierMode).defaults_to(0)},
                           .expand = expand_barrier});
  registry.add({.name = "ir.vf_barrier",
                .params = {integer("orders")},
                .traits = Trait::OrdersAccesses,
                .decode = always<pass_barrier>});
  registry.add({.name = "ir.vf_count", .params = {integers("numbers")}, .decode = always<count_stretch>});
  registry.add({.name = "ir.vf_count_loop", .params = {integers("numbers")}, .decode = always<count_loop>});
});

}  // namespace
}  // namespace tilepipe::vf
