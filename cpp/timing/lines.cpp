#include "timing/lines.h"

#include <map>
#include <unordered_map>

namespace tilepipe::timing {
namespace {

class Lines {
 public:
  explicit Lines(const Timeline& timeline) : timeline_(timeline) {}

  // The lines within a vector function get their shares, and its call keeps the rest.
  void add(int block, const TracedStep& step, double LineTime::* figure, double cycles) {
    if (figure != &LineTime::stalled && step.runs(Scope::VectorFunction) && step.detail != kNone) {
      in_functions_[{step.site, timeline_.trace->blocks[block].functions[step.detail]}].*figure += cycles;
    } else {
      by_site_[step.site].*figure += cycles;
    }
  }

  std::vector<LineTime> merged() const {
    std::map<std::pair<std::string_view, int>, LineTime> lines;
    auto add_part = [&](const LocationRef& location, const LineTime& time, double part) {
      if (location == nullptr) return;
      LineTime& line = lines[{location->file, location->line}];
      if (line.location == nullptr)
        line.location = std::make_shared<const Location>(Location{location->file, location->line});
      line.busy += part * time.busy;
      line.stalled += part * time.stalled;
      line.critical += part * time.critical;
    };
    for (const auto& [site, time] : by_site_) add_part(site->op->location, time, 1);
    for (const auto& [call, time] : in_functions_) {
      double rest = 1;
      for (const auto& [instruction, cycles] : call.second->shares) {
        add_part(instruction->location, time, cycles / call.second->cycles);
        rest -= cycles / call.second->cycles;
      }
      add_part(call.first->op->location, time, rest);
    }
    std::vector<LineTime> result;
    for (const auto& [place, line] : lines) {
      if (line.busy > 0 || line.stalled > 0 || line.critical > 0) result.push_back(line);
    }
    return result;
  }

 private:
  const Timeline& timeline_;
  std::unordered_map<const Site*, LineTime> by_site_;
  std::map<std::pair<const Site*, const FunctionTime*>, LineTime> in_functions_;
};

}  // namespace

std::vector<LineTime> time_by_line(const Timeline& timeline) {
  const bool is_mixed = timeline.trace->program->uses(CoreKind::Cube);
  auto cores_like = [&](const TracedStep& step) {
    return timeline.schedule.seat_count * (is_mixed && kind_of_core(step.core) == CoreKind::Vector ? 2 : 1);
  };
  Lines lines(timeline);
  timeline.for_each_step([&](int block, int32_t, const TracedStep& step, const StepTime& time) {
    if (step.is_signal()) return;
    const double shown = (time.end - time.shown_start()) / cores_like(step);
    lines.add(block, step, step.is_work() ? &LineTime::busy : &LineTime::stalled, std::max(shown, 0.0));
    if (time.waited > 0) lines.add(block, step, &LineTime::stalled, double{time.waited} / cores_like(step));
  });
  for (const Leg& leg : timeline.critical_path)
    lines.add(timeline.block_of(leg.step), timeline.traced(leg.step), &LineTime::critical, leg.end - leg.start);
  return lines.merged();
}

}  // namespace tilepipe::timing
