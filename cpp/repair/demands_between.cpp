#include <algorithm>
#include <functional>
#include <numeric>
#include <tuple>

#include "repair/demands.h"
#include "repair/order.h"
#include "support/disjoint_sets.h"
#include "support/interruption.h"

namespace tilepipe::repair {
namespace {

struct Use {
  Spot spot;
  const Touch* touch;

  bool writes() const { return touch->mode != Mode::Read; }
};
// In the order of one core's program.
using Uses = std::vector<Use>;
// The uses that belong to one filling of the bytes.
using Rounds = std::vector<std::span<const Use>>;

// The uses of bytes that both cores touch, in sets that have no bytes in common. The cube core's come first.
std::vector<std::array<Uses, 2>> shared_bytes(const BlockLog& log, int vector) {
  struct Piece {
    std::array<Uses, 2> uses;
    bool is_written = false;
  };
  std::map<std::tuple<int32_t, int64_t, int64_t, int64_t, int64_t>, Piece> by_span;
  for (const int core : {kCubeCore, vector}) {
    const std::vector<Item>& items = log.cores[core].items;
    for (int32_t item = 0; item < std::ssize(items); ++item) {
      for (const Touch& touch : items[item].touches) {
        const Span& span = touch.span;
        Piece& piece = by_span[{touch.memory, span.offset, span.length, span.stride, span.count}];
        piece.uses[core == vector ? 1 : 0].push_back({{core, item, items[item].pipe}, &touch});
        piece.is_written = piece.is_written || touch.mode != Mode::Read;
      }
    }
  }
  std::vector<const Piece*> pieces;
  pieces.reserve(by_span.size());
  for (const auto& [span, piece] : by_span) pieces.push_back(&piece);
  auto touch_of = [](const Piece* piece) { return piece->uses[piece->uses[0].empty() ? 1 : 0][0].touch; };
  auto meet = [](const Piece* a, const Piece* b) { return !a->uses[0].empty() && !b->uses[1].empty(); };
  DisjointSets sets(pieces.size());
  std::vector<bool> is_shared(pieces.size());
  for (size_t a = 0; a < pieces.size(); ++a) {
    allow_interruption();
    const Touch& first = *touch_of(pieces[a]);
    for (size_t b = a; b < pieces.size(); ++b) {
      const Touch& second = *touch_of(pieces[b]);
      if (second.memory != first.memory || second.span.offset >= first.span.end()) break;
      if (!(meet(pieces[a], pieces[b]) || meet(pieces[b], pieces[a])) ||
          !(pieces[a]->is_written || pieces[b]->is_written) || !overlap(first.span, second.span))
        continue;
      sets.join(a, b);
      is_shared[a] = is_shared[b] = true;
    }
  }
  std::map<size_t, std::array<Uses, 2>> joined;
  for (size_t piece = 0; piece < pieces.size(); ++piece) {
    for (int side = 0; is_shared[piece] && side < 2; ++side)
      std::ranges::copy(pieces[piece]->uses[side], std::back_inserter(joined[sets.root_of(piece)][side]));
  }
  std::vector<std::array<Uses, 2>> all;
  for (auto& [root, sides] : joined) {
    // An operation in place reads first.
    for (Uses& uses : sides)
      std::ranges::sort(uses, {}, [](const Use& use) { return std::pair(use.spot, use.writes()); });
    all.push_back(std::move(sides));
  }
  return all;
}

// `starts_round` is given the round so far, and the next use.
template <class Starts>
Rounds split(const Uses& uses, Starts starts_round) {
  Rounds rounds;
  auto begin = uses.begin();
  for (auto use = begin + 1; use != uses.end(); ++use) {
    if (use->spot == (use - 1)->spot || !starts_round(std::span(begin, use), *use)) continue;
    rounds.emplace_back(begin, use);
    begin = use;
  }
  rounds.emplace_back(begin, uses.end());
  return rounds;
}

// A round for each turn of the loop that has `depth` loops around it.
Rounds split_by_turns(const Uses& uses, const CoreLog& core, size_t depth) {
  auto turn_of = [&](const Use& use) {
    std::vector<int32_t> turns = core.passes_around(use.spot.item);
    std::erase_if(turns, [&](int32_t pass) { return !core.passes[pass].is_loop_turn; });
    return turns.empty() ? kNone : turns[std::min(depth, turns.size() - 1)];
  };
  return split(uses, [&](std::span<const Use> round, const Use& use) { return turn_of(round.back()) != turn_of(use); });
}

// Splits both sides into as many rounds. Gives none if there is no such way.
std::array<Rounds, 2> match_rounds(const BlockLog& log, const Uses& filling, const Uses& using_it) {
  constexpr size_t kDeepest = 6;
  auto repeats = [](bool writes) {
    return [writes](std::span<const Use> round, const Use& use) {
      return use.writes() == writes && std::ranges::any_of(round, [&](const Use& earlier) {
               return earlier.writes() == writes && overlap(earlier.touch->span, use.touch->span);
             });
    };
  };
  std::vector<Rounds> fillings{split(filling, repeats(true))}, usings{Rounds{using_it}};
  for (size_t depth = 0; depth < kDeepest; ++depth) {
    fillings.push_back(split_by_turns(filling, log.cores[filling[0].spot.core], kDeepest - 1 - depth));
    usings.push_back(split_by_turns(using_it, log.cores[using_it[0].spot.core], depth));
  }
  usings.push_back(split(using_it, repeats(false)));
  for (const Rounds& fills : fillings) {
    const auto match = std::ranges::find(usings, fills.size(), &Rounds::size);
    if (match != usings.end()) return {fills, *match};
  }
  return {};
}

// Of the kernel's own text.
int outermost_line(const BlockLog& log, const Use& use) {
  const Location* location = log.at(use.spot).site->op->location.get();
  while (location->caller) location = location->caller.get();
  return location->line;
}

// Which side fills the bytes: the one that writes them before it reads them, or else the first in the text.
int filling_side(const BlockLog& log, const std::array<Uses, 2>& sides) {
  auto rank = [&](const Uses& uses) {
    return std::tuple(std::ranges::none_of(uses, &Use::writes), !uses[0].writes(), outermost_line(log, uses[0]));
  };
  return rank(sides[0]) <= rank(sides[1]) ? 0 : 1;
}

void demand_order(std::span<const Use> earlier, std::span<const Use> later, std::vector<Demand>& demands) {
  // The last of each kind before, and the first of each kind after.
  std::map<std::pair<Pipe, Mode>, const Use*> lasts, firsts;
  for (const Use& use : earlier) lasts[{use.spot.pipe, use.touch->mode}] = &use;
  for (const Use& use : later) firsts.try_emplace({use.spot.pipe, use.touch->mode}, &use);
  for (const auto& [last_kind, last] : lasts) {
    for (const auto& [first_kind, first] : firsts) {
      if (conflict(last_kind.second, first_kind.second))
        demands.push_back({last->spot, first->spot, last->touch->declaration, first->touch->declaration});
    }
  }
}

}  // namespace

void add_demands_between_cores(BlockLog& log) {
  // An automatic pipeline places its own events.
  if (!log.program->uses(CoreKind::Cube) || !log.program->module->stages.empty()) return;
  std::vector<Demand> found;
  for (const int vector : {vector_core(0), vector_core(1)}) {
    for (const std::array<Uses, 2>& sides : shared_bytes(log, vector)) {
      const int side = filling_side(log, sides);
      const auto [fills, uses] = match_rounds(log, sides[side], sides[1 - side]);
      for (size_t round = 0; round < fills.size(); ++round) {
        // If the other core changes the bytes, what the first reads is the answer.
        const std::span<const Use> own = fills[round];
        const auto written = std::ranges::find_if(own, &Use::writes);
        const auto answer = std::ranges::any_of(uses[round], &Use::writes)
                                ? std::find_if_not(written, own.end(), std::mem_fn(&Use::writes))
                                : own.end();
        demand_order({own.begin(), answer}, uses[round], found);
        demand_order(uses[round], {answer, own.end()}, found);
        if (round + 1 < fills.size()) demand_order(uses[round], fills[round + 1], found);
      }
    }
  }
  // The sync that the kernel has knows better.
  const Order present(log, {});
  if (present.deadlocks()) return;
  std::erase_if(found, [&](const Demand& demand) { return present.holds(demand.later, demand.earlier); });
  std::vector<Link> links;
  std::ranges::transform(log.demands, std::back_inserter(links), link_for);
  std::ranges::transform(found, std::back_inserter(links), link_for);
  if (!Order(log, links).deadlocks()) log.demands.insert(log.demands.end(), found.begin(), found.end());
}

}  // namespace tilepipe::repair
