// Follows undefined data through a core's scalars.
#include <algorithm>

#include "check/undefined_data.h"
#include "machine/exec.h"
#include "machine/handlers.h"

namespace tilepipe {

class UndefinedTracker::Scalars {
 public:
  Scalars(UndefinedTracker& undefined, const Frame& frame)
      : frame_(frame), undefined_(undefined), marks_(undefined.scalars_[frame.core->index]) {}

  void before(const Instruction& instruction) {
    if (instruction.site == nullptr || instruction.handler == handlers::jump) return;
    const Site& site = *instruction.site;
    const Op& op = *site.op;
    if (op.is(Construct::Assign)) {
      marks_[site.slots[0]] = marks_[site.slots[1]];
    } else if (op.is(Construct::Select)) {
      use(site, of_param(site, 0), "an index");
      const Slot index = frame_.slots[site.slots[0]];
      set_results(site, index < op.args[1].items().size() ? marks_[site.slots[1 + index]] : 0);
    } else if (op.is(Construct::GetCell) || op.is(Construct::SetCell)) {
      pass_through_cell(site);
    } else if (op.def->run != nullptr) {
      pass_operands(site);
      set_results(site, 0);
    } else if (op.def->decode == nullptr) {
      use(site, of_all(site), op.is(Construct::If) ? "a branch" : "how often a loop runs");
    } else if (!op.results.empty() && op.results[0]->type.kind != Kind::Scalar) {
      use(site, of_all(site), "an address");
    } else {
      const Mark mark = of_all(site);
      set_results(site, mark == 0 || op.is(Construct::Copy) ? mark : mark | kComputed);
    }
  }

 private:
  Mark of_leaves(const Site& site, int begin, int end) const {
    Mark mark = 0;
    for (int leaf = begin; leaf < end; ++leaf) mark = std::max(mark, marks_[site.slots[leaf]]);
    return mark;
  }
  Mark of_param(const Site& site, size_t param) const {
    return of_leaves(site, site.first_leaf[param], site.first_leaf[param + 1]);
  }
  Mark of_all(const Site& site) const { return of_leaves(site, 0, site.first_leaf.back()); }

  void set_results(const Site& site, Mark mark) {
    for (const int32_t slot : site.results) marks_[slot] = mark;
  }

  void use(const Site& site, Mark mark, std::string_view what) {
    if (mark != 0) undefined_.report_use(event_at(frame_, site), mark, what);
  }

  // The operands are a row, a column, a width, the cells and perhaps a value. A bad index halts the block next.
  void pass_through_cell(const Site& site) {
    use(site, of_leaves(site, 0, 2), "an index");
    const Slot* slots = frame_.slots;
    const Slot cell = slots[site.slots[0]] * slots[site.slots[2]] + slots[site.slots[1]];
    if (cell >= site.op->args[3].items().size()) return;
    Mark& mark = marks_[site.slots[site.first_leaf[3] + cell]];
    if (site.results.empty()) mark = of_param(site, 4);
    set_results(site, mark);
  }

  // A parameter that takes only integers is a place, an extent or an id. Any other takes data.
  void pass_operands(const Site& site) {
    const std::vector<Param>& params = site.op->def->params;
    Mark data = 0;
    for (size_t i = 0; i < params.size(); ++i) {
      const Mark mark = of_param(site, i);
      if (mark == 0) continue;
      const KindSet accepts = params[i].accepts;
      if (!accepts.has(Kind::Float) && (accepts.has(Kind::Integer) || accepts.has(Kind::Integers))) {
        use(site, mark, cat("`", params[i].name, "` of `", site.op->short_name(), "`"));
      } else {
        data = std::max(data, mark);
      }
    }
    if (data != 0 && site.body == nullptr && std::ranges::any_of(params, &Param::may_write))
      undefined_.operands_.push_back({event_at(frame_, site), data});
  }

  const Frame& frame_;
  UndefinedTracker& undefined_;
  std::vector<Mark>& marks_;
};

void UndefinedTracker::mark_results(Exec& exec, Mark mark) {
  Frame& frame = block_.cores[exec.core.index].frame;
  if (exec.values.slots != frame.slots) return;
  std::vector<Mark>& marks = scalars_[exec.core.index];
  if (marks.empty()) ++frame.watchers;
  marks.resize(exec.core.grid->program.entries[static_cast<int>(exec.core.kind())]->slots.size());
  for (const int32_t slot : exec.site.results) marks[slot] = mark;
}

void UndefinedTracker::instruction_begins(Frame& frame, const Instruction& instruction) {
  if (frame.owner == nullptr && !scalars_[frame.core->index].empty()) Scalars(*this, frame).before(instruction);
}

void UndefinedTracker::instruction_ended(Frame& frame, const Instruction& /*instruction*/, const Instruction* next) {
  std::vector<Mark>& marks = scalars_[frame.core->index];
  if (next != nullptr || frame.owner != nullptr || marks.empty() || !all_zero(marks.data(), std::ssize(marks))) return;
  marks.clear();
  --frame.watchers;
}

}  // namespace tilepipe
