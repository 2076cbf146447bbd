#include "passes/pipeline_touches.h"

#include <algorithm>
#include <optional>

#include "ir/geometry.h"
#include "ir/portability.h"

namespace tilepipe {
namespace {

std::vector<int64_t> ids_of(const Op& group, std::string_view name) {
  std::vector<int64_t> ids;
  for (const Operand& id : group.args[index_of(group, name)].items()) ids.push_back(id.known_integer().value_or(0));
  if (ids.size() > 1 && std::ssize(ids) != group.declaration_count) {
    refuse(group.location, Code::InvalidArgument,
           cat("`", name, "` needs one id for all tiles, or one for each of the ", group.declaration_count, ", not ",
               ids.size()));
  }
  return ids;
}

const PlacedGroup* group_at(const std::deque<PlacedGroup>& groups, const LocationRef& location) {
  const auto found =
      std::ranges::find_if(groups, [&](const PlacedGroup& each) { return same_source(each.op->location, location); });
  return found != groups.end() ? &*found : nullptr;
}

class TouchFinder {
 public:
  TouchFinder(const Module& module, const std::deque<PlacedGroup>& groups) : module_(module) {
    for (const Declaration& each : module.declarations)
      groups_.push_back(each.slot >= 0 ? group_at(groups, each.location) : nullptr);
  }

  void add_stage(const PlannedStage& stage, int number) {
    std::optional<Provenance>& provenance = provenances_[static_cast<int>(stage.core)];
    if (!provenance) provenance.emplace(module_, *module_.functions[static_cast<int>(stage.core)]);
    add_region(*stage.body, *provenance, number, std::nullopt);
  }

  std::vector<Touch> touches;

 private:
  // `runner` is the pipe of the operation whose body this is, if any.
  void add_region(const Region& region, const Provenance& provenance, int stage, std::optional<Pipe> runner) {
    for (const Op& op : region.ops) {
      const bool has_body = op.def->body != Scope::Kernel;
      for (size_t i = 0; i < op.args.size(); ++i) {
        const Role role = op.def->params[i].role;
        for_each_leaf(op.args[i], [&](const Operand& leaf) {
          if (role == Role::None || !(leaf.is(Kind::Tile) || leaf.is(Kind::Address))) return;
          const bool reads = !has_body && (role == Role::Read || role == Role::ReadWrite);
          for (const int tile : provenance.declarations(leaf.value())) {
            if (groups_[tile] != nullptr)
              touches.push_back(
                  {groups_[tile], stage, runner.value_or(op.pipe), reads, !has_body && role != Role::Read});
          }
        });
      }
      for (const RegionRef& inner : op.regions) add_region(*inner, provenance, stage, has_body ? op.pipe : runner);
    }
  }

  const Module& module_;
  // By declaration.
  std::vector<const PlacedGroup*> groups_;
  std::array<std::optional<Provenance>, 2> provenances_;
};

}  // namespace

std::vector<int64_t> PlacedGroup::forward_ids() const { return ids_of(*op, "fwd_ids"); }
std::vector<int64_t> PlacedGroup::backward_ids() const { return ids_of(*op, "bwd_ids"); }

bool PlacedGroup::overlaps(const PlacedGroup& other) const {
  return std::ranges::any_of(tiles, [&](const Declaration& own) {
    return std::ranges::any_of(other.tiles, [&](const Declaration& theirs) { return share_bytes(own, theirs); });
  });
}

std::deque<PlacedGroup> find_groups(const Module& module) {
  std::deque<PlacedGroup> groups;
  for (const std::shared_ptr<Function>& function : module.functions) {
    if (!function) continue;
    walk(*function->body, [&](const Op& op) {
      if (op.declaration >= 0 && module.declarations[op.declaration].slot >= 0 &&
          group_at(groups, op.location) == nullptr)
        groups.push_back({&op, std::span(module.declarations).subspan(op.declaration, op.declaration_count)});
    });
  }
  return groups;
}

std::vector<Touch> find_touches(const Module& module, const std::deque<PlacedGroup>& groups, const PlannedLoop& loop) {
  TouchFinder finder(module, groups);
  for (int stage = 0; stage < std::ssize(loop.stages); ++stage) finder.add_stage(loop.stages[stage], stage);
  return std::move(finder.touches);
}

}  // namespace tilepipe
