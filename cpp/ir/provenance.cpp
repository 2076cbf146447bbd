#include "ir/provenance.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace tilepipe {

Provenance::Provenance(const Module& module, const Function& function)
    : module_(module),
      declarations_(function.values.size()),
      is_view_(function.values.size()),
      is_reshaped_(module.declarations.size()) {
  for (int i = 0; i < module.parameter_count; ++i) {
    if (function.parameters[i]->type.kind != Kind::Scalar) declarations_[function.parameters[i]->id] = {i};
  }
  std::vector<std::pair<Value, Value>> flows, openings;
  std::vector<Value> reshaped;
  walk(*function.body, [&](const Op& op) {
    if (op.is(Construct::Assign)) {
      if (!op.args[0].is_scalar()) flows.emplace_back(op.args[0].value(), op.args[1].value());
      return;
    }
    if (op.has(Trait::Reshapes)) reshaped.push_back(op.args[0].value());
    if (op.has(Trait::OpensList)) {
      openings.emplace_back(op.results[0], op.args[0].value());
      return;
    }
    for (Value result : op.results) {
      if (result->type.kind == Kind::Scalar) continue;
      for (int i = 0; i < op.declaration_count; ++i) declarations_[result->id].push_back(op.declaration + i);
      // These hand on a tile that exists; any other operation makes a new view of one.
      const bool picks_from_group = result->type.kind == Kind::Tile && op.args[0].is(Kind::Group);
      is_view_[result->id] =
          op.declaration < 0 && !picks_from_group && !op.is(Construct::Copy) && !op.is(Construct::Select);
      for_each_mention(op, [&](const Operand& leaf) {
        if (!leaf.is_scalar()) flows.emplace_back(result, leaf.value());
      });
    }
  });
  for (bool changed = true; changed;) {
    changed = false;
    for (const auto& [to, from] : flows) changed = inherit(to, from) || changed;
    for (const auto& [to, list] : openings) changed = open_list(to, list) || changed;
  }
  for (Value tile : reshaped) {
    for (const int declaration : declarations(tile)) is_reshaped_[declaration] = true;
  }
}

bool Provenance::inherit(Value to, Value from) {
  std::vector<int>& known = declarations_[to->id];
  const bool becomes_view = is_view_[from->id] && !is_view_[to->id];
  if (becomes_view) is_view_[to->id] = true;
  if (std::ranges::includes(known, declarations(from))) return becomes_view;
  std::vector<int> both;
  std::ranges::set_union(known, declarations(from), std::back_inserter(both));
  known = std::move(both);
  return true;
}

bool Provenance::open_list(Value to, Value list) {
  std::vector<int> listed;
  for (int i = 0; i < module_.parameter_count; ++i) {
    if (std::ranges::binary_search(declarations(list), module_.declarations[i].listed_in)) listed.push_back(i);
  }
  return std::exchange(declarations_[to->id], listed) != listed;
}

std::optional<Shape2> Provenance::valid_shape(Value tile) const {
  if (is_view_[tile->id]) return std::nullopt;
  const Shape2 valid = tile->type.tile.valid;
  for (const int declaration : declarations(tile)) {
    if (is_reshaped_[declaration] || module_.declarations[declaration].type.tile.valid != valid) return std::nullopt;
  }
  return valid;
}

bool Provenance::may_have_steps(Value tensor) const {
  return std::ranges::any_of(declarations(tensor), [&](int declaration) { return is_reshaped_[declaration]; });
}

}  // namespace tilepipe
