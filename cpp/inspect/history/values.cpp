#include "inspect/history/values.h"

#include <algorithm>

#include "machine/handlers.h"

namespace tilepipe::inspect {
namespace {

// The arguments of an access to a cell.
enum : uint8_t { kRow, kColumn, kWidth, kCells, kValue };

// A group goes by its first tile.
std::pair<Kind, int32_t> descriptor_of(Kind kind, Slot slot) {
  return {kind == Kind::Tensor ? Kind::Tensor : Kind::Tile, first_tile_of(slot)};
}

bool has_descriptor(Kind kind) { return kind == Kind::Tile || kind == Kind::Tensor; }

}  // namespace

void ValueTracker::start(const Routine& routine) {
  nodes_.assign(routine.slots.size(), kNoNode);
  branches_.clear();
  shapes_.clear();
  outer_guard_ = kNoNode;
}

void ValueTracker::start_body(const Site& call, std::span<const Use> uses, NodeId guard) {
  start(*call.body);
  outer_guard_ = guard;
  for (int leaf = call.first_leaf.back(); const Routine::Parameter& parameter : call.body->parameters)
    nodes_[parameter.slot] = uses[leaf++].node;
}

NodeId ValueTracker::guard_of(const Site& site) const {
  const Site* guard = structure_->of(site).guard;
  if (guard == nullptr) return outer_guard_;
  return guard->op->is(Construct::For) ? nodes_[guard->results[0]] : branches_[structure_->of(*guard).branch];
}

void ValueTracker::begin(const Frame& frame, const Site& site) {
  const SiteFacts& facts = structure_->of(site);
  const Op& op = *site.op;
  uses_.clear();
  auto use = [&](size_t leaf) {
    const int32_t slot = site.slots[leaf];
    uses_.push_back({frame.slots[slot], facts.leaves[leaf].operand, nodes_[slot], facts.leaves[leaf].steers});
    if (facts.leaves[leaf].decides && journal_->is_data(nodes_[slot])) journal_->nodes[nodes_[slot]].decides = true;
  };
  if (op.is(Construct::GetCell) || op.is(Construct::SetCell)) {
    // Of thousands of cells, only one is used. A bad index halts the block next.
    use(kRow);
    use(kColumn);
    const Slot cell = uses_[kRow].bits * frame.slots[site.slots[kWidth]] + uses_[kColumn].bits;
    if (cell >= op.args[kCells].items().size()) return;
    cell_ = site.slots[site.first_leaf[kCells] + cell];
    return use(op.is(Construct::GetCell) ? site.first_leaf[kCells] + cell : site.first_leaf[kValue]);
  }
  for (size_t leaf = 0; leaf < facts.leaves.size(); ++leaf) use(leaf);
  for (size_t leaf = 0; !shapes_.empty() && !op.has(Trait::Reshapes) && leaf < facts.leaves.size(); ++leaf) {
    if (!has_descriptor(site.leaves[leaf].kind)) continue;
    const auto shape = shapes_.find(descriptor_of(site.leaves[leaf].kind, uses_[leaf].bits));
    if (shape != shapes_.end()) uses_.push_back({.node = shape->second, .steers = true});
  }
}

Node ValueTracker::node_for(const Frame& frame, const Site& site) const {
  return {.event = event_at(frame, site),
          .guard = guard_of(site),
          .thread = thread,
          .is_data = std::ranges::any_of(uses_, [&](const Use& use) { return journal_->is_data(use.node); })};
}

// The last source is the value, and the others have picked it or its variable.
void ValueTracker::assign(int32_t slot, const Site& site, std::initializer_list<Use> sources) {
  const NodeId guard = guard_of(site), value = (sources.end() - 1)->node;
  const Site* control = structure_->of(site).guard;
  const bool is_chosen =
      site.op->results.empty() && control != nullptr && (control->op->is(Construct::If) || journal_->is_data(guard));
  if (!is_chosen && sources.size() == 1) {
    nodes_[slot] = value;
    return;
  }
  Node node{.guard = guard, .is_data = is_chosen && journal_->is_data(guard)};
  if (value != kNoNode) {
    node.place = journal_->nodes[value].place;
    node.is_in_lanes = is_wide(site.leaves[site.first_leaf.back() - 1].kind);
  }
  for (const Use& source : sources) node.is_data = node.is_data || journal_->is_data(source.node);
  // A register without a node has no place.
  const bool is_unplaced = value == kNoNode && is_wide(site.leaves[site.first_leaf.back() - 1].kind);
  nodes_[slot] = is_unplaced ? kNoNode : journal_->add(node, sources);
}

void ValueTracker::pass_control(const Frame& frame, const Instruction& instruction, const Instruction* next) {
  const Site& site = *instruction.site;
  const SiteFacts& facts = structure_->of(site);
  const bool repeats = instruction.handler == handlers::repeat_for;
  if (repeats && next == &instruction + 1) return;
  Node node = node_for(frame, site);
  node.is_data = node.is_data || journal_->is_data(node.guard);
  if (site.op->is(Construct::If)) {
    node.bits = uses_[0].bits != 0 ? 1 : 0;
    node.skips = facts.has_effects[node.bits];
    branches_.resize(std::max<size_t>(branches_.size(), facts.branch + 1));
  } else {
    node.bits = frame.slots[site.results[0]];
    node.skips = !repeats && next != &instruction + 1 && facts.has_effects[0];
    if (repeats) node.place = journal_->nodes[nodes_[site.results[0]]].place + 1;
  }
  const NodeId id = journal_->add(node, uses_);
  (site.op->is(Construct::If) ? branches_[facts.branch] : nodes_[site.results[0]]) = id;
  if (!node.is_data || repeats) return;
  // Whether or not a variable is assigned now, other data would have decided otherwise.
  for (const int32_t slot : facts.assigned)
    nodes_[slot] = journal_->add({.guard = id, .is_data = true}, std::array{Use{.node = nodes_[slot]}});
}

void ValueTracker::pass_descriptors(const Frame& frame, const Site& site, NodeId node) {
  const Kind kind = site.leaves[0].kind;
  const auto [table, first] = descriptor_of(kind, uses_[0].bits);
  const int32_t count = kind == Kind::Group ? frame.tiles[first].depth : 1;
  for (int32_t i = 0; i < count; ++i) shapes_[{table, first + i}] = node;
}

void ValueTracker::make_results(const Frame& frame, const Site& site, std::span<const ElementAccess> accesses) {
  Node node = node_for(frame, site);
  node.is_data = node.is_data || !accesses.empty();
  auto enter = [&](const ElementAccess& access) {
    journal_->accesses.push_back(access);
    return static_cast<int32_t>(journal_->accesses.size() - 1);
  };
  for (size_t i = 0; i + 1 < accesses.size(); ++i)
    uses_.push_back({.node = journal_->add({.access = enter(accesses[i]), .is_data = true}, {})});
  if (!accesses.empty()) node.access = enter(accesses.back());
  if (site.results.empty()) {
    const NodeId id = journal_->add(node, uses_);
    if (site.op->has(Trait::Reshapes)) pass_descriptors(frame, site, id);
    if (site.op->has(Trait::MovesPointer)) nodes_[site.slots[0]] = id;
  }
  for (const int32_t slot : site.results) {
    node.bits = frame.slots[slot];
    nodes_[slot] = journal_->add(node, uses_);
    // A descriptor that is filled anew has the shape of its sources, which the node uses.
    const Kind kind = site.op->results[node.result++]->type.kind;
    if (has_descriptor(kind) && first_tile_of(node.bits) == site.descriptor) shapes_.erase({kind, site.descriptor});
  }
}

void ValueTracker::end(const Frame& frame, const Instruction& instruction, const Instruction* next,
                       std::span<const ElementAccess> accesses) {
  const Site& site = *instruction.site;
  const Op& op = *site.op;
  if (instruction.handler == handlers::jump || op.is(Construct::Loop)) return;
  if (op.is(Construct::If) || op.is(Construct::For)) return pass_control(frame, instruction, next);
  if (op.is(Construct::Assign) || op.is(Construct::Copy)) {
    const int32_t slot = instruction.slot[0];
    const Use value = uses_[op.is(Construct::Assign) ? 1 : 0];
    assign(slot, site, {{.node = value.node}});
    // A view is copied to another descriptor.
    const Kind kind = site.leaves[0].kind;
    if (!has_descriptor(kind) || frame.slots[slot] == value.bits) return;
    const auto shape = shapes_.find(descriptor_of(kind, value.bits));
    shapes_[descriptor_of(kind, frame.slots[slot])] = shape != shapes_.end() ? shape->second : kNoNode;
  } else if (op.is(Construct::Select)) {
    assign(site.results[0], site, {uses_[0], {.node = uses_[1 + uses_[0].bits].node}});
  } else if (op.is(Construct::GetCell) || op.is(Construct::SetCell)) {
    assign(site.results.empty() ? cell_ : site.results[0], site,
           {uses_[kRow], uses_[kColumn], {.node = uses_[2].node}});
  } else if (op.has(Trait::AssignsCells)) {
    for (int leaf = 0; leaf < site.first_leaf.back(); ++leaf) nodes_[site.slots[leaf]] = kNoNode;
  } else if (!site.results.empty() || !accesses.empty() || op.has(Trait::Reshapes) || op.has(Trait::MovesPointer)) {
    make_results(frame, site, accesses);
  }
}

}  // namespace tilepipe::inspect
