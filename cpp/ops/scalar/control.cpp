// Control flow, variables and run-time choice. ir/module.h gives their meaning.
#include <algorithm>

#include "ir/builder.h"
#include "machine/exec.h"
#include "machine/shortcuts.h"
#include "ops/simt/crowds.h"
#include "ops/storage/tile_rules.h"
#include "ops/vf/records.h"

namespace tilepipe {
namespace {

using namespace param;

const Instruction* copy_slot(Frame& frame, const Instruction* instruction) {
  frame.slots[instruction->slot[0]] = frame.slots[instruction->slot[1]];
  return instruction + 1;
}

// A view is copied into the site's own descriptor, as its operation may run again while the copy is in use.
template <auto descriptors>
const Instruction* copy_described(Frame& frame, const Instruction* instruction) {
  Slot handle = frame.slots[instruction->slot[1]];
  if (auto* table = frame.*descriptors; table[handle].is_view) {
    table[instruction->site->descriptor] = table[handle];
    handle = instruction->site->descriptor;
    frame.core->leases->revoke();
  }
  frame.slots[instruction->slot[0]] = handle;
  return instruction + 1;
}

Handler decode_copy(const Op& op) {
  if (const int slots = op.args[0].is_value() ? slot_count(op.args[0].type().kind) : 1; slots > 1)
    return vf::move_kernels().copy(slots);
  if (op.args[0].is(Kind::Tile)) return copy_described<&Values::tiles>;
  return op.args[0].is(Kind::Tensor) ? copy_described<&Values::tensors> : copy_slot;
}

void verify_assign(Call& call) {
  Type type = call[0].type();
  if (call[1].is_value() && join_into(type, call[1].type())) return;
  call.builder.fail(Code::TypeMismatch,
                    cat(call[0].describe(), " cannot become ", call[1].describe(), " while running"),
                    "a value that a loop changes needs one type; use another name");
}

const Instruction* select(Frame& frame, const Instruction* instruction) {
  const Site& site = *instruction->site;
  const int64_t count = site.first_leaf[2] - 1;
  const auto index = static_cast<int64_t>(frame.slots[instruction->slot[1]]);
  if (index < 0 || index >= count)
    halt_at(frame, instruction, Code::OutOfBounds, cat("index ", index, " is outside a sequence of ", count));
  std::copy_n(frame.slots + site.slots[1 + index], slot_count(site.leaves[1].kind), frame.slots + instruction->slot[0]);
  return instruction + 1;
}

bool select_in_crowd(simt::ThreadBlock& team, const Instruction& instruction) {
  const Site& site = *instruction.site;
  const Slot count = site.first_leaf[2] - 1;
  if (const simt::Column& index = team.columns[instruction.slot[1]]; index.is_uniform() && index.first < count) {
    team.copy(instruction.slot[0], site.slots[1 + index.first]);
    return true;
  }
  const simd::Lanes indices = team.lanes_of(instruction.slot[1], 0);
  return simt::choose_in_crowd(team, instruction,
                               [&](int i) { return indices[i] < count ? site.slots[1 + indices[i]] : -1; });
}

void verify_select(Call& call) {
  const Type type = call.builder.variable_for(call[1].items(), "")->type;
  if (type.kind == Kind::Scalar) {
    for (Operand& item : call.op.args[1].items()) item = call.builder.cast(item, type.dtype);
  }
  call.returns(type);
}

void verify_range(Call& call) {
  if (call[2].known_integer() == 0) call.fail(Code::InvalidArgument, "needs a step that is not 0");
}

Operand expand_range(Call& call) {
  if (call[1].is_none()) return std::vector<Operand>{0, call[0], call[2]};
  return call.op.args;
}

const Rule kCountingDown{
    .name = "negative-step",
    .enforcer = Enforcer::Chip,
    .evidence = "A M",
    .statement = "A negative step in `pl.range`. The generated loop tests `i < stop`, so it never runs.",
    .help = "count up, and subtract the counter from the start",
    .example = R"(-for i in pl.range(3, -1, -1):
+for step in pl.range(4):
+    i = 3 - step
     pl.load(a, x, [i * 16, 0]))",
    .at_call = [](const Call& call) -> Verdict {
      if (call[2].known_integer().value_or(1) > 0) return {};
      return Breach{"the device only counts up: August's compiler takes this step, and the loop never runs"};
    }};

const Family family(kAnyScope, [](Registry& registry) {
  const Param label = integer("label").constant();
  registry.add({.name = "ir.if", .params = {scalar("condition")}, .construct = Construct::If});
  registry.add({.name = "ir.for",
                .params = {label, integer("start"), integer("stop"), integer("step")},
                .construct = Construct::For,
                .verify = [](Call& call) { call.returns(Type::scalar(DType::Int64)); }});
  registry.add({.name = "ir.loop", .params = {label}, .construct = Construct::Loop});
  registry.add({.name = "ir.scope", .params = {label}, .construct = Construct::Scope});
  registry.add({.name = "ir.exit", .params = {label}, .construct = Construct::Exit});
  registry.add(
      {.name = "ir.section", .params = {flag("cube")}, .construct = Construct::Section, .scopes = Scope::Kernel});
  registry.add({.name = "ir.assign",
                .params = {anything("variable"), anything("value")},
                .construct = Construct::Assign,
                .verify = verify_assign,
                .decode = decode_copy,
                .decode_crowd = always<simt::copy_in_crowd>,
                .rules = assignment_rules()});
  registry.add({.name = "ir.copy",
                .params = {anything("value")},
                .construct = Construct::Copy,
                .traits = Trait::Pure,
                .verify = [](Call& call) { call.returns(call[0].type()); },
                .decode = decode_copy,
                .decode_crowd = always<simt::copy_in_crowd>});
  registry.add({.name = "ir.select",
                .params = {integer("index"), {"items", Kind::List}},
                .construct = Construct::Select,
                .verify = verify_select,
                .decode = always<select>,
                .decode_crowd = always<select_in_crowd>,
                .rules = assignment_rules()});
  // Gives [start, stop, step] to the front end's `for`.
  registry.add({.name = "range",
                .doc = "The values of a `for` loop's variable, as Python's range gives them.",
                .params = {integer("start"), integer("stop").optional(), integer("step").defaults_to(1)},
                .verify = verify_range,
                .expand = expand_range,
                .rules = {&kCountingDown}});
});

}  // namespace
}  // namespace tilepipe
