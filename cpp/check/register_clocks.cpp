#include "check/register_clocks.h"

#include <algorithm>

#include "engines/vf/accesses.h"

namespace tilepipe {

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
    for (int leaf = 0; leaf < site.first_leaf.back(); ++leaf) clock = join(clock, values_[site.slots[leaf]]);
  }
  if (vf::is_access(op)) run_access(site, clock);
  for (const int32_t result : site.results) values_[result] = clock;
}

const std::vector<int>& RegisterClocks::lanes_of(const Op& access) {
  std::vector<int>& lanes = lanes_by_access_[access.args[vf::kNumber].integer()];
  if (!lanes.empty()) return lanes;
  for (std::string_view names = access.args[vf::kRegisterNames].string(); !names.empty();) {
    const std::string_view name = names.substr(0, names.find(' '));
    names.remove_prefix(std::min(name.size() + 1, names.size()));
    const auto [found, is_new] = lanes_by_register_.try_emplace(name, by_lane_.size());
    if (is_new) by_lane_.emplace_back();
    lanes.push_back(found->second);
  }
  if (lanes.empty()) {
    lanes.push_back(static_cast<int>(by_lane_.size()));
    by_lane_.emplace_back();
  }
  return lanes;
}

void RegisterClocks::run_access(const Site& site, Clock& clock) {
  const bool writes = vf::is_store(*site.op);
  const std::vector<int>& lanes = lanes_of(*site.op);
  clock = join(clock, writes ? next_store_ : next_load_);
  for (const int lane : lanes) clock = join(clock, by_lane_[lane]);
  for (int leaf = 0; writes && leaf < site.first_leaf.back(); ++leaf) {
    if (site.leaves[leaf].kind == Kind::Stream) values_[site.slots[leaf]] = clock;
  }
  latest_ = {lanes[0], tick_in(clock, lanes[0]) + 1};
  BlockClock ticks{};
  ticks[latest_.lane % kLanes] = latest_.tick;
  clock = join(clock, Clock(latest_.lane / kLanes, ticks));
  for (const int lane : lanes) by_lane_[lane] = clock;
  Clock& all = writes ? stores_ : loads_;
  all = join(clock, all);
}

void RegisterClocks::pass_barrier(int orders) {
  if ((orders & vf::kStoreThenLoad) != 0) next_load_ = join(stores_, next_load_);
  if ((orders & vf::kStoreThenStore) != 0) next_store_ = join(stores_, next_store_);
  if ((orders & vf::kLoadThenStore) != 0) next_store_ = join(loads_, next_store_);
}

}  // namespace tilepipe
