// The IR of one kernel: a structured function for each kind of core that it runs on.
//
// These are its constructs. A `label` is an integer that is unique in the function.
//   If(condition) {then} {else}
//   index = For(label, start, stop, step) {body}
//   Loop(label) {body}            repeats until an Exit leaves it
//   Scope(label) {body}
//   Exit(label)                   goes to the end of the enclosing loop or scope with that label
//   Section(cube) {body}          the body is empty in the function of the other kind of core
//   Assign(variable, value); Copy(value); Select(index, items); Convert(value, dtype); Operator(lhs, rhs, Lanewise)
//   GetCell(row, column, width, cells); SetCell(the same, value)    for a struct's or an array's variables
// For Stage and Task, see passes/pipeline.cpp. The region of any other operation is its body: a routine of its own,
// which that operation runs when its pipe reaches it.
#pragma once

#include <array>
#include <deque>
#include <memory>
#include <set>
#include <vector>

#include "ir/diagnostics.h"
#include "ir/op_def.h"

namespace tilepipe {

struct Region;
using RegionRef = std::shared_ptr<Region>;

struct Op {
  const OpDef* def = nullptr;
  // One for each parameter of the record.
  std::vector<Operand> args;
  std::vector<Value> results;
  std::vector<RegionRef> regions;
  LocationRef location;
  // These two start as the record has them, and `verify` may change them.
  Pipe pipe = Pipe::S;
  Traits traits;
  // Bit i is set if auto mutex must leave argument i alone.
  uint32_t unlocked_args = 0;
  // The first of the declarations that the operation makes, if it makes any.
  int declaration = -1;
  int declaration_count = 0;
  // Tilepipe added it, where the device has a way of its own, so that no portability rule applies.
  bool is_implied = false;
  // The record of the call that it was made for, which may have expanded into it.
  const OpDef* called = nullptr;

  bool is(Construct construct) const { return def->construct == construct; }
  bool has(Trait trait) const { return traits.has(trait); }
  bool is_loop() const { return is(Construct::For) || is(Construct::Loop); }
  // Whether an Exit can leave it.
  bool has_label() const { return is_loop() || is(Construct::Scope); }
  int64_t label() const { return args[0].integer(); }
  std::string_view short_name() const { return def->short_name(); }
};

// Whether it gives one tile of its first argument.
inline bool picks_from_group(const Op& op) {
  return op.def->decode != nullptr && op.def->construct == Construct::None && op.results.size() == 1 &&
         op.results[0]->type.kind == Kind::Tile && !op.args.empty() && op.args[0].is(Kind::Group);
}

struct Region {
  std::vector<Op> ops;
};

// Calls `visit` with each operation, before those in its regions.
template <class Visit>
void walk(Region& region, Visit&& visit) {
  for (Op& op : region.ops) {
    visit(op);
    for (const RegionRef& inner : op.regions) walk(*inner, visit);
  }
}

// Calls `visit` with each operand of `op` that is a run-time value, assigned variables among them.
template <class MaybeConstOp, class Visit>
void for_each_mention(MaybeConstOp& op, Visit&& visit) {
  for (auto& arg : op.args) {
    for_each_leaf(arg, [&](auto& leaf) {
      if (leaf.is_value() && !leaf.value()->constant) visit(leaf);
    });
  }
}

// Calls `visit` with each variable that the operation may assign.
template <class Visit>
void for_each_assigned(const Op& op, Visit&& visit) {
  if (op.is(Construct::Assign)) visit(op.args[0].value());
  if (!op.has(Trait::AssignsCells)) return;
  for (const Operand& arg : op.args) {
    for (const Operand& cell : arg.items()) visit(cell.value());
  }
}

// A buffer that the user made, or an argument of the kernel. Findings name memory by these.
struct Declaration {
  std::string name;
  LocationRef location;
  Type type;
  // Tiles. The builder fills in `end`, the address after the last byte.
  int64_t address = 0, end = 0;
  // Bit i stands for mutex id i.
  uint32_t mutexes = 0;
  // Its place in a tile group, or -1.
  int slot = -1;
  // Whether its group has `fwd_ids` or `bwd_ids`.
  bool has_event_ids = false;
  // Whether the slots of its group all have the same backward id.
  bool shares_backward_id = false;
  // Whether an operation has placed it for itself, so that the kernel cannot name it.
  bool is_hidden = false;
  // For a parameter that the launch adds for one tensor of a list: the parameter that holds the list's descriptor.
  int listed_in = -1;
};

struct Function {
  CoreKind core = CoreKind::Vector;
  std::deque<ValueInfo> values;
  // One for each parameter of the kernel.
  std::vector<Value> parameters;
  RegionRef body = std::make_shared<Region>();
  int labels = 0;
};

// One step of an automatic pipeline. A task is one iteration of the loop as it was written.
struct Stage {
  std::string name;
  CoreKind core = CoreKind::Vector;
  // Numbers the pipelined loops of the kernel.
  int loop = 0;
  // How many tasks have started since the one that it runs.
  int delay = 0;
  // Whether it may run ahead of another stage.
  bool leads = false;
};

// As `pl.jit(mode=...)` chooses. The last two are vector functions of the IR: one SIMT launch, and scalar code.
enum class KernelKind : uint8_t { Tiles, Simt, AiCpu };

struct Module {
  std::string name;
  Dialect dialect = Dialect::Latest;
  bool auto_mutex = true;
  KernelKind kind = KernelKind::Tiles;
  // What the kernel uses that has another meaning in the other dialect, in words for a finding's help.
  std::set<std::string_view> dialect_differences;
  // The kernel's parameters come first, so that parameter i is declaration i.
  std::vector<Declaration> declarations;
  int parameter_count = 0;
  // Indexed by CoreKind. Null for a kind of core that the kernel does not use.
  std::array<std::shared_ptr<Function>, 2> functions;
  // Warnings and notes from compilation, which each launch repeats.
  std::vector<Finding> findings;
  // In the order of the source.
  std::vector<Stage> stages;
  // Those of all vector functions.
  std::vector<Stretch> stretches;
};

// Deterministic text that keeps the user's names.
std::string print(const Module& module);

}  // namespace tilepipe
