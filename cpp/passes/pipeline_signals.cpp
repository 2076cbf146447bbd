// A tile group with event ids passes data from the first stage that uses it to the second.
#include <algorithm>
#include <optional>

#include "ir/geometry.h"
#include "ir/provenance.h"
#include "passes/pipeline_plan.h"

namespace tilepipe {
namespace {

// The parameters of make_tile_group.
enum : uint8_t { kForwardIds = 4, kBackwardIds };

// An operation of a stage reaches a tile.
struct Touch {
  const Declaration* tile;
  Pipe pipe;
  bool writes;
};

// `runner` is the operation whose body this is, if any.
void collect_touches(const Module& module, const Provenance& provenance, const Region& region, const Op* runner,
                     std::vector<Touch>& touches) {
  for (const Op& op : region.ops) {
    for (size_t i = 0; i < op.args.size(); ++i) {
      const Param& param = op.def->params[i];
      for_each_leaf(op.args[i], [&](const Operand& leaf) {
        if (!leaf.is(Kind::Tile) || (param.role == Role::None && runner == nullptr)) return;
        for (const int tile : provenance.declarations(leaf.value())) {
          touches.push_back(
              {&module.declarations[tile], runner != nullptr ? runner->pipe : op.pipe, param.role != Role::Read});
        }
      });
    }
    const Op* inner_runner = runner == nullptr && op.def->run != nullptr ? &op : runner;
    for (const RegionRef& inner : op.regions) collect_touches(module, provenance, *inner, inner_runner, touches);
  }
}

std::vector<int64_t> ids_of(const Op& group, int param) {
  std::vector<int64_t> ids;
  for (const Operand& id : group.args[param].items()) ids.push_back(id.known_integer().value_or(0));
  if (!ids.empty() && std::ssize(ids) != group.declaration_count) {
    refuse(group.location, Code::InvalidArgument,
           cat("`", group.def->params[param].name, "` needs one id for each of the ", group.declaration_count,
               " tiles, not ", ids.size()));
  }
  return ids;
}

class Channel {
 public:
  Channel(const Module& module, const Op& group) : module_(module), group_(group) {}

  void plan(PlannedLoop& loop, const std::vector<std::vector<Touch>>& touches) const {
    std::vector<size_t> users;
    for (size_t i = 0; i < loop.stages.size(); ++i) {
      if (std::ranges::any_of(touches[i], [&](const Touch& touch) { return is_own(touch); })) users.push_back(i);
    }
    if (users.empty()) return;
    if (users.size() != 2 || loop.stages[users[0]].core == loop.stages[users[1]].core) {
      std::vector<std::string> names;
      names.reserve(users.size());
      for (const size_t user : users) names.push_back(name_of_stage(loop.stages[user]));
      refuse(group_.location, Code::InvalidOperation,
             cat("a tile group with event ids must pass from a stage on one kind of core to a stage on the other, but "
                 "this one is used by ",
                 join(names, " and ")));
    }
    for (size_t i = 0; i < loop.stages.size(); ++i) {
      if (i == users[0] || i == users[1] || shared(touches[i]).empty()) continue;
      refuse(
          group_.location, Code::Unsupported,
          cat("the stage ", name_of_stage(loop.stages[i]), " reuses the bytes of this tile group for another buffer"),
          "give the other buffer bytes of its own");
    }
    connect(loop.stages[users[0]], shared(touches[users[0]]), loop.stages[users[1]], shared(touches[users[1]]));
  }

 private:
  std::string name_of_stage(const PlannedStage& stage) const { return cat("`", module_.stages[stage.index].name, "`"); }

  bool is_own(const Touch& touch) const { return same_source(touch.tile->location, group_.location); }

  // Those that reach the group's bytes, under any name.
  std::vector<Touch> shared(std::vector<Touch> touches) const {
    auto overlaps = [&](const Declaration& tile) {
      for (int i = 0; i < group_.declaration_count; ++i) {
        if (share_bytes(module_.declarations[group_.declaration + i], tile)) return true;
      }
      return false;
    };
    std::erase_if(touches, [&](const Touch& touch) { return !is_own(touch) && !overlaps(*touch.tile); });
    return touches;
  }

  // Each pipe of the consumer has events of its own. Auto mutex has to order the pipes of the producer.
  void connect(PlannedStage& producer, std::vector<Touch> produced, PlannedStage& consumer,
               const std::vector<Touch>& consumed) const {
    if (std::ranges::any_of(produced, &Touch::writes))
      std::erase_if(produced, [](const Touch& touch) { return !touch.writes; });
    const std::vector<int64_t> forward = ids_of(group_, kForwardIds);
    const std::vector<int64_t> backward = ids_of(group_, kBackwardIds);
    PipeSet served;
    for (const Touch& touch : consumed) {
      if (served.has(touch.pipe)) continue;
      served = served | touch.pipe;
      if (!forward.empty()) {
        producer.sets.push_back({produced.back().pipe, forward});
        consumer.waits.push_back({touch.pipe, forward});
      }
      if (!backward.empty()) {
        consumer.sets.push_back({touch.pipe, backward, true});
        producer.waits.push_back({produced.front().pipe, backward, true});
      }
    }
  }

  const Module& module_;
  const Op& group_;
};

}  // namespace

void plan_signals(const Module& module, std::vector<PlannedLoop>& loops) {
  std::vector<const Op*> groups;
  std::array<std::optional<Provenance>, 2> provenances;
  for (const std::shared_ptr<Function>& function : module.functions) {
    if (!function) continue;
    provenances[static_cast<int>(function->core)].emplace(module, *function);
    walk(*function->body, [&](const Op& op) {
      if (op.declaration < 0 || !module.declarations[op.declaration].has_event_ids) return;
      if (std::ranges::none_of(groups, [&](const Op* known) { return same_source(known->location, op.location); }))
        groups.push_back(&op);
    });
  }
  for (PlannedLoop& loop : loops) {
    std::vector<std::vector<Touch>> touches;
    for (const PlannedStage& stage : loop.stages) {
      if (const auto& provenance = provenances[static_cast<int>(stage.core)])
        collect_touches(module, *provenance, *stage.body, nullptr, touches.emplace_back());
    }
    for (const Op* group : groups) Channel(module, *group).plan(loop, touches);
  }
}

}  // namespace tilepipe
