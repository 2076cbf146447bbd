#include "check/garbage/scalar_flow.h"

#include <algorithm>

#include "machine/handlers.h"
#include "support/zeros.h"

namespace tilepipe {
namespace {

class ScalarRules {
 public:
  ScalarRules(BlockMarks& marks, const Frame& frame, const Instruction& instruction, std::vector<Mark>& slots)
      : marks_(marks), frame_(frame), instruction_(instruction), site_(*instruction.site), slots_(slots) {}

  void apply() {
    const Op& op = *site_.op;
    if (op.is(Construct::Assign)) {
      slots_[site_.slots[0]] = std::max(slots_[site_.slots[1]], marks_.choices.mark_around(site_, slots_));
    } else if (op.is(Construct::If)) {
      if (of_all() != 0 && !marks_.choices.pass_condition(instruction_, slots_)) use(of_all(), "a branch");
    } else if (op.is(Construct::Select)) {
      use(of_param(0), "an index");
      const Slot index = frame_.slots[site_.slots[0]];
      set_results(index < op.args[1].items().size() ? slots_[site_.slots[1 + index]] : 0);
    } else if (op.is(Construct::GetCell) || op.is(Construct::SetCell)) {
      pass_through_cell();
    } else if (op.def->run != nullptr) {
      pass_operands();
      set_results(0);
    } else if (op.def->decode == nullptr) {
      use(of_all(), "how often a loop runs");
    } else if (!op.results.empty() && op.results[0]->type.kind != Kind::Scalar) {
      use(of_all(), "an address");
    } else {
      set_results(op.is(Construct::Copy) ? of_all() : computed(of_all()));
    }
  }

 private:
  Mark of_param(size_t param) const { return mark_of_param(site_, param, slots_); }
  Mark of_all() const {
    Mark mark = 0;
    for (int leaf = 0; leaf < site_.first_leaf.back(); ++leaf) mark = std::max(mark, slots_[site_.slots[leaf]]);
    return mark;
  }

  void set_results(Mark mark) {
    for (const int32_t slot : site_.results) slots_[slot] = mark;
  }

  void use(Mark mark, std::string_view what) {
    if (mark != 0) marks_.report_use(event_at(frame_, site_), mark, what);
  }

  // The operands are a row, a column, a width, the cells and perhaps a value. A bad index halts the block next.
  void pass_through_cell() {
    use(std::max(of_param(0), of_param(1)), "an index");
    const Slot* values = frame_.slots;
    const Slot cell = values[site_.slots[0]] * values[site_.slots[2]] + values[site_.slots[1]];
    if (cell >= site_.op->args[3].items().size()) return;
    Mark& mark = slots_[site_.slots[site_.first_leaf[3] + cell]];
    if (site_.results.empty()) mark = of_param(4);
    set_results(mark);
  }

  // A parameter that takes only integers is a place, an extent or an id. Any other takes data.
  void pass_operands() {
    const std::vector<Param>& params = site_.op->def->params;
    auto pass = [&](int leaf, Mark mark) {
      if (mark != 0) marks_.operands.push_back({event_at(frame_, site_), leaf, mark});
    };
    for (size_t i = 0; i < params.size(); ++i) {
      const Mark mark = of_param(i);
      if (mark == 0) continue;
      const KindSet accepts = params[i].accepts;
      if (!accepts.has(Kind::Float) && (accepts.has(Kind::Integer) || accepts.has(Kind::Integers))) {
        use(mark, cat("`", params[i].name, "` of `", site_.op->short_name(), "`"));
      } else if (site_.body == nullptr && std::ranges::any_of(params, &Param::may_write)) {
        pass(site_.first_leaf[i], mark);
      }
    }
    for (int i = 0; site_.body != nullptr && i < std::ssize(site_.body->parameters); ++i)
      pass(site_.first_leaf.back() + i, slots_[site_.slots[site_.first_leaf.back() + i]]);
  }

  BlockMarks& marks_;
  const Frame& frame_;
  const Instruction& instruction_;
  const Site& site_;
  std::vector<Mark>& slots_;
};

}  // namespace

void follow_scalars(BlockMarks& marks, const Frame& frame, const Instruction& instruction, std::vector<Mark>& slots) {
  if (instruction.site != nullptr && instruction.handler != handlers::jump)
    ScalarRules(marks, frame, instruction, slots).apply();
}

Mark mark_of_param(const Site& site, size_t param, const std::vector<Mark>& slots) {
  Mark mark = 0;
  for (int leaf = site.first_leaf[param]; leaf < site.first_leaf[param + 1]; ++leaf)
    mark = std::max(mark, slots[site.slots[leaf]]);
  return mark;
}

std::vector<Mark> captured_marks(BlockMarks& marks, const Exec& call) {
  const Routine& body = *call.site.body;
  std::vector<Mark> slots(body.slots.size());
  for (const BlockMarks::Operand& each : marks.take_operands(call.event))
    slots[body.parameters[each.leaf - call.site.first_leaf.back()].slot] = each.mark;
  return slots;
}

void ScalarFlow::mark_results(const Exec& exec, Mark mark) {
  Frame& frame = marks_.block.cores[exec.core.index].frame;
  if (exec.values.slots != frame.slots) return;
  std::vector<Mark>& slots = slots_[exec.core.index];
  if (slots.empty()) ++frame.watchers;
  slots.resize(exec.core.grid->program.entries[static_cast<int>(exec.core.kind())]->slots.size());
  for (const int32_t slot : exec.site.results) slots[slot] = mark;
}

void ScalarFlow::instruction_begins(Frame& frame, const Instruction& instruction) {
  std::vector<Mark>& slots = slots_[frame.core->index];
  if (frame.owner == nullptr && !slots.empty()) follow_scalars(marks_, frame, instruction, slots);
}

void ScalarFlow::instruction_ended(Frame& frame, const Instruction& /*instruction*/, const Instruction* next) {
  std::vector<Mark>& slots = slots_[frame.core->index];
  if (next != nullptr || frame.owner != nullptr || slots.empty() || !all_zero(slots.data(), std::ssize(slots))) return;
  slots.clear();
  --frame.watchers;
}

}  // namespace tilepipe
