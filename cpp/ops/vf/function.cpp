// The call of a vector function: one task on V, whose region is the function's body.
#include <algorithm>
#include <utility>

#include "machine/exec.h"
#include "machine/handlers.h"
#include "ops/vf/body.h"
#include "ops/vf/optimise.h"
#include "ops/vf/ordering.h"
#include "ops/vf/records.h"
#include "ops/vf/rules.h"

namespace tilepipe::vf {
namespace {

using namespace param;

// The first three are in the order of the bits in ordering.h.
const EnumDef kBarrierMode{"MemBarMode",
                           {"VST_VLD", "VLD_VST", "VST_VST", "VV_ALL", "VST_LD", "VST_ST", "VLD_ST", "ST_VLD", "ST_VST",
                            "LD_VST", "VS_ALL", "SV_ALL"}};

enum : uint8_t { kTiles, kFirstValue, kAccesses };

// What a body may have besides its own operations.
constexpr std::array<std::string_view, 12> kScalarCode{"ir.if",     "ir.for",    "ir.loop",    "ir.scope",
                                                       "ir.exit",   "ir.assign", "ir.copy",    "ir.select",
                                                       "ir.binary", "ir.unary",  "ir.convert", "ir.get_cell"};

void require_fit_for_body(const Op& op, int first_value) {
  // The body has only copies of the caller's scalars.
  if (op.is("ir.set_cell") || (op.is("ir.assign") && op.args[0].value()->id < first_value)) {
    refuse(op.location, Code::InvalidOperation, "a vector function cannot change a struct or an array",
           "change it before or after the call");
  }
  const std::string_view name = op.def->name;
  bool fits = name.starts_with("vf.") || name.starts_with("ir.vf_") || std::ranges::count(kScalarCode, name) > 0;
  for (const Operand& arg : op.args) {
    for_each_leaf(arg, [&](const Operand& leaf) {
      fits = fits && !leaf.is(Kind::Group) && !leaf.is(Kind::Tensor) && !leaf.is(Kind::Pointer);
    });
  }
  if (fits) return;
  refuse(op.location, Code::InvalidOperation,
         cat(name.starts_with("ir.") ? "this" : cat("`", op.short_name(), "`"),
             " cannot be used inside a vector function"),
         "a vector function has only vf operations, scalar arithmetic and control flow; do this before or after the "
         "call, and pass tiles and scalars");
}

void verify_function(Call& call) {
  const RegionRef& body = call.op.regions.at(0);
  flatten_scopes(*body);
  const int first_value = std::exchange(call.op.args[kFirstValue], {}).value()->id;
  walk(*body, [&](const Op& op) { require_fit_for_body(op, first_value); });
  call.op.args[kAccesses] = order_accesses(*body);
  Builder builder = call.builder;
  add_counters(builder, body);
  optimise(builder, body);
}

void run_function(Exec& exec) {
  // A body runs to its end without giving way, so one for each thread is enough.
  thread_local Body body;
  body.run(exec, static_cast<int>(exec.integer(kAccesses)));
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

// Slots: the start, stop and step of a loop, and what one iteration runs.
const Instruction* count(Frame& frame, const Instruction* instruction) {
  auto number = [&](int slot) { return operand<Slot>(frame, instruction, slot); };
  for (int slot = 0; slot < 2; ++slot) {
    const auto bound = static_cast<int64_t>(number(slot));
    if (!is_loop_bound(bound)) frame.owner->report(kLoopBounds, loop_bound_text(bound), instruction->site);
  }
  const auto step = static_cast<int64_t>(number(2));
  const Slot low = number(step > 0 ? 0 : 1);
  const Slot high = number(step > 0 ? 1 : 0);
  if (step == 0 || static_cast<int64_t>(low) >= static_cast<int64_t>(high)) return instruction + 1;
  const Slot runs = step == 1 ? high - low : (high - low - 1) / (step > 0 ? number(2) : 0 - number(2)) + 1;
  auto add = [&](int64_t& total, int slot) { total = static_cast<int64_t>(total + runs * number(slot)); };
  BodyCounts& counts = frame.owner->body_counts;
  add(counts.compute, 3);
  add(counts.slow_compute, 4);
  add(counts.loads, 5);
  add(counts.stores, 6);
  return instruction + 1;
}

const Instruction* pick(Frame& frame, const Instruction* instruction) {
  const Site& site = *instruction->site;
  const Slot items = site.first_leaf[2] - 1;
  const Slot index = operand<Slot>(frame, instruction, 1);
  if (index >= items)
    halt_at(frame, instruction, Code::OutOfBounds, cat("index ", index, " is outside a sequence of ", items));
  std::memmove(&operand<Slot>(frame, instruction, 0), frame.slots + site.slots[1 + index],
               slot_count(site.leaves[1].kind) * sizeof(Slot));
  return instruction + 1;
}

const Family family([](Registry& registry) {
  // Auto mutex locks every tile of the call, used or not. Values older than `first_value` are the caller's.
  registry.add(
      {.name = "ir.vector_function",
       .params = {Param{"tiles", Kind::List}.updates(), integer("first_value"), integer("accesses").optional()},
       .cores = CoreKind::Vector,
       .pipe = Pipe::V,
       .flow = Flow::Custom,
       .cost = Cost::Vector,
       .verify = verify_function,
       .run = run_function,
       .rules = {&kLoopBounds, &kLiveStreams}});
  add_operation(registry, {.name = "vf.mem_bar",
                           .doc = "Makes the later loads or stores of a vector function wait for the earlier ones.",
                           .params = {choice("mode", kBarrierMode).defaults_to(0)},
                           .expand = expand_barrier});
  registry.add({.name = "ir.vf_barrier", .params = {integer("orders")}, .decode = always<pass_barrier>});
  registry.add({.name = "ir.vf_count", .params = {integers("numbers")}, .decode = always<count>});
  registry.add({.name = "ir.vf_copy", .params = {anything("value")}, .decode = [](const Op& op) {
                  return move_kernels().copy(slot_count(op.args[0].type().kind));
                }});
  registry.add({.name = "ir.vf_pick", .params = {integer("index"), {"items", Kind::List}}, .decode = always<pick>});
});

}  // namespace
}  // namespace tilepipe::vf
