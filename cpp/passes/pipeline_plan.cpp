#include "passes/pipeline_plan.h"

#include <algorithm>

#include "ir/pass_rules.h"

namespace tilepipe {
namespace {

constexpr int64_t kMaxPreload = 64;
constexpr size_t kMaxStages = 256;

// A stage's call, and the operations around it from the outermost.
struct Found {
  const Op* call;
  std::vector<const Op*> around;
  CoreKind core;
  // Into `around`.
  size_t loop = 0, section = 0;

  const Op& loop_op() const { return *around[loop]; }
};

[[noreturn]] void misplaced(const Op& call, const std::string& problem, std::string help) {
  refuse(call.location, Code::InvalidOperation, cat("the stage `", call.args[0].string(), "` ", problem),
         std::move(help));
}

Found place(const Op& call, const std::vector<const Op*>& around, CoreKind core) {
  Found found{&call, around, core, around.size(), around.size()};
  for (size_t i = 0; i < around.size(); ++i) {
    if (around[i]->is_loop()) found.loop = i;
    if (around[i]->is(Construct::Section) && found.section == around.size()) found.section = i;
  }
  if (found.section == around.size() || found.loop > found.section) {
    misplaced(call, "must be called in a section, inside the loop that is pipelined",
              "write `for ...:`, then `with pl.section_cube():` or `with pl.section_vector():`, then the call");
  }
  for (size_t i = found.loop + 1; i < around.size(); ++i) {
    if (!around[i]->is(Construct::Scope) && !around[i]->is(Construct::Section))
      misplaced(call, "must run in every iteration of its loop", "move the condition into the stage");
  }
  return found;
}

void find_calls(const Region& region, CoreKind core, std::vector<const Op*>& around, std::vector<Found>& calls) {
  for (const Op& op : region.ops) {
    if (op.is(Construct::Stage)) {
      calls.push_back(place(op, around, core));
      continue;
    }
    around.push_back(&op);
    for (const RegionRef& inner : op.regions) find_calls(*inner, core, around, calls);
    around.pop_back();
  }
}

// The stages that one section calls become one stage, with what stands between their calls.
void join_stages(Region& section) {
  auto is_stage = [](const Op& op) { return op.is(Construct::Stage); };
  const auto first = std::ranges::find_if(section.ops, is_stage);
  const auto end = std::ranges::find_if(section.ops.rbegin(), section.ops.rend(), is_stage).base();
  if (first == section.ops.end()) return;
  std::vector<Op>& body = first->regions[0]->ops;
  for (auto op = first + 1; op != end; ++op) {
    if (is_stage(*op)) {
      std::ranges::move(op->regions[0]->ops, std::back_inserter(body));
    } else {
      body.push_back(std::move(*op));
    }
  }
  section.ops.erase(first + 1, end);
}

// Each function has a mark for every section, so either gives the order of all stages.
void sort_by_section(const Function& function, std::vector<Found>& calls) {
  std::vector<LocationRef> sections;
  walk(*function.body, [&](const Op& op) {
    if (op.is(Construct::Section)) sections.push_back(op.location);
  });
  std::ranges::stable_sort(calls, {}, [&](const Found& found) {
    const LocationRef& own = found.around[found.section]->location;
    return std::ranges::find_if(sections, [&](const LocationRef& each) { return same_source(each, own); }) -
           sections.begin();
  });
}

int read_preload(const Op& call, size_t loop, size_t loops) {
  const Operand& given = call.args[1];
  if (given.is_list() && given.items().size() != loops) {
    refuse(call.location, Code::InvalidArgument,
           cat("`preload` has ", given.items().size(), " entries, but the kernel has ", loops, " pipelined loops"));
  }
  const int64_t preload = (given.is_list() ? given.items()[loop] : given).known_integer().value_or(0);
  if (preload < 0 || preload > kMaxPreload)
    refuse(call.location, Code::InvalidArgument, cat("`preload` must be from 0 to ", kMaxPreload, ", not ", preload));
  return static_cast<int>(preload);
}

PlannedStage plan_stage(const Found& found) {
  PlannedStage stage{.core = found.core,
                     .section = found.around[found.section]->regions[0],
                     .section_location = found.around[found.section]->location,
                     .body = found.call->regions[0],
                     .location = found.call->location};
  for (const Op* op : found.around) {
    if (op->is_loop()) stage.loops.push_back(op->regions[0]);
    if (op->is(Construct::For)) stage.loop_variables.push_back(op->results[0]);
  }
  return stage;
}

size_t shared_loops(const Found& own, const Found& other) {
  std::vector<const Op*> mine;
  std::vector<const Op*> theirs;
  std::ranges::copy_if(own.around, std::back_inserter(mine), &Op::is_loop);
  std::ranges::copy_if(other.around, std::back_inserter(theirs), &Op::is_loop);
  size_t shared = 0;
  while (shared < std::min(mine.size(), theirs.size()) && same_source(mine[shared]->location, theirs[shared]->location))
    ++shared;
  if (shared == mine.size())
    misplaced(*other.call, "is in a loop within another pipelined loop", "call all stages from one loop");
  return shared;
}

}  // namespace

bool same_source(const LocationRef& a, const LocationRef& b) {
  if (!a || !b) return a == b;
  return a->line == b->line && a->column == b->column && a->file == b->file && same_source(a->caller, b->caller);
}

std::vector<PlannedLoop> plan_pipelines(Module& module) {
  std::vector<Found> calls;
  for (const std::shared_ptr<Function>& function : module.functions) {
    if (!function) continue;
    walk(*function->body, [&](const Op& op) {
      if (op.is(Construct::Section) && !op.regions.empty()) join_stages(*op.regions[0]);
    });
    std::vector<const Op*> around;
    find_calls(*function->body, function->core, around, calls);
  }
  if (calls.empty()) return {};
  if (calls.size() > kMaxStages)
    refuse(calls.back().call->location, Code::Limit, cat("a kernel can have at most ", kMaxStages, " stages"));
  sort_by_section(*module.functions[static_cast<int>(calls[0].core)], calls);

  std::vector<std::vector<Found>> by_loop;
  for (const Found& found : calls) {
    if (by_loop.empty() || !same_source(by_loop.back()[0].loop_op().location, found.loop_op().location))
      by_loop.emplace_back();
    by_loop.back().push_back(found);
  }
  std::vector<PlannedLoop> loops(by_loop.size());
  for (size_t number = 0; number < loops.size(); ++number) {
    const std::vector<Found>& chain = by_loop[number];
    for (const std::vector<Found>& other : by_loop) {
      if (&other != &chain)
        loops[number].shared_loops = std::max(loops[number].shared_loops, shared_loops(chain[0], other[0]));
    }
    if (number > 0 && shared_loops(chain[0], by_loop[number - 1][0]) > 0) {
      report_breach(module, kPipelinesInOneLoop,
                    "the device's compiler refuses a second pipelined loop in one outer loop",
                    chain[0].loop_op().location);
    }
    const int preload = loops[number].preload = read_preload(*chain[0].call, number, loops.size());
    loops[number].outermost = (*std::ranges::find_if(chain[0].around, &Op::is_loop))->location;
    for (size_t i = 0; i < chain.size(); ++i) {
      if (i > 0 && chain[i].core == chain[i - 1].core) {
        misplaced(*chain[i].call, cat("follows another stage on the ", chain[i].core, " core"),
                  "stages must alternate between cube and vector; merge the two");
      }
      // With the cores alternating, the stage before last is this core's previous one.
      const int delay = preload == 0 ? 0 : i < 2 ? static_cast<int>(i) : module.stages.end()[-2].delay + preload;
      loops[number].stages.push_back(plan_stage(chain[i]));
      loops[number].stages.back().index = static_cast<int>(module.stages.size());
      module.stages.push_back({chain[i].call->args[0].string(), chain[i].core, static_cast<int>(number), delay,
                               preload > 0 && i + 1 < chain.size()});
    }
  }
  plan_signals(module, loops);
  return loops;
}

}  // namespace tilepipe
