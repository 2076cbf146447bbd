// One more buffer for a tile. Each refill then waits for what the refill before it has waited for.
#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "timing/advice/advice.h"

namespace tilepipe::timing {
namespace {

// A third buffer must save more, as it takes room for less.
constexpr double kWorthAThirdBuffer = 0.05;

// A bit for each kind of core and pipe.
uint32_t bit_of(const TracedStep& step) {
  return 1U << (static_cast<int>(kind_of_core(step.core)) * kPipeCount + static_cast<int>(step.pipe));
}

// Tiles that serve one purpose in turn are a rotation, which goes by the first of their declarations.
class Rotations {
 public:
  explicit Rotations(const Trace& trace)
      : all_(trace.program->module->declarations), parents_(all_.size()), places_(all_.size()), facts_(all_.size()) {
    std::map<std::pair<Space, int64_t>, int> by_address;
    for (int i = 0; i < std::ssize(all_); ++i) {
      parents_[i] = places_[i] = i;
      if (!is_tile(i)) continue;
      // Tiles at one address are views of one buffer. Each kind of core has its own for a tile that both use.
      places_[i] = by_address.try_emplace({all_[i].type.tile.space, all_[i].address}, i).first->second;
      join(i, places_[i]);
      if (all_[i].slot > 0) join(i, i - 1);
    }
    for_each_work(trace, [&](const TracedStep& step, std::span<const Use> uses) { join_alike(step, uses); });
    for_each_work(trace, [&](const TracedStep& step, std::span<const Use> uses) {
      for (const Use& use : uses) {
        if (use.declaration < 0) continue;
        Facts& facts = facts_[of(use.declaration)];
        (use.writes ? facts.writers : facts.readers) |= bit_of(step);
        facts.places.insert(places_[use.declaration]);
      }
    });
  }

  int of(int declaration) const {
    while (parents_[declaration] != declaration) declaration = parents_[declaration];
    return declaration;
  }
  bool is_tile(int declaration) const { return declaration >= 0 && all_[declaration].type.kind == Kind::Tile; }
  size_t depth(int rotation) const { return facts_[rotation].places.size(); }
  uint32_t writers(int declaration) const { return facts_[of(declaration)].writers; }

  // Whether the use fills a tile anew that another pipe reads.
  bool refills(const TracedStep& step, std::span<const Use> uses, const Use& use) const {
    if (!use.writes || !is_tile(use.declaration)) return false;
    auto reads_it = [&](const Use& other) {
      return !other.writes && other.declaration >= 0 && places_[other.declaration] == places_[use.declaration];
    };
    return std::ranges::none_of(uses, reads_it) && (facts_[of(use.declaration)].readers & ~bit_of(step)) != 0;
  }

 private:
  struct Facts {
    uint32_t readers = 0, writers = 0;
    std::set<int> places;
  };

  template <class Visit>
  static void for_each_work(const Trace& trace, Visit visit) {
    for (const BlockTrace& block : trace.blocks) {
      allow_interruption();
      for (const TracedStep& step : block.steps) visit(step, block.uses_of(step));
    }
  }

  void join(int a, int b) {
    const std::pair<int, int> roots = std::minmax({of(a), of(b)});
    parents_[roots.second] = roots.first;
  }

  // Copies need not be one group: tiles of one type that are filled in one way from one source count too.
  void join_alike(const TracedStep& step, std::span<const Use> uses) {
    const auto source = std::ranges::find(uses, false, &Use::writes),
               target = std::ranges::find(uses, true, &Use::writes);
    if (source == uses.end() || target == uses.end() || source->declaration < 0 || !is_tile(target->declaration) ||
        !filled_.insert(places_[target->declaration]).second)
      return;
    const int first =
        purposes_.try_emplace({step.site->op->def, of(source->declaration)}, target->declaration).first->second;
    if (all_[first].type.tile == all_[target->declaration].type.tile) join(first, target->declaration);
  }

  const std::vector<Declaration>& all_;
  // By declaration. A place is the first declaration at that address.
  std::vector<int> parents_, places_;
  std::vector<Facts> facts_;
  std::set<int> filled_;
  std::map<std::pair<const OpDef*, int>, int> purposes_;
};

// Rotations that one wait guards must grow together.
struct Candidate {
  const TracedStep *refill = nullptr, *awaited = nullptr;
  // Whether a flag or an event guards it, and not a mutex of its own.
  bool is_by_hand = false;
  // Edges by block and number, with their new sources.
  std::vector<std::tuple<int, int32_t, int32_t>> edits;
};

class Finder {
 public:
  explicit Finder(const Adviser& adviser) : rotations(adviser.trace), trace_(adviser.trace) {
    for (number_ = 0; number_ < std::ssize(trace_.blocks); ++number_) {
      allow_interruption();
      earlier_.clear();
      std::array<Guard, kBlockLanes> guards;
      for (const TracedStep& step : block().steps) {
        Guard& guard = guards[step.lane()];
        if (step.is_wait() && !guard.works.empty()) close(std::exchange(guard, {}));
        if (step.is_wait()) guard.waits.push_back(&step);
        if (!step.is_work()) continue;
        if (!guard.waits.empty()) guard.works.push_back(&step);
        follow_own_edges(step);
      }
      for (const Guard& guard : guards) close(guard);
    }
  }

  const Rotations rotations;
  std::map<std::set<int>, Candidate> candidates;
  // By rotation, how often a block refills it at most.
  std::map<int, int64_t> refills;

 private:
  // Waits in a row on one pipe, and the work up to its next wait.
  struct Guard {
    std::vector<const TracedStep*> waits, works;
  };

  const BlockTrace& block() const { return trace_.blocks[number_]; }

  // `rank` tells apart the edges of one refill.
  void shift(const std::set<int>& guarded, const TracedStep& refill, const Edge& edge, int rank, bool is_by_hand) {
    Candidate& candidate = candidates[guarded];
    const TracedStep& source = block().steps[edge.source];
    auto& [latest, before] =
        earlier_.try_emplace({&candidate, refill.lane(), source.core, rank}, kNone, kNone).first->second;
    if (latest != edge.source) before = std::exchange(latest, edge.source);
    candidate.edits.emplace_back(number_, &edge - block().edges.data(), before);
    candidate.is_by_hand = candidate.is_by_hand || is_by_hand;
    if (candidate.refill == nullptr || !candidate.awaited->is_work()) {
      candidate.refill = &refill;
      candidate.awaited = &work_before(edge.source);
    }
  }

  // On the pipe of that step, or else the step itself.
  const TracedStep& work_before(int32_t number) const {
    constexpr int32_t kFarthest = 256;
    const ArenaVector<TracedStep>& steps = block().steps;
    for (int32_t earlier = number; earlier >= std::max(0, number - kFarthest); --earlier) {
      if (steps[earlier].is_work() && steps[earlier].lane() == steps[number].lane()) return steps[earlier];
    }
    return steps[number];
  }

  void follow_own_edges(const TracedStep& step) {
    const std::span<const Use> uses = block().uses_of(step);
    for (const Use& use : uses) {
      if (!use.writes || !rotations.is_tile(use.declaration)) continue;
      const int rotation = rotations.of(use.declaration);
      const bool is_refill = rotations.refills(step, uses, use);
      if (is_refill && number_ == 0) ++refills[rotation];
      const uint32_t mutexes = trace_.program->module->declarations[use.declaration].mutexes;
      for (const Edge& edge : block().edges_of(step)) {
        auto is_read = [&](const Use& other) {
          return !other.writes && other.declaration >= 0 && rotations.of(other.declaration) == rotation;
        };
        const TracedStep& source = block().steps[edge.source];
        const bool is_for_room = edge.kind == Edge::Kind::UnitFlags
                                     ? step.pipe == Pipe::M
                                     : is_refill && (mutexes >> edge.mutex & 1) != 0 &&
                                           (!source.is_work() || std::ranges::any_of(block().uses_of(source), is_read));
        if (is_for_room) shift({rotation}, step, edge, 0, false);
      }
    }
  }

  // Whether the work may need data from the pipe of that step.
  bool needs_data_from(const TracedStep& source, const TracedStep& work, const std::set<int>& refilled) const {
    return std::ranges::any_of(block().uses_of(work), [&](const Use& use) {
      if (use.writes || use.declaration < 0 || (use.is_global() && source.core == work.core)) return false;
      return (rotations.writers(use.declaration) & bit_of(source)) != 0 &&
             !refilled.contains(rotations.of(use.declaration));
    });
  }

  void close(const Guard& guard) {
    std::set<int> refilled;
    const TracedStep* first = nullptr;
    for (const TracedStep* work : guard.works) {
      for (const Use& use : block().uses_of(*work)) {
        if (!rotations.refills(*work, block().uses_of(*work), use)) continue;
        refilled.insert(rotations.of(use.declaration));
        if (first == nullptr) first = work;
      }
    }
    if (first == nullptr) return;
    std::array<int, kCoresPerBlock> ranks{};
    for (const TracedStep* wait : guard.waits) {
      for (const Edge& edge : block().edges_of(*wait)) {
        const TracedStep& source = block().steps[edge.source];
        auto needs_data = [&](const TracedStep* work) { return needs_data_from(source, *work, refilled); };
        if (std::ranges::none_of(guard.works, needs_data)) shift(refilled, *first, edge, ++ranks[source.core], true);
      }
    }
  }

  const Trace& trace_;
  int number_ = 0;
  // The sources of the last two refills, by candidate, lane, the source's core and rank.
  std::map<std::tuple<const Candidate*, int, int, int>, std::pair<int32_t, int32_t>> earlier_;
};

// By space, the bytes that no tile takes.
std::map<Space, int64_t> free_bytes(const Module& module) {
  std::map<Space, std::set<std::pair<int64_t, int64_t>>> taken;
  for (const Declaration& tile : module.declarations) {
    if (tile.type.kind == Kind::Tile) taken[tile.type.tile.space].emplace(tile.address, tile.end);
  }
  std::map<Space, int64_t> free;
  for (const auto& [space, ranges] : taken) {
    int64_t& bytes = free[space] = info_of(space).usable;
    for (int64_t covered = 0; const auto& [begin, end] : ranges) {
      bytes -= std::max<int64_t>(end - std::max(begin, covered), 0);
      covered = std::max(covered, end);
    }
  }
  return free;
}

class BufferAdvice {
 public:
  explicit BufferAdvice(Adviser& adviser)
      : adviser_(adviser), module_(*adviser.trace.program->module), found_(adviser), free_(free_bytes(module_)) {
    for (const auto& entry : found_.candidates) all_.push_back(&entry);
  }

  // Returns whether it has made a note.
  bool advise(bool for_singles) {
    std::vector<size_t> candidates = numbers_below(all_.size());
    std::erase_if(candidates, [&](size_t each) {
      auto is_single = [&](int rotation) { return found_.rotations.depth(rotation) == 1; };
      return std::ranges::any_of(all_[each]->first, is_single) != for_singles || !fits({each});
    });
    const double share = for_singles ? kWorthwhileShare : kWorthAThirdBuffer;
    auto make = [&](Trace& changed, size_t each) {
      for (const auto& [block, edge, source] : all_[each]->second.edits)
        changed.blocks[block].edges[edge].source = source;
    };
    Adviser::Choice choice = adviser_.choose(candidates, make, share);
    while (!fits(choice.chosen)) {
      Adviser::Choice best;
      for (const size_t dropped : choice.chosen) {
        std::vector<size_t> fewer = choice.chosen;
        std::erase(fewer, dropped);
        const double cycles = adviser_.cycles_with([&](Trace& changed) {
          for (const size_t each : fewer) make(changed, each);
        });
        if (best.chosen.empty() || cycles < best.cycles) best = {fewer, cycles};
      }
      choice = best;
    }
    if (choice.chosen.empty() || !adviser_.is_worthwhile(choice.cycles, share)) return false;
    write_note(choice, for_singles);
    return true;
  }

 private:
  // A flag also protects the tiles that have no guard of their own, so those grow with it.
  std::set<int> rotations_of(const std::vector<size_t>& chosen) const {
    std::set<int> grown;
    bool is_by_hand = false;
    for (const size_t each : chosen) {
      grown.insert(all_[each]->first.begin(), all_[each]->first.end());
      is_by_hand = is_by_hand || all_[each]->second.is_by_hand;
    }
    for (const auto& [rotation, count] : found_.refills) {
      auto guards_it = [rotation = rotation](const auto* entry) { return entry->first.contains(rotation); };
      if (is_by_hand && count > static_cast<int64_t>(found_.rotations.depth(rotation)) &&
          std::ranges::none_of(all_, guards_it))
        grown.insert(rotation);
    }
    return grown;
  }

  bool fits(const std::vector<size_t>& chosen) const {
    std::map<Space, int64_t> free = free_;
    return std::ranges::all_of(rotations_of(chosen), [&](int rotation) {
      const Declaration& tile = module_.declarations[rotation];
      return (free[tile.type.tile.space] -= tile.end - tile.address) >= 0;
    });
  }

  void write_note(const Adviser::Choice& choice, bool for_singles) {
    const Candidate& first = all_[choice.chosen[0]]->second;
    std::vector<Place> places{place_of(*first.refill, "refills"), place_of(*first.awaited, "awaited")};
    std::vector<std::string> names;
    for (const int rotation : rotations_of(choice.chosen)) {
      // A slot stands for its whole group.
      Declaration group = module_.declarations[rotation];
      if (group.name.ends_with("[0]")) group.name.resize(group.name.rfind('['));
      names.push_back(name_text(group));
      places.push_back({module_.declarations[rotation].location, "tile"});
    }
    const std::string last = names.back();
    names.pop_back();
    const std::string tiles = names.empty() ? last : cat(join(names, ", "), " and ", last);
    const bool is_by_hand =
        std::ranges::any_of(choice.chosen, [&](size_t each) { return all_[each]->second.is_by_hand; });
    const std::string_view how = for_singles
                                     ? "use a tile group of two, so that one is filled while the other is in use"
                                     : "add a slot to the tile group, so that its filling runs further ahead";
    adviser_.note(for_singles ? Code::SingleBuffer : Code::FewBuffers,
                  cat(for_singles ? "a second" : "one more", " buffer for ", tiles), choice.cycles,
                  cat(how, is_by_hand ? "; give each slot its own flags or mutex" : ""), std::move(places));
  }

  Adviser& adviser_;
  const Module& module_;
  const Finder found_;
  const std::map<Space, int64_t> free_;
  std::vector<const std::pair<const std::set<int>, Candidate>*> all_;
};

}  // namespace

void advise_on_buffers(Adviser& adviser) {
  BufferAdvice advice(adviser);
  if (!advice.advise(true)) advice.advise(false);
}

}  // namespace tilepipe::timing
