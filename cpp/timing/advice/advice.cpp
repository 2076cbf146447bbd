#include "timing/advice/advice.h"

#include <algorithm>
#include <cstdio>
#include <numeric>

#include "ir/silence.h"

namespace tilepipe::timing {
namespace {

// To three digits at least.
std::string microseconds_text(double cycles) {
  const double time = cycles / rates::kCyclesPerMicrosecond;
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%.*f us", time < 10 ? 2 : (time < 100 ? 1 : 0), time);
  return text.data();
}

}  // namespace

std::vector<Finding> advise(const Timeline& timeline) {
  if (!timeline.is_complete) return {};
  Adviser adviser(timeline);
  for (const auto kind : {advise_on_cores, advise_on_buffers, advise_on_syncs, advise_on_rows, advise_on_banks})
    kind(adviser);
  drop_silenced(*timeline.trace->program, {}, false, adviser.notes);
  return std::move(adviser.notes);
}

double Adviser::cycles_with(const Change& change) const {
  const auto changed = std::make_shared<Trace>(trace);
  change(*changed);
  Scenario scenario = timeline.scenario;
  scenario.trace = changed;
  const Schedule schedule = simulate(scenario);
  return schedule.was_stuck && !timeline.schedule.was_stuck ? timeline.schedule.end : schedule.end;
}

bool Adviser::is_worthwhile(double cycles, double share) const { return cycles <= (1 - share) * timeline.schedule.end; }

Adviser::Choice Adviser::choose(std::vector<size_t> candidates, const std::function<void(Trace&, size_t)>& make,
                                double share) const {
  auto cycles_of = [&](const std::vector<size_t>& chosen) {
    return cycles_with([&](Trace& changed) {
      for (const size_t each : chosen) make(changed, each);
    });
  };
  if (candidates.empty()) return {};
  Choice choice{candidates, cycles_of(candidates)};
  if (!is_worthwhile(choice.cycles, share)) return {};
  constexpr double kPartThatMayBeLost = 0.05;
  const double most = choice.cycles + kPartThatMayBeLost * (timeline.schedule.end - choice.cycles);
  // Each trial costs a simulation, so very many candidates are taken back in batches.
  constexpr size_t kMostTrials = 24;
  const size_t batch = (candidates.size() + kMostTrials - 1) / kMostTrials;
  for (; !candidates.empty(); candidates.resize(candidates.size() - std::min(batch, candidates.size()))) {
    const auto tried = std::span(candidates).last(std::min(batch, candidates.size()));
    std::vector<size_t> fewer = choice.chosen;
    std::erase_if(fewer, [&](size_t each) { return std::ranges::count(tried, each) > 0; });
    if (fewer.empty()) break;
    if (const double cycles = cycles_of(fewer); cycles <= most) choice = {fewer, cycles};
  }
  return choice;
}

Finding& Adviser::note(Code code, std::string_view change, double cycles, std::string help, std::vector<Place> places) {
  return notes.emplace_back(
      Finding{code, Severity::Note,
              cat(change, ": ", microseconds_text(timeline.schedule.end), " to ", microseconds_text(cycles)),
              std::move(help), std::move(places)});
}

std::vector<size_t> numbers_below(size_t count) {
  std::vector<size_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

Place place_of(const TracedStep& step, std::string role) {
  return {step.site->op->location, std::move(role), cat(step.pipe, " pipe")};
}

}  // namespace tilepipe::timing
