#include <algorithm>
#include <map>
#include <set>

#include "engines/simt/plan.h"
#include "engines/vf/sweep.h"
#include "machine/handlers.h"
#include "passes/passes.h"
#include "support/integers.h"

namespace tilepipe {
namespace {

constexpr int kSlotsPerLine = 64 / sizeof(Slot);

// The values that a region uses but does not make, in order of first use.
std::vector<Value> captures_of(Region& region) {
  std::set<Value> seen;
  walk(region, [&](const Op& op) {
    seen.insert(op.results.begin(), op.results.end());
    if (op.is(Construct::Assign)) seen.insert(op.args[0].value());
  });
  std::vector<Value> captures;
  walk(region, [&](const Op& op) {
    for_each_mention(op, [&](const Operand& leaf) {
      if (seen.insert(leaf.value()).second) captures.push_back(leaf.value());
    });
  });
  return captures;
}

class Lowering {
 public:
  explicit Lowering(Program& program) : program_(program), routine_(program.routines.emplace_back()) {
    routine_.slots.push_back(0);
  }

  Routine* run(const std::vector<Value>& parameters, const Region& body) {
    for (Value parameter : parameters) {
      routine_.parameters.push_back({parameter->type.kind, slot_of(parameter), reserve_descriptors(parameter->type)});
    }
    lower_region(body);
    routine_.code.push_back({handlers::end});
    return &routine_;
  }

 private:
  void lower_region(const Region& region) {
    for (const Op& op : region.ops) {
      if (op.def->decode != nullptr) {
        emit(op.def->decode(op), site_of(op));
      } else if (op.def->run != nullptr) {
        if (op.has(Trait::TakesTurn) && op.pipe == Pipe::S) routine_.code.push_back({handlers::await_turn});
        emit(handlers::run_operation, site_of(op));
      } else {
        lower_control(op);
      }
    }
  }

  void lower_control(const Op& op) {
    if (op.is(Construct::If)) {
      lower_if(op);
    } else if (op.is(Construct::Exit)) {
      exits_[op.label()].push_back(emit(handlers::jump, site_of(op)));
    } else if (op.is(Construct::Section) || op.is(Construct::Stage)) {
      lower_region(*op.regions.at(0));
    } else if (op.is(Construct::Task)) {
      std::vector<Value> shown;
      for (const Operand& index : op.args[0].items()) shown.push_back(index.value());
      loops_.swap(shown);
      lower_region(*op.regions.at(0));
      loops_.swap(shown);
    } else {
      lower_labelled(op);
    }
  }

  void lower_if(const Op& op) {
    const Site& site = site_of(op);
    size_t pending = emit(handlers::jump_unless, site);
    lower_region(*op.regions.at(0));
    const size_t skip = emit(handlers::jump, site);
    lower_region(*op.regions.at(1));
    if (here() == skip + 1) {
      routine_.code.pop_back();
    } else {
      link(pending, skip + 1);
      pending = skip;
    }
    link(pending, here());
  }

  void lower_labelled(const Op& op) {
    const int64_t label = op.label();
    const Region& body = *op.regions.at(0);
    if (op.is(Construct::For)) {
      const Site& site = site_of(op);
      const size_t entry = emit(handlers::enter_for, site);
      exits_[label].push_back(entry);
      loops_.push_back(op.results[0]);
      lower_region(body);
      loops_.pop_back();
      link(emit(handlers::repeat_for, site), entry + 1);
    } else {
      const size_t top = here();
      lower_region(body);
      if (op.is(Construct::Loop)) link(emit(handlers::jump_back, site_of(op)), top);
    }
    for (const size_t exit : exits_[label]) link(exit, here());
    exits_.erase(label);
  }

  const Site& site_of(const Op& op) {
    Site& site = program_.sites.emplace_back();
    site.op = &op;
    site.is_on_ai_cpu = program_.module->kind == KernelKind::AiCpu;
    site.has_running_rules = !op.is_implied && has_running_rules(*op.def);
    auto add_leaf = [&](const Operand& leaf) {
      if (!leaf.is_value() && !leaf.is_literal()) return;
      site.leaves.push_back({leaf.is_value() ? leaf.type().kind : Kind::Scalar, leaf.dtype()});
      site.slots.push_back(slot_of(leaf));
    };
    for (const Operand& arg : op.args) {
      site.first_leaf.push_back(static_cast<int32_t>(site.leaves.size()));
      for_each_leaf(arg, add_leaf);
    }
    site.first_leaf.push_back(static_cast<int32_t>(site.leaves.size()));
    if (op.def->run != nullptr && !op.regions.empty()) {
      refuse_outer_assignments(*op.regions[0]);
      const std::vector<Value> captures = captures_of(*op.regions[0]);
      for (Value capture : captures) add_leaf(capture);
      Routine* body = Lowering(program_).run(captures, *op.regions[0]);
      if (op.def->body == Scope::SimtFunction) {
        body->plan = std::make_shared<simt::Plan>(*body);
        program_.has_simt_functions = true;
      }
      if (op.def->body == Scope::VectorFunction) vf::plan_sweeps(*body);
      site.body = body;
    }
    site.loops.assign(loops_.end() - std::min<ptrdiff_t>(std::ssize(loops_), kShownLoops), loops_.end());
    for (size_t i = 0; i < site.loops.size(); ++i) {
      add_leaf(site.loops[i]);
      site.loop_slots[i] = site.slots.back();
    }
    for (Value result : op.results) site.results.push_back(slot_of(result));
    if (op.is(Construct::Assign)) site.descriptor = reserve_descriptors(op.args[0].type());
    if (!op.results.empty()) site.descriptor = reserve_descriptors(op.results[0]->type);
    return site;
  }

  // A body runs later, on copies of what it captures, so such an assignment would be lost.
  void refuse_outer_assignments(Region& body) const {
    walk(body, [&](const Op& op) {
      for_each_assigned(op, [&](Value variable) {
        if (!slots_.contains(variable)) return;
        refuse(op.location, Code::InvalidOperation,
               "a vector function cannot change a struct or an array of its caller", "store the result in a tile");
      });
    });
  }

  int32_t reserve_descriptors(const Type& type) {
    if (type.kind == Kind::Tensor) return routine_.tensor_count++;
    const int32_t first = routine_.tile_count;
    if (type.kind == Kind::Tile) ++routine_.tile_count;
    if (type.kind == Kind::Group) routine_.tile_count += static_cast<int32_t>(std::max<int64_t>(type.shape[0], 0));
    return first;
  }

  int32_t slot_of(const Operand& leaf) {
    const bool is_constant = leaf.is_literal() || leaf.value()->constant;
    const Slot bits = is_constant ? leaf.known_bits(leaf.dtype()).value_or(0) : 0;
    // Slot 0 is never a value's, so 0 in these maps means that it has none yet.
    int32_t& slot = is_constant ? constants_[bits] : slots_[leaf.value()];
    if (slot == 0) {
      const int count = is_constant ? 1 : slot_count(leaf.type().kind);
      slot = static_cast<int32_t>(round_up(std::ssize(routine_.slots), std::min(count, kSlotsPerLine)));
      routine_.slots.resize(slot + count);
      routine_.slots[slot] = bits;
    }
    return slot;
  }

  size_t emit(Handler handler, const Site& site) {
    Instruction instruction{.handler = handler, .site = &site};
    size_t used = 0;
    for (const std::vector<int32_t>* slots : {&site.results, &site.slots}) {
      for (size_t i = 0; i < slots->size() && used < instruction.slot.size(); ++i)
        instruction.slot[used++] = (*slots)[i];
    }
    routine_.code.push_back(instruction);
    return here() - 1;
  }

  size_t here() const { return routine_.code.size(); }
  void link(size_t jump, size_t target) {
    routine_.code[jump].jump = static_cast<int32_t>(target) - static_cast<int32_t>(jump);
  }

  Program& program_;
  Routine& routine_;
  std::map<Value, int32_t> slots_;
  std::map<uint64_t, int32_t> constants_;
  // By label, the jumps to its end.
  std::map<int64_t, std::vector<size_t>> exits_;
  std::vector<Value> loops_;
};

}  // namespace

const Routine* lower(const Function& function, Program& program) {
  Routine* routine = Lowering(program).run(function.parameters, *function.body);
  count_scalar_arithmetic(function, *routine, program);
  return routine;
}

}  // namespace tilepipe
