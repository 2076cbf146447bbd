#include "check/register_shadow.h"

namespace tilepipe {

RegisterShadow::Pieces::iterator RegisterShadow::split_at(int64_t address) {
  const auto after = pieces_.upper_bound(address);
  const auto piece = std::prev(after);
  return piece->first == address ? piece : pieces_.emplace_hint(after, address, piece->second);
}

void RegisterShadow::add(const Execution& access, bool writes, const Visit& visit) {
  const Span& span = access.run.span;
  for (int64_t run = 0, first = span.offset; run < span.count; ++run, first += span.stride) {
    const auto begin = split_at(first), end = split_at(first + span.length);
    for (auto piece = begin; piece != end; ++piece) {
      const Span bytes = Span::range(piece->first, std::next(piece)->first - piece->first);
      auto& [store, loads] = piece->second;
      if (store) visit(*store, bytes);
      if (!writes) loads.insert_or_assign(access.stamp.lane, access);
      for (auto load = loads.begin(); writes && load != loads.end(); ++load) visit(load->second, bytes);
    }
    if (!writes || begin == end) continue;
    pieces_.erase(std::next(begin), end);
    begin->second = {access, {}};
  }
}

}  // namespace tilepipe
