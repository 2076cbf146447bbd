#include <algorithm>
#include <array>
#include <bit>

#include "ir/geometry.h"
#include "passes/passes.h"

namespace tilepipe {
namespace {

bool encloses(const Declaration& outer, const Declaration& inner) {
  return outer.address <= inner.address && inner.end <= outer.end;
}

bool asks_for_ids(const Op& op) {
  return std::ranges::any_of(op.args, [](const Operand& arg) { return arg.tag() == Operand::Tag::String; });
}

}  // namespace

void assign_mutex_ids(Module& module, const Function& function) {
  std::vector<Declaration*> numbered;
  std::vector<Declaration*> waiting;
  // By id, the tiles that have it. A manual lock counts as many, as an operation inside it must not lock it again.
  std::array<int64_t, kMutexIds> users{};
  constexpr int64_t kManualLock = 1 << 20;
  walk(*function.body, [&](const Op& op) {
    if (op.def->sync == SyncKind::Lock) {
      if (const auto id = op.args[1].known_integer()) users.at(*id) += kManualLock;
    }
    for (int i = 0; i < op.declaration_count && module.declarations[op.declaration].slot >= 0; ++i) {
      Declaration& tile = module.declarations[op.declaration + i];
      if (asks_for_ids(op)) waiting.push_back(&tile);
      if (tile.mutexes != 0) numbered.push_back(&tile);
      for (uint32_t ids = tile.mutexes; ids != 0; ids &= ids - 1) ++users.at(std::countr_zero(ids));
    }
  });
  // Small tiles first, so that a tile which encloses several takes all their ids and leaves them independent.
  std::ranges::stable_sort(waiting, {}, [](const Declaration* tile) { return tile->end - tile->address; });
  for (Declaration* tile : waiting) {
    for (const Declaration* other : numbered) {
      if (!share_bytes(*tile, *other)) continue;
      if (!encloses(*tile, *other) && !encloses(*other, *tile)) {
        refuse(tile->location, Code::InvalidArgument,
               cat("this tile has automatic mutex ids, but overlaps only in part with the tile declared at ",
                   line_text(other->location)),
               "move one of them, or give both the same mutex id");
      }
      tile->mutexes |= other->mutexes;
    }
    if (tile->mutexes == 0) {
      // Once all ids are in use, tiles share them, which only adds ordering.
      auto* const least_used = std::ranges::min_element(users);
      ++*least_used;
      tile->mutexes = 1U << (least_used - users.begin());
    }
    numbered.push_back(tile);
  }
}

}  // namespace tilepipe
