// How the stages of a pipelined loop reach the tile groups of a kernel.
#pragma once

#include <deque>
#include <span>

#include "passes/pipeline_plan.h"

namespace tilepipe {

// One call of make_tile_group. Outside the sections it runs on both kinds of core.
struct PlacedGroup {
  const Op* op;
  std::span<const Declaration> tiles;

  bool has_event_ids() const { return tiles[0].has_event_ids; }
  int slots() const { return static_cast<int>(tiles.size()); }
  // Each is empty, one id, or an id for each slot. Throws UserError.
  std::vector<int64_t> forward_ids() const;
  std::vector<int64_t> backward_ids() const;
  bool overlaps(const PlacedGroup& other) const;
};

// An operation of a stage reaches a group. A tile that is passed to a function counts even if that leaves it alone.
struct Touch {
  const PlacedGroup* group;
  // In the loop.
  int stage;
  Pipe pipe;
  bool reads, writes;
};

std::deque<PlacedGroup> find_groups(const Module& module);
// In the order of the source.
std::vector<Touch> find_touches(const Module& module, const std::deque<PlacedGroup>& groups, const PlannedLoop& loop);

}  // namespace tilepipe
