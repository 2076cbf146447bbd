#include "repair/log.h"

#include <algorithm>

namespace tilepipe::repair {

void CoreLog::index(std::span<const Gap> gaps) {
  passes.clear();
  pass_of.clear();
  visits.clear();
  work = {};
  const auto count = static_cast<int32_t>(items.size());
  std::vector<int32_t> open;
  for (int32_t number = 0; number < count; ++number) {
    const Item& item = items[number];
    if (item.is(Action::Work)) work[static_cast<int>(item.pipe)].push_back(number);
    if (item.kind == Item::Kind::Gap) {
      const Gap& gap = gaps[item.subject];
      visits[item.subject].push_back(number);
      const auto own = std::ranges::find(open, gap.suite, [&](int32_t pass) { return passes[pass].suite; });
      const bool goes_on = own != open.end() && gap.index > 0;
      const auto ended = goes_on ? own + 1 : own;
      for (auto pass = ended; pass != open.end(); ++pass) passes[*pass].end = number;
      open.erase(ended, open.end());
      if (!goes_on) {
        passes.push_back({gap.suite, open.empty() ? kNone : open.back(), gap.is_in_loop_body, number, count});
        open.push_back(static_cast<int32_t>(passes.size()) - 1);
      }
    }
    pass_of.push_back(open.empty() ? kNone : open.back());
  }
}

std::span<const int32_t> CoreLog::visits_of(int gap) const {
  const auto found = visits.find(gap);
  return found == visits.end() ? std::span<const int32_t>() : found->second;
}

std::vector<int32_t> CoreLog::passes_around(int32_t item) const {
  std::vector<int32_t> around;
  for (int32_t pass = pass_of[item]; pass != kNone; pass = passes[pass].parent) around.push_back(pass);
  std::ranges::reverse(around);
  return around;
}

int64_t BlockLog::size() const {
  int64_t items = 0;
  for (const CoreLog& core : cores) items += std::ssize(core.items);
  return items;
}

bool BlockLog::trusts(const Demand& demand) const {
  return !is_imagined || (demand.earlier.pipe != demand.later.pipe &&
                          writes_in_short_loops.contains(key_of(at(demand.later).site->op->location)));
}

}  // namespace tilepipe::repair
