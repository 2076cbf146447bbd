// Bank conflicts: in UB between the blocks of one access, and in L1 between a load and a read.
#include <algorithm>

#include "timing/advice/advice.h"

namespace tilepipe::timing {
namespace {

template <class Visit>
void for_each_step(Trace& trace, Visit visit) {
  for (BlockTrace& block : trace.blocks) std::ranges::for_each(block.steps, visit);
}

void advise_on_ub(Adviser& adviser) {
  std::vector<const Site*> sites;
  std::vector<Place> places;
  adviser.timeline.for_each_step([&](int block, int32_t, const TracedStep& step, const StepTime&) {
    if (step.conflict_cycles == 0 || std::ranges::count(sites, step.site) > 0) return;
    sites.push_back(step.site);
    places.push_back(place_of(step, "strides"));
    if (step.detail != kNone)
      places.back().location = adviser.trace.blocks[block].functions[step.detail]->conflicting->location;
  });
  const Adviser::Choice choice = adviser.choose(numbers_below(sites.size()), [&](Trace& changed, size_t each) {
    for_each_step(changed,
                  [&](TracedStep& step) { step.cycles -= step.site == sites[each] ? step.conflict_cycles : 0; });
  });
  if (choice.chosen.empty()) return;
  std::vector<Place> chosen(choice.chosen.size());
  std::ranges::transform(choice.chosen, chosen.begin(), [&](size_t each) { return places[each]; });
  adviser.note(Code::BankConflict, "blocks of one access lie in the same banks of UB; with an odd stride",
               choice.cycles, "make `block_stride` odd, or give the fractal tile one more row with compact=2",
               std::move(chosen));
}

void advise_on_l1(Adviser& adviser) {
  const TracedStep* reader = nullptr;
  adviser.timeline.for_each_step([&](int, int32_t, const TracedStep& step, const StepTime& time) {
    if (time.met_load && reader == nullptr) reader = &step;
  });
  if (reader == nullptr) return;
  const double cycles = adviser.cycles_with([](Trace& changed) {
    for_each_step(changed, [](TracedStep& step) {
      if (step.pipe != Pipe::MTE1) step.l1_halves = 0;
    });
  });
  if (!adviser.is_worthwhile(cycles)) return;
  adviser.note(Code::BankConflict, "a load writes the half of L1 that a move reads; with the two apart", cycles,
               cat("put the first slot of each group below ", hex(rates::kL1HalfBytes), ", and the second above"),
               {place_of(*reader, "reads")});
}

}  // namespace

void advise_on_banks(Adviser& adviser) {
  advise_on_ub(adviser);
  advise_on_l1(adviser);
}

}  // namespace tilepipe::timing
