#include "check/register_clocks.h"

#include <algorithm>

#include "engines/vf/accesses.h"

namespace tilepipe {

void RegisterClocks::join(Clock& into, const Clock& other) {
  into.resize(std::max(into.size(), other.size()));
  for (size_t i = 0; i < other.size(); ++i) into[i] = std::max(into[i], other[i]);
}

void RegisterClocks::advance(const Site& site, const Slot* slots) {
  const Op& op = *site.op;
  if (op.has(Trait::OrdersAccesses)) return pass_barrier(static_cast<int>(op.args[0].integer()));
  if (!op.regions.empty()) return;
  Clock clock;
  if (op.is(Construct::Assign)) {
    values_[site.slots[0]] = Clock(values_[site.slots[1]]);
    return;
  }
  if (op.is(Construct::Select)) {
    if (const Slot index = slots[site.slots[0]]; index < op.args[1].items().size())
      clock = values_[site.slots[1 + index]];
  } else {
    for (int leaf = 0; leaf < site.first_leaf.back(); ++leaf) join(clock, values_[site.slots[leaf]]);
  }
  if (vf::is_access(op)) run_access(site, clock);
  for (const int32_t result : site.results) values_[result] = clock;
}

void RegisterClocks::run_access(const Site& site, Clock& clock) {
  const auto number = static_cast<size_t>(site.op->args[vf::kNumber].integer());
  writes_[number] = vf::is_store(*site.op);
  join(clock, writes_[number] ? next_store_ : next_load_);
  for (size_t other = 0; other < latest_.size(); ++other) {
    if (vf::order_of(site, other) == vf::Order::SameRegister) join(clock, latest_[other]);
  }
  for (int leaf = 0; writes_[number] && leaf < site.first_leaf.back(); ++leaf) {
    if (site.leaves[leaf].kind == Kind::Stream) values_[site.slots[leaf]] = clock;
  }
  ++clock[number];
  latest_[number] = clock;
}

void RegisterClocks::pass_barrier(int orders) {
  for (size_t access = 0; access < latest_.size(); ++access) {
    if (writes_[access] && (orders & vf::kStoreThenLoad) != 0) join(next_load_, latest_[access]);
    if ((orders & (writes_[access] ? vf::kStoreThenStore : vf::kLoadThenStore)) != 0)
      join(next_store_, latest_[access]);
  }
}

}  // namespace tilepipe
