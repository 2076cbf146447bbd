// Turns a loop of stages into a software pipeline, on each kind of core.
//
// An iteration starts one task, and runs each stage for the task that started `delay` iterations before. Every value
// that a delayed stage takes from the loop goes through a chain of variables, one for each iteration of its age; the
// task's number does too, and is -1 where there is none. After the outermost loop the chains run empty.
//
//   ir.stage(name, preload) {body}   a call, as the front end leaves it
//   ir.task(loop variables) {body}   findings in the body show these values, not those of the enclosing loops
//   ir.enter_stage(stage, task)      what the operations issued from here on belong to
#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "ir/builder.h"
#include "passes/passes.h"
#include "passes/pipeline_plan.h"

namespace tilepipe {
namespace {

// A copy with regions of its own. It shares its values with the original, so the two must not run at once.
std::vector<Op> copy_of(std::vector<Op> ops) {
  for (Op& op : ops) {
    for (RegionRef& inner : op.regions) inner = std::make_shared<Region>(Region{copy_of(inner->ops)});
  }
  return ops;
}

void append(Region& region, std::vector<Op> ops) { std::ranges::move(ops, std::back_inserter(region.ops)); }

// Calls `visit` with each operation that is not inside one of the regions `skipped`.
template <class Visit>
void walk_except(Region& region, const std::set<const Region*>& skipped, Visit&& visit) {
  if (skipped.contains(&region)) return;
  for (Op& op : region.ops) {
    visit(op);
    for (const RegionRef& inner : op.regions) walk_except(*inner, skipped, visit);
  }
}

std::set<Value> changed_in(Region& region, const std::set<const Region*>& skipped = {}) {
  std::set<Value> values;
  walk_except(region, skipped, [&](const Op& op) {
    values.insert(op.results.begin(), op.results.end());
    for_each_assigned(op, [&](Value variable) { values.insert(variable); });
  });
  return values;
}

std::set<int64_t> labels_in(Region& region) {
  std::set<int64_t> labels;
  walk(region, [&](const Op& op) {
    if (op.has_label()) labels.insert(op.label());
  });
  return labels;
}

class Pipeliner {
 public:
  Pipeliner(const std::shared_ptr<Module>& module, const std::shared_ptr<Function>& function, const PlannedLoop& loop)
      : builder_(module, function), loop_(loop) {
    for (const PlannedStage& stage : loop.stages) {
      if (stage.core != function->core) continue;
      stages_.push_back(&stage);
      if (delay_of(stage) > 0) delayed_.insert(stage.section.get());
    }
  }

  void run() {
    if (stages_.empty()) return;
    nest_ = stages_[0]->loops[loop_.shared_loops];
    builder_.location = stages_[0]->location;
    check_jumps();
    varying_ = changed_in(*nest_, delayed_);
    for (const PlannedStage* stage : stages_) {
      varying_.insert(stage->loop_variables.begin(), stage->loop_variables.end());
      if (delay_of(*stage) == 0) continue;
      check_nothing_escapes(*stage);
      add_handed_on(*stage);
    }
    started_ = variable(Type::scalar(DType::Int64), {});
    chains_.push_back({started_, {}});
    for (const PlannedStage* stage : stages_) guard(*stage);
    assemble();
  }

 private:
  struct Chain {
    Value source;
    // By age.
    std::vector<Value> copies;
  };
  // A stage's section, in two parts: saving what it takes from this iteration, and running an earlier task.
  struct Parts {
    RegionRef saves, runs;
  };

  int delay_of(const PlannedStage& stage) const { return builder_.module().stages[stage.index].delay; }

  Value variable(const Type& type, const std::string& name) {
    Value value = builder_.new_value(type);
    value->variable = true;
    value->name = name;
    return value;
  }

  template <class Emit>
  RegionRef build(Emit emit) {
    const RegionRef outer = std::exchange(builder_.region, std::make_shared<Region>());
    emit();
    return std::exchange(builder_.region, outer);
  }

  // Once the first stage has started a task, no jump may keep the others from finishing it.
  void check_jumps() {
    std::set<int64_t> allowed = labels_in(*nest_);
    walk(*builder_.function().body, [&](const Op& op) {
      if (!op.regions.empty() && op.regions[0] == nest_) allowed.insert(op.label());
    });
    walk(*nest_, [&](const Op& op) {
      if (op.is(Construct::Exit) && !allowed.contains(op.label()))
        refuse(op.location, Code::Unsupported, "`return` would leave the pipeline with tasks unfinished",
               "use `break`");
    });
    std::set<int64_t> opened;
    bool is_between = false;
    scan_for_jumps(*stages_[0]->loops.back(), opened, is_between);
  }

  void scan_for_jumps(const Region& region, std::set<int64_t>& opened, bool& is_between) {
    for (const Op& op : region.ops) {
      const bool is_section = op.is(Construct::Section);
      if (is_section && same_source(op.location, loop_.stages.front().section_location)) is_between = true;
      if (is_between && (op.has_label())) opened.insert(op.label());
      if (is_between && op.is(Construct::Exit) && !opened.contains(op.label())) {
        refuse(op.location, Code::Unsupported, "a pipelined loop cannot jump between its first stage and its last",
               "jump before the first stage, or move the condition into the stages");
      }
      for (const RegionRef& inner : op.regions) scan_for_jumps(*inner, opened, is_between);
      if (is_section && same_source(op.location, loop_.stages.back().section_location)) is_between = false;
    }
  }

  void check_nothing_escapes(const PlannedStage& stage) {
    std::set<Value> made = changed_in(*stage.section);
    Region& body = *builder_.function().body;
    // A field of a struct that is set elsewhere too is shared state, and not a result.
    for (Value shared : changed_in(body, {stage.section.get()})) made.erase(shared);
    walk_except(body, {stage.section.get()}, [&](Op& op) {
      for_each_mention(op, [&](const Operand& leaf) {
        if (!made.contains(leaf.value())) return;
        refuse(stage.location, Code::Unsupported,
               cat("the section of this stage runs late, so what it computes cannot be used outside it, as ",
                   leaf.name_or("a value"), " is at ", line_text(op.location)),
               "compute it in a section of its own");
      });
    });
  }

  // A field of a struct that one stage sets and another uses belongs to the task.
  void add_handed_on(const PlannedStage& stage) {
    const std::set<Value> changed = changed_in(*stage.section);
    for (const PlannedStage* other : stages_) {
      if (other->index <= stage.index) continue;
      walk(*other->section, [&](Op& op) {
        for_each_mention(op, [&](const Operand& leaf) {
          if (changed.contains(leaf.value())) varying_.insert(leaf.value());
        });
      });
    }
  }

  // The variable that holds what `source` was `age` iterations ago. The first use saves the source.
  Value aged(Value source, int age) {
    auto chain = std::ranges::find(chains_, source, &Chain::source);
    if (chain == chains_.end()) chain = chains_.insert(chains_.end(), {source, {}});
    const bool is_new = chain->copies.empty();
    while (std::ssize(chain->copies) <= age) chain->copies.push_back(variable(source->type, source->name));
    if (is_new) builder_.assign(chain->copies[0], source);
    return chain->copies[age];
  }

  void signal(std::string_view operation, const Signal& signal, const Operand& id) {
    builder_.call(operation, {}, {{"pipe", signal.pipe}, {"event_id", id}});
  }

  void signal_for_task(std::string_view operation, const std::vector<Signal>& signals, Value task) {
    for (const Signal& each : signals) {
      const Operand turn = builder_.call("scalar.mod", {task, std::ssize(each.ids)});
      signal(operation, each,
             builder_.call("ir.select", {turn, std::vector<Operand>(each.ids.begin(), each.ids.end())}));
    }
  }

  void signal_free_slots(std::string_view operation, std::vector<Signal> PlannedStage::* side) {
    for (const PlannedStage* stage : stages_) {
      builder_.location = stage->location;
      for (const Signal& each : stage->*side) {
        for (int task = 0; task < each.distance; ++task) signal(operation, each, each.ids[task % each.ids.size()]);
      }
    }
  }

  void guard(const PlannedStage& stage) {
    builder_.location = stage.location;
    const int delay = delay_of(stage);
    Value task = nullptr;
    std::vector<Operand> shown;
    const RegionRef saves = build([&] {
      task = aged(started_, delay);
      for (Value index : stage.loop_variables) shown.emplace_back(aged(index, delay));
      if (delay == 0) return;
      walk(*stage.section, [&](Op& op) {
        for_each_mention(op, [&](Operand& leaf) {
          if (varying_.contains(leaf.value())) leaf = aged(leaf.value(), delay);
        });
      });
    });
    const RegionRef runs = build([&] {
      const RegionRef work = build([&] {
        builder_.call("ir.enter_stage", {stage.index, task});
        signal_for_task("system.wait_cross_core", stage.waits, task);
        append(*builder_.region, std::exchange(stage.section->ops, {}));
        signal_for_task("system.set_cross_core", stage.sets, task);
        builder_.call("ir.enter_stage", {-1, 0});
      });
      const RegionRef then = build([&] { builder_.call("ir.task", {Operand(shown)}, {}, {work}); });
      builder_.call("ir.if", {builder_.call("scalar.ge", {task, 0})}, {}, {then, std::make_shared<Region>()});
    });
    parts_.push_back({saves, runs});
  }

  void age_chains() {
    for (const Chain& chain : chains_) {
      for (size_t age = chain.copies.size() - 1; age > 0; --age)
        builder_.assign(chain.copies[age], chain.copies[age - 1]);
    }
  }

  void assemble() {
    const std::vector<Value> tasks = chains_[0].copies;
    const RegionRef before = build([&] {
      for (Value task : tasks) builder_.assign(task, -1);
      signal_free_slots("system.set_cross_core", &PlannedStage::sets);
    });
    builder_.location = stages_[0]->location;
    const RegionRef after = build([&] {
      const RegionRef beat = build([&] {
        age_chains();
        builder_.assign(tasks[0], -1);
        for (size_t i = 0; i < stages_.size(); ++i) {
          if (delay_of(*stages_[i]) > 0) append(*builder_.region, copy_of(parts_[i].runs->ops));
        }
      });
      builder_.call("ir.for", {builder_.new_label(), 0, delay_of(*stages_.back()), 1}, {}, {beat});
      signal_free_slots("system.wait_cross_core", &PlannedStage::waits);
    });
    builder_.location = stages_[0]->location;
    for (size_t i = 0; i < stages_.size(); ++i) {
      builder_.region = stages_[i]->section;
      if (i == 0) age_chains();
      append(*builder_.region, std::move(parts_[i].saves->ops));
      if (i == 0) builder_.assign(started_, builder_.call("scalar.add", {started_, 1}));
      append(*builder_.region, std::move(parts_[i].runs->ops));
    }
    surround(*builder_.function().body, *before, *after);
    std::vector<Op>& top = builder_.function().body->ops;
    top.insert(top.begin(), std::move(build([&] { builder_.assign(started_, 0); })->ops[0]));
  }

  bool surround(Region& region, const Region& before, const Region& after) {
    for (auto op = region.ops.begin(); op != region.ops.end(); ++op) {
      for (const RegionRef& inner : op->regions) {
        if (inner != nest_) {
          if (surround(*inner, before, after)) return true;
          continue;
        }
        op = region.ops.insert(op + 1, after.ops.begin(), after.ops.end());
        region.ops.insert(op - 1, before.ops.begin(), before.ops.end());
        return true;
      }
    }
    return false;
  }

  Builder builder_;
  const PlannedLoop& loop_;
  // Those of this core.
  std::vector<const PlannedStage*> stages_;
  std::set<const Region*> delayed_;
  // The body of the loop that the pipeline fills before and drains after.
  RegionRef nest_;
  // What may differ from one task to the next.
  std::set<Value> varying_;
  // The number of tasks so far. Its chain is the first.
  Value started_ = nullptr;
  std::vector<Chain> chains_;
  std::vector<Parts> parts_;
};

// Puts a barrier of all cores right after the loop at `place`. The pipeline's drain later goes between the two.
void add_barrier_after(Builder& builder, Region& region, const LocationRef& place) {
  for (auto op = region.ops.begin(); op != region.ops.end(); ++op) {
    if (!op->is_loop() || !same_source(op->location, place)) {
      for (const RegionRef& inner : op->regions) add_barrier_after(builder, *inner, place);
      continue;
    }
    builder.region = std::make_shared<Region>();
    builder.location = place;
    builder.call("system.sync_all", {});
    op = region.ops.insert(op + 1, std::move(builder.region->ops[0]));
  }
}

}  // namespace

void build_pipelines(const std::shared_ptr<Module>& module) {
  const std::vector<PlannedLoop> loops = plan_pipelines(*module);
  const bool is_mixed = module->functions[0] && module->functions[1];
  for (size_t number = 0; number < loops.size(); ++number) {
    const PlannedLoop& loop = loops[number];
    const bool needs_barrier =
        is_mixed && number + 1 < loops.size() && !same_source(loop.outermost, loops[number + 1].outermost);
    for (const std::shared_ptr<Function>& function : module->functions) {
      if (!function) continue;
      Builder builder(module, function);
      if (needs_barrier) add_barrier_after(builder, *function->body, loop.outermost);
      Pipeliner(module, function, loop).run();
    }
  }
}

}  // namespace tilepipe
