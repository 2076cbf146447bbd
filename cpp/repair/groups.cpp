#include "repair/groups.h"

#include <algorithm>

#include "ir/geometry.h"

namespace tilepipe::repair {
namespace {

bool is_same_call(const Location& a, const Location& b) {
  return a.file == b.file && a.line == b.line && a.column == b.column;
}

// Adds the group of a tile, if it has one. A call is listed once, whoever has called its function.
void add_group(std::vector<TileGroup>& groups, const Module& module, int32_t declaration) {
  if (declaration < 0 || module.declarations[declaration].slot < 0) return;
  const std::vector<Declaration>& all = module.declarations;
  const int32_t first = declaration - all[declaration].slot;
  const Declaration& tile = all[first];
  TileGroup group{tile.location, 1, tile.mutexes != 0, module.auto_mutex};
  while (first + group.depth < std::ssize(all) && all[first + group.depth].slot == group.depth) ++group.depth;
  const std::span<const Declaration> slots = std::span(all).subspan(first, group.depth);
  const std::string key = key_of(tile.location);
  group.is_alone = std::ranges::none_of(all, [&](const Declaration& other) {
    if (other.type.kind != Kind::Tile || key_of(other.location) == key) return false;
    return is_same_call(*other.location, *tile.location) ||
           std::ranges::any_of(slots, [&](const Declaration& slot) { return share_bytes(slot, other); });
  });
  const auto known =
      std::ranges::find_if(groups, [&](const TileGroup& each) { return is_same_call(*each.location, *tile.location); });
  if (known == groups.end()) {
    groups.push_back(group);
  } else {
    known->is_alone = known->is_alone && group.is_alone && known->depth == group.depth;
  }
}

}  // namespace

std::vector<TileGroup> racing_groups(const Plan& plan) {
  std::vector<TileGroup> groups;
  std::set<std::pair<const Program*, int32_t>> seen;
  for (const auto& tile : plan.racing_tiles) {
    if (seen.insert(tile).second) add_group(groups, *tile.first->module, tile.second);
  }
  return groups;
}

std::vector<TileGroup> groups_between_stages(const Study& study, const Races& races) {
  std::vector<TileGroup> groups;
  for (const auto& log : study.logs) {
    const Module& module = *log->program->module;
    if (module.stages.empty() || !races.kernels.contains(module.name)) continue;
    // Each kind of core has declarations of its own.
    std::array<std::set<int32_t>, 2> used;
    for (int core = 0; core < kCoresPerBlock; ++core) {
      for (const Item& item : log->cores[core].items) {
        for (const Touch& touch : item.touches) {
          if (touch.declaration >= 0) used[core == kCubeCore ? 0 : 1].insert(touch.declaration);
        }
      }
    }
    std::set<std::string> on_cube;
    for (const int32_t tile : used[0]) on_cube.insert(key_of(module.declarations[tile].location));
    for (const int32_t tile : used[1]) {
      if (on_cube.contains(key_of(module.declarations[tile].location))) add_group(groups, module, tile);
    }
  }
  return groups;
}

}  // namespace tilepipe::repair
