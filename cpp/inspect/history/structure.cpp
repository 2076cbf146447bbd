#include "inspect/history/structure.h"

#include <algorithm>
#include <set>
#include <utility>

namespace tilepipe::inspect {
namespace {

bool reaches_memory(const Op& op) {
  return std::ranges::any_of(op.def->params, [](const Param& each) { return each.role != Role::None; });
}

bool writes_memory(const Op& op) { return std::ranges::any_of(op.def->params, &Param::may_write); }

// Without a role for its operand, an operation such as the load from SSBUF shows only by its `run` hook.
bool may_read_data(const Op& op) {
  if (op.results.empty()) return false;
  return reaches_memory(op) ||
         (op.def->run != nullptr && !op.has(Trait::AsksForPlace) && op.results[0]->type.kind == Kind::Scalar &&
          !op.args.empty() && op.args[0].is_list()) ||
         op.has(Trait::OpensList);
}

bool only_computes(const Op& op) {
  if (op.def->construct != Construct::None) return !op.is(Construct::Stage);
  if (op.results.empty() || writes_memory(op) || op.has(Trait::WarpCollective)) return false;
  return op.has(Trait::Pure) || op.results[0]->type.kind == Kind::Scalar;
}

bool steers(const Op& op, const Param& param, const Operand& leaf) {
  if (op.is(Construct::If) || op.is(Construct::For) || param.steers) return true;
  if (leaf.is_value() && leaf.type().kind != Kind::Scalar && !is_wide(leaf.type().kind)) return true;
  const bool is_integer =
      !param.accepts.has(Kind::Float) && (param.accepts.has(Kind::Integer) || param.accepts.has(Kind::Integers));
  const bool picks = op.is(Construct::Select) || op.is(Construct::GetCell) || op.is(Construct::SetCell);
  return is_integer && (picks || op.results.empty() || reaches_memory(op)) && op.def->flow != Flow::Lanewise;
}

bool decides(const Op& op, const Param& param, const Operand& leaf, bool is_steering) {
  // The tiles of a call; or its other arguments, which its body captures too.
  if (!op.regions.empty() && op.def->run != nullptr) return leaf.is(Kind::Tile);
  if (op.is(Construct::Select)) return is_steering && is_wide(op.results[0]->type.kind);
  if (leaf.is(Kind::Mask)) {
    // A mask decides only its own lanes, except in a scatter, and where it counts lanes for a later store.
    auto is_indices = [](const Param& each) { return each.steers && each.accepts.has(Kind::Register); };
    return writes_memory(op) ? std::ranges::any_of(op.def->params, is_indices)
                             : !op.has(Trait::Pure) && !reaches_memory(op) && op.def->construct == Construct::None;
  }
  if (op.is(Construct::Assign) || op.has(Trait::Prints)) return false;
  if (!writes_memory(op)) return op.results.empty() && is_steering;
  if (!is_steering) return false;
  // Where a whole tile is filled, the offsets only say what from.
  const bool fills_tile = op.pipe != Pipe::S && op.args[0].is(Kind::Tile) && !op.has(Trait::WritesPart);
  return param.may_write() || !fills_tile;
}

}  // namespace

std::string_view name_in_source(const Op& op) {
  const std::string_view name = (op.called != nullptr ? op.called : op.def)->short_name();
  if (name == "getitem" && reaches_memory(op)) return "getval";
  return name == "setitem" ? "setval" : name;
}

Structure::Structure(const Program& program) : program_(program) {
  for (const Site& site : program.sites) sites_[site.op] = &site;
  for (const std::shared_ptr<Function>& function : program.module->functions) {
    int32_t branches = 0;
    if (function) study(*function->body, nullptr, branches, Scope::Kernel);
  }
}

void Structure::study(const Region& region, const Site* guard, int32_t& branches, Scope scope) {
  for (const Op& op : region.ops) {
    const auto found = sites_.find(&op);
    const Site* site = found != sites_.end() ? found->second : nullptr;
    const bool is_control = op.is(Construct::If) || op.is(Construct::For);
    if (site != nullptr && site->body != nullptr) {
      int32_t own_branches = 0;
      study(*op.regions[0], nullptr, own_branches, op.def->body);
    } else {
      for (const RegionRef& inner : op.regions) study(*inner, is_control ? site : guard, branches, scope);
    }
    if (site == nullptr) continue;
    SiteFacts& facts = facts_[site];
    facts.guard = guard;
    for (size_t i = 0; i < op.args.size(); ++i) {
      const Param& param = op.def->params[i];
      for_each_leaf(op.args[i], [&](const Operand& leaf) {
        if (!leaf.is_value() && !leaf.is_literal()) return;
        const bool is_steering = steers(op, param, leaf);
        // Data has been given a dtype, so a bare integer is an option.
        const bool is_option = param.is_constant || (!is_steering && leaf.tag() == Operand::Tag::Int);
        facts.leaves.push_back({is_option ? nullptr : &leaf, is_steering, decides(op, param, leaf, is_steering)});
      });
    }
    if (op.is(Construct::If)) facts.branch = branches++;
    if (is_control) study_control(*site, facts, scope);
    if (site->body != nullptr) study_captures(*site, facts);
  }
}

void Structure::study_control(const Site& site, SiteFacts& facts, Scope scope) const {
  const Op& control = *site.op;
  std::set<int64_t> labels;
  if (control.has_label()) labels.insert(control.label());
  // Registers have no node of their own where paths meet.
  bool is_local = scope != Scope::VectorFunction;
  for (size_t region = 0; region < control.regions.size(); ++region) {
    walk(*control.regions[region], [&](const Op& op) {
      if (op.has_label()) labels.insert(op.label());
      const bool leaves = op.is(Construct::Exit) && !labels.contains(op.label());
      const bool assigns = op.is(Construct::Assign) || op.has(Trait::AssignsCells);
      is_local = is_local && only_computes(op) && !leaves;
      facts.has_effects.at(region) = facts.has_effects.at(region) || writes_memory(op) || op.has(Trait::Reshapes) ||
                                     (!op.results.empty() && is_wide(op.results[0]->type.kind));
      if (!assigns || !is_local) return;
      const Site& inner = *sites_.at(&op);
      const int param = op.is(Construct::SetCell) ? 3 : 0;
      facts.assigned.insert(facts.assigned.end(), inner.slots.begin() + inner.first_leaf[param],
                            inner.slots.begin() + inner.first_leaf[param + 1]);
    });
  }
  if (!is_local) facts.assigned.clear();
  for (SiteFacts::Leaf& leaf : facts.leaves) leaf.decides = !is_local;
}

// The threads of a SIMT function are in the journal with their decisions. A vector function may never be run again.
void Structure::study_captures(const Site& call, SiteFacts& facts) const {
  const Routine& body = *call.body;
  for (const Routine::Parameter& parameter : body.parameters) {
    std::vector<bool> is_data(body.slots.size());
    is_data[parameter.slot] = true;
    const bool decides = call.op->def->body == Scope::VectorFunction && parameter.kind == Kind::Scalar &&
                         reaches_decision(body, std::move(is_data), false);
    facts.leaves.push_back({nullptr, true, decides});
  }
}

bool Structure::reaches_decision(const Routine& routine, std::vector<bool> is_data, bool counts_reads) const {
  std::set<const Site*> data_controls;
  for (bool has_changed = true; std::exchange(has_changed, false);) {
    auto mark = [&](int32_t slot) {
      has_changed = has_changed || !is_data[slot];
      is_data[slot] = true;
    };
    for (const Instruction& instruction : routine.code) {
      if (instruction.site == nullptr) continue;
      const Site& site = *instruction.site;
      const Op& op = *site.op;
      const SiteFacts& facts = of(site);
      bool takes_data = data_controls.contains(facts.guard) && op.def->construct != Construct::None;
      for (size_t leaf = 0; leaf < facts.leaves.size(); ++leaf) {
        if (is_data[site.slots[leaf]] && facts.leaves[leaf].decides) return true;
        takes_data = takes_data || is_data[site.slots[leaf]];
      }
      if (site.body != nullptr) {
        std::vector<bool> captured(site.body->slots.size());
        for (int leaf = site.first_leaf.back(); const Routine::Parameter& parameter : site.body->parameters)
          captured[parameter.slot] = is_data[site.slots[leaf++]];
        if (reaches_decision(*site.body, std::move(captured), counts_reads)) return true;
      }
      if (!takes_data && !(counts_reads && may_read_data(op))) continue;
      std::ranges::for_each(site.results, mark);
      if (op.is(Construct::If) || op.is(Construct::For))
        has_changed = data_controls.insert(&site).second || has_changed;
      if (op.is(Construct::Assign) || op.has(Trait::MovesPointer)) mark(site.slots[0]);
      for (int leaf = 0; op.is(Construct::SetCell) && leaf < std::ssize(op.args[3].items()); ++leaf)
        mark(site.slots[site.first_leaf[3] + leaf]);
    }
  }
  return false;
}

bool Structure::has_decisions(const Routine& routine) const {
  const auto [entry, is_new] = deciding_routines_.try_emplace(&routine);
  if (is_new) entry->second = reaches_decision(routine, std::vector<bool>(routine.slots.size()), true);
  return entry->second;
}

bool Structure::has_decisions() const {
  return std::ranges::any_of(program_.entries,
                             [&](const Routine* entry) { return entry != nullptr && has_decisions(*entry); });
}

}  // namespace tilepipe::inspect
