// The one form of sync that a repair adds: a set in one gap and its wait in another, with some sets made in advance.
//
// A flag has both in one suite, with no way out between them, so it balances on every path and cannot deadlock.
#pragma once

#include <optional>

#include "repair/order.h"

namespace tilepipe::repair {

struct Sync {
  // A flag if the two are equal, and a barrier if the pipes are too. Otherwise a cross-core event.
  CoreKind from, to;
  Pipe source, target;
  int set_gap, wait_gap;
  // How many sets stand before the loop, and waits after it. A wait takes the set of that many turns before.
  int lag = 0;

  bool is_event() const { return from != to; }
  bool is_barrier() const { return !is_event() && source == target; }
  // A set that is awaited at once.
  bool is_pair() const { return !is_event() && set_gap == wait_gap && lag == 0; }
  // A flag is one bit, so each set that is under way needs an id. An event counts.
  int id_count() const { return is_barrier() ? 0 : (is_event() ? 1 : std::max(lag, 1)); }
  auto operator<=>(const Sync&) const = default;
};

// Whether the chip has it, and its lines can be written.
bool is_possible(const Sync& sync, std::span<const Gap> gaps);

// By the core that waits, and then in order. Empty if the sets and waits of an event do not balance in this block.
std::optional<std::vector<Link>> links_of(const Sync& sync, const BlockLog& log, std::span<const Gap> gaps);
// Each must balance.
std::vector<Link> links_of(std::span<const Sync> syncs, const BlockLog& log, std::span<const Gap> gaps);

// Whether one of the links of a sync orders the demand by itself.
bool covers(std::span<const Link> links, const Demand& demand);

// Some of each shape that order the demand, in the suites around its two operations.
std::vector<Sync> syncs_for(const Demand& demand, const BlockLog& log, std::span<const Gap> gaps);

}  // namespace tilepipe::repair
