#include "repair/slips.h"

#include <algorithm>

namespace tilepipe::repair {
namespace {

// A flag, a counter or a rendezvous of one log. Only a flag has pipes.
struct Route {
  size_t log;
  int source_core, target_core;
  Pipe source, target;
  int id;

  auto operator<=>(const Route&) const = default;
};
// The sets less the waits. None is 0.
using Balances = std::map<Route, int64_t>;

void add(Balances& balances, const Route& route, int64_t count) {
  balances[route] += count;
  if (balances[route] == 0) balances.erase(route);
}

struct Line {
  LocationRef location;
  Balances balances;
};

std::map<std::string, Line> lines_of(const Study& study) {
  std::map<std::pair<std::string, const Site*>, Balances> by_site;
  std::map<const Site*, Balances*> known;
  for (size_t number = 0; number < study.logs.size(); ++number) {
    const BlockLog& log = *study.logs[number];
    for (int core = 0; core < kCoresPerBlock; ++core) {
      for (const Item& item : log.cores[core].items) {
        if (item.kind != Item::Kind::Step || item.site->op->def->sync == SyncKind::None) continue;
        Balances*& own = known[item.site];
        if (own == nullptr) own = &by_site[{key_of(item.site->op->location), item.site}];
        const int count = item.is(Action::Set) || item.is(Action::Arrive) ? 1 : -1;
        if (item.is(Action::Arrive) || item.is(Action::Depart))
          add(*own, {number, core, kNone, Pipe::ALL, Pipe::ALL, item.subject % kCrossCoreIds}, count);
        for (const int32_t index : {item.subject, item.second_channel}) {
          if (index == kNone || !(item.is(Action::Set) || item.is(Action::Wait))) continue;
          const Channel& each = log.channels[index];
          add(*own,
              {number, each.source_core, each.target_core, each.is_flag ? each.source_pipe : Pipe::ALL,
               each.is_flag ? each.target_pipe : Pipe::ALL, each.id},
              count);
        }
      }
    }
  }
  std::map<std::string, Line> lines;
  for (const auto& [place, balances] : by_site) {
    Line& line = lines[place.first];
    line.location = place.second->op->location;
    for (const auto& [route, count] : balances) add(line.balances, route, count);
  }
  return lines;
}

}  // namespace

std::vector<Slip> find_slips(const Study& study) {
  const std::map<std::string, Line> lines = lines_of(study);
  Balances all;
  for (const auto& [key, line] : lines) {
    for (const auto& [route, count] : line.balances) add(all, route, count);
  }
  std::vector<Slip> slips;
  for (const auto& entry : lines) {
    const Line& line = entry.second;
    auto try_values = [&](std::string_view parameter, auto Route::* field) {
      std::set<std::remove_cvref_t<decltype(Route{}.*field)>> values;
      for (const auto& [route, count] : all) values.insert(route.*field);
      for (const auto value : values) {
        Balances changed = all;
        for (const auto& [route, count] : line.balances) {
          Route other = route;
          other.*field = value;
          add(changed, route, -count);
          add(changed, other, count);
        }
        if (changed.empty()) slips.push_back({line.location, parameter, cat(value)});
      }
    };
    try_values("set_pipe", &Route::source);
    try_values("wait_pipe", &Route::target);
    try_values("event_id", &Route::id);
  }
  return slips;
}

}  // namespace tilepipe::repair
