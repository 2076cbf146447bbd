#include <algorithm>

#include "ir/builder.h"
#include "passes/passes.h"

namespace tilepipe {
namespace {

// As upstream does it: tiles from groups with ids, except in keyword arguments. Overlap of addresses plays no part.
std::vector<Operand> tiles_to_lock(const Op& op, const Module& module, const Provenance& provenance) {
  std::vector<Operand> tiles;
  for (size_t i = 0; i < op.args.size(); ++i) {
    const Param& param = op.def->params[i];
    if (param.role == Role::None || param.is_keyword_only || (op.unlocked_args >> i & 1) != 0) continue;
    for_each_leaf(op.args[i], [&](const Operand& leaf) {
      auto has_ids = [&](int declaration) { return module.declarations[declaration].mutexes != 0; };
      if (leaf.is(Kind::Tile) && std::ranges::any_of(provenance.declarations(leaf.value()), has_ids))
        tiles.push_back(leaf);
    });
  }
  return tiles;
}

void guard_region(Builder& builder, const RegionRef& region, const Provenance& provenance) {
  std::vector<Op> ops = std::move(region->ops);
  region->ops.clear();
  for (Op& op : ops) {
    // Any other region is the body of an operation, which is locked as a whole.
    if (op.def->run == nullptr) {
      for (const RegionRef& inner : op.regions) guard_region(builder, inner, provenance);
    }
    const std::vector<Operand> tiles = tiles_to_lock(op, builder.module(), provenance);
    const Pipe pipe = op.pipe;
    builder.region = region;
    builder.location = op.location;
    if (!tiles.empty()) builder.call("ir.lock", {pipe, tiles});
    region->ops.push_back(std::move(op));
    if (!tiles.empty()) builder.call("ir.unlock", {pipe, tiles});
  }
}

}  // namespace

void insert_auto_mutex(const std::shared_ptr<Module>& module, const std::shared_ptr<Function>& function,
                       const Provenance& provenance) {
  Builder builder(module, function);
  guard_region(builder, function->body, provenance);
}

}  // namespace tilepipe
