#include "repair/order.h"

#include <algorithm>
#include <tuple>

#include "support/interruption.h"

namespace tilepipe::repair {

// Makes a node of each step and of each end of a link, and joins the waits to what they wait for.
class Order::Builder {
 public:
  Builder(Order& order, const BlockLog& log, std::span<const Link> added)
      : order_(order), log_(log), sets_(log.channels.size() + added.size()), waits_(sets_.size()) {
    last_.fill(kNone);
    for (size_t link = 0; link < added.size(); ++link) {
      const auto channel = static_cast<int32_t>(log.channels.size() + link);
      ends_.emplace_back(added[link].set.core, added[link].set.item, added[link].is_late ? 2 : 0, channel,
                         added[link].set.pipe);
      ends_.emplace_back(added[link].wait.core, added[link].wait.item, kWaits, channel, added[link].wait.pipe);
    }
    std::ranges::sort(ends_);
  }

  void build() {
    auto end = ends_.begin();
    for (int core = 0; core < kCoresPerBlock; ++core) {
      const std::vector<Item>& items = log_.cores[core].items;
      order_.node_of_[core].assign(items.size(), kNone);
      holders_.fill(kNone);
      for (int32_t item = 0; item <= std::ssize(items); ++item) {
        for (; end != ends_.end() && std::get<0>(*end) == core && std::get<1>(*end) == item; ++end)
          (std::get<2>(*end) == kWaits ? waits_ : sets_)[std::get<3>(*end)].push_back(
              add({core, 0, std::get<4>(*end)}));
        if (item < std::ssize(items) && items[item].kind == Item::Kind::Step) add_step(items[item], core, item);
      }
    }
    for (size_t channel = 0; channel < sets_.size(); ++channel) join(sets_[channel], waits_[channel]);
    for (const auto& [own, departures] : departures_) {
      for (int core = 0; core < kCoresPerBlock; ++core) join(arrivals_[{core, own.second}], departures);
    }
  }

 private:
  static constexpr int kWaits = 1;

  int32_t add(const Spot& spot) {
    const int32_t previous = last_[spot.lane()];
    order_.nodes_.push_back({spot.lane(), previous == kNone ? 0 : order_.nodes_[previous].work_end, previous,
                             last_[Spot{spot.core, 0, Pipe::S}.lane()]});
    return last_[spot.lane()] = static_cast<int32_t>(order_.nodes_.size()) - 1;
  }

  void add_step(const Item& item, int core, int32_t number) {
    const int32_t own = order_.node_of_[core][number] = add({core, number, item.pipe});
    Node& node = order_.nodes_[own];
    auto wait_for = [&](int32_t source) {
      if (source != kNone && source != own) node.sources.push_back(source);
    };
    switch (item.action) {
      case Action::Work:
        node.work_end = number + 1;
        if (item.subject != kNone) wait_for(order_.node_of_[core][item.subject]);
        break;
      case Action::Set:
      case Action::Wait:
        for (const int32_t channel : {item.subject, item.second_channel}) {
          if (channel != kNone) (item.action == Action::Set ? sets_ : waits_)[channel].push_back(own);
        }
        break;
      case Action::Lock:
        // A mutex does not order one pipe's own sections.
        if (const int32_t holder = holders_[item.subject]; holder != kNone && order_.nodes_[holder].lane != node.lane)
          wait_for(holder);
        break;
      case Action::Unlock: holders_[item.subject] = own; break;
      case Action::Barrier: wait_for(node.previous); break;
      case Action::Drain:
        wait_for(node.previous);
        for (int pipe = 0; pipe < kPipeCount; ++pipe) wait_for(last_[core * kPipeCount + pipe]);
        break;
      case Action::Arrive: arrivals_[{core, item.subject}].push_back(own); break;
      case Action::Depart: departures_[{core, item.subject}].push_back(own); break;
    }
  }

  // A wait with no set orders nothing. An imagined log has such waits.
  void join(const std::vector<int32_t>& sets, const std::vector<int32_t>& waits) {
    for (size_t i = 0; i < std::min(sets.size(), waits.size()); ++i) order_.nodes_[waits[i]].sources.push_back(sets[i]);
  }

  Order& order_;
  const BlockLog& log_;
  // Core, item, rank at that place, channel and pipe. Each link has a channel of its own.
  std::vector<std::tuple<int, int32_t, int, int32_t, Pipe>> ends_;
  std::vector<std::vector<int32_t>> sets_, waits_;
  // By core and key.
  std::map<std::pair<int, int>, std::vector<int32_t>> arrivals_, departures_;
  std::array<int32_t, timing::kBlockLanes> last_{};
  std::array<int32_t, kMutexIds> holders_{};
};

Order::Order(const BlockLog& log, std::span<const Link> added) {
  Builder(*this, log, added).build();
  run();
}

void Order::run() {
  std::array<std::vector<int32_t>, timing::kBlockLanes> lanes;
  for (int32_t node = 0; node < std::ssize(nodes_); ++node) lanes[nodes_[node].lane].push_back(node);
  clocks_.resize(nodes_.size());
  std::vector<bool> has_run(nodes_.size());
  auto is_ready = [&](int32_t node) { return node == kNone || has_run[node]; };
  auto learn = [&](Clock& clock, int32_t node) {
    for (size_t lane = 0; node != kNone && lane < clock.size(); ++lane)
      clock[lane] = std::max(clock[lane], clocks_[node][lane]);
  };
  std::array<size_t, timing::kBlockLanes> cursors{};
  size_t left = nodes_.size();
  for (size_t before = left + 1; left < before;) {
    allow_interruption();
    before = left;
    for (size_t lane = 0; lane < lanes.size(); ++lane) {
      for (; cursors[lane] < lanes[lane].size(); ++cursors[lane], --left) {
        const int32_t number = lanes[lane][cursors[lane]];
        const Node& node = nodes_[number];
        if (!is_ready(node.issuer) || !std::ranges::all_of(node.sources, is_ready)) break;
        Clock& clock = clocks_[number];
        learn(clock, node.previous);
        learn(clock, node.issuer);
        for (const int32_t source : node.sources) {
          learn(clock, source);
          clock[nodes_[source].lane] = std::max(clock[nodes_[source].lane], nodes_[source].work_end);
        }
        has_run[number] = true;
      }
    }
  }
  deadlocks_ = left > 0;
}

}  // namespace tilepipe::repair
