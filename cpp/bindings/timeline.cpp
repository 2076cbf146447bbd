#include "timing/timeline.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings/bindings.h"
#include "support/interruption.h"
#include "timing/advice/advice.h"
#include "timing/lines.h"
#include "timing/slices.h"

namespace tilepipe::bindings {
namespace {

using timing::Timeline;
using timing::TracedStep;

// A trace and a timeline point into their program.
struct TraceHandle {
  nb::object program;
  std::shared_ptr<const timing::Trace> trace;
};
class TimelineHandle {
 public:
  TimelineHandle(nb::object program, timing::Scenario scenario, timing::Schedule schedule)
      : program_(std::move(program)), scenario_(std::move(scenario)), schedule_(std::move(schedule)) {}
  TimelineHandle(const TimelineHandle&) = delete;

  const timing::Schedule& schedule() const { return schedule_; }
  // Made on first use, as many callers want only the duration.
  const Timeline& timeline() const {
    if (!timeline_) timeline_ = std::make_unique<const Timeline>(scenario_, schedule_);
    return *timeline_;
  }

 private:
  nb::object program_;
  timing::Scenario scenario_;
  timing::Schedule schedule_;
  mutable std::unique_ptr<const Timeline> timeline_;
};

using Figures = std::map<std::string, double>;
const std::map<std::string, double rates::Fitted::*> kFitted{
    {"l2_latency", &rates::Fitted::l2_latency},         {"miss_latency", &rates::Fitted::miss_latency},
    {"least_transfer", &rates::Fitted::least_transfer}, {"row_bytes", &rates::Fitted::row_bytes},
    {"fractal_rate", &rates::Fitted::fractal_rate},     {"matmul_start", &rates::Fitted::matmul_start},
    {"loaded_latency", &rates::Fitted::loaded_latency}, {"write_cost", &rates::Fitted::write_cost},
    {"partial_row", &rates::Fitted::partial_row},       {"cube_latency", &rates::Fitted::cube_latency},
    {"cross_core", &rates::Fitted::cross_core},         {"scalar_access", &rates::Fitted::scalar_access},
    {"thread_atomic", &rates::Fitted::thread_atomic}};

// Lets Ctrl-C end the work on a long trace.
struct AnswersSignals : Interruptible {
  AnswersSignals() : Interruptible(answer_signals) {}

  LongCall call;
};

double microseconds(double cycles) { return cycles / rates::kCyclesPerMicrosecond; }

// Numbers the sites that a result refers to, and lists each as (operation, location, names of its loops).
class Sites {
 public:
  size_t number(const Site* site) {
    const auto [entry, is_new] = numbers_.try_emplace(site, numbers_.size());
    if (!is_new) return entry->second;
    nb::list loops;
    for (const Value loop : site->loops) loops.append(loop->name);
    list.append(nb::make_tuple(site->op->short_name(), to_python(site->op->location), loops));
    return entry->second;
  }

  nb::list list;

 private:
  std::map<const Site*, size_t> numbers_;
};

// `places` has the storage, offset and bytes of each argument. `l2` is what earlier launches have left, and gets what
// this one leaves. `mode` is the option of that name.
TimelineHandle* predict(const TraceHandle& handle, const std::vector<std::tuple<int64_t, int64_t, int64_t>>& places,
                        timing::L2Contents& l2, std::string_view mode, const Figures& figures) {
  const Program& program = *handle.trace->program;
  if (places.size() != program.may_read.size()) throw std::invalid_argument("the places do not match the program");
  timing::Scenario scenario{handle.trace};
  for (const auto& [name, value] : figures) scenario.fitted.*kFitted.at(name) = value;
  for (const auto& [storage, offset, bytes] : places) scenario.arguments.push_back({storage, offset, bytes});
  if (mode == "carried") scenario.l2 = l2.part_for(scenario.arguments);
  if (mode == "warm") scenario.l2 = timing::L2Contents::holding(program, scenario.arguments);
  timing::Schedule schedule;
  timing::L2Contents after;
  {
    const WithoutGil release;
    schedule = timing::simulate(scenario, &after);
  }
  if (mode != "carried") l2 = {};
  l2.update(std::move(after));
  return new TimelineHandle(handle.program, std::move(scenario), std::move(schedule));
}

nb::dict summary(const TimelineHandle& handle) {
  const Timeline& timeline = handle.timeline();
  const timing::Schedule& schedule = timeline.schedule;
  nb::list tracks;
  for (const timing::Track& track : timeline.tracks)
    tracks.append(nb::make_tuple(track.core, name_of(track.pipe), microseconds(track.busy)));
  std::map<std::string, double> path;
  for (const timing::Leg& leg : timeline.critical_path) {
    const TracedStep& step = timeline.traced(leg.step);
    path[step.is_work() ? cat(kind_of_core(step.core), " ", step.pipe) : "signals"] +=
        microseconds(leg.end - leg.start);
  }
  nb::dict result;
  result["chip"] = timeline.trace->chip->device_name;
  result["cores"] = std::map<std::string, int>{{"cube", timeline.trace->chip->cube_cores},
                                               {"vector", timeline.trace->chip->vector_cores}};
  result["cycles_per_us"] = rates::kCyclesPerMicrosecond;
  result["is_complete"] = timeline.is_complete;
  result["start_us"] = microseconds(schedule.start);
  result["duration_us"] = microseconds(schedule.end);
  result["memory_us"] = microseconds(static_cast<double>(schedule.memory_bytes) / rates::kMemoryRate);
  result["l2_us"] = microseconds(static_cast<double>(schedule.l2_bytes) / rates::kL2Rate);
  result["tracks"] = tracks;
  result["path_us"] = path;
  result["left_out"] = timeline.left_out;
  return result;
}

nb::list stalls(const TimelineHandle& handle) {
  nb::list result;
  auto describe = [](const TracedStep& step) {
    return nb::make_tuple(step.site->op->short_name(), name_of(step.pipe), to_python(step.site->op->location));
  };
  for (const timing::Stall& stall : handle.timeline().stalls) {
    result.append(nb::make_tuple(name_of(kind_of_core(stall.waiter->core)), describe(*stall.waiter),
                                 describe(*stall.culprit), stall.through, microseconds(stall.cycles), stall.count));
  }
  return result;
}

nb::list lines(const TimelineHandle& handle) {
  nb::list result;
  for (const timing::LineTime& line : timing::time_by_line(handle.timeline())) {
    result.append(nb::make_tuple(to_python(line.location), microseconds(line.busy), microseconds(line.stalled),
                                 microseconds(line.critical)));
  }
  return result;
}

nb::tuple critical_path(const TimelineHandle& handle) {
  const Timeline& timeline = handle.timeline();
  Sites sites;
  nb::list legs;
  for (const timing::Leg& leg : timeline.critical_path) {
    allow_interruption();
    const TracedStep& step = timeline.traced(leg.step);
    legs.append(nb::make_tuple(timeline.track_of(timeline.block_of(leg.step), step), sites.number(step.site),
                               microseconds(leg.start), microseconds(leg.end)));
  }
  return nb::make_tuple(sites.list, legs);
}

nb::tuple slices(const TimelineHandle& handle, int64_t limit) {
  const Timeline& timeline = handle.timeline();
  const timing::Slices slices = timing::slice(timeline, std::max<int64_t>(limit, 0));
  Sites sites;
  std::vector<std::vector<int64_t>> rows;
  rows.reserve(slices.kept.size());
  for (const timing::Slice& each : slices.kept) {
    const TracedStep& step = timeline.traced(each.step);
    std::vector<int64_t>& row = rows.emplace_back(std::vector<int64_t>{
        static_cast<int>(each.kind), each.track, static_cast<int64_t>(sites.number(step.site)), each.start,
        each.end - each.start, each.source, timeline.is_critical[each.step] ? 1 : 0, each.block});
    row.insert(row.end(), step.loops.begin(), step.loops.begin() + std::ssize(step.site->loops));
  }
  return nb::make_tuple(sites.list, rows, slices.left_out);
}

nb::list tiles(const TimelineHandle& handle) {
  nb::list result;
  for (const Declaration& tile : handle.timeline().trace->program->module->declarations) {
    if (tile.type.kind != Kind::Tile) continue;
    const TileType& type = tile.type.tile;
    const SpaceInfo& space = info_of(type.space);
    result.append(nb::make_tuple(space.hardware_name, space.size, tile.name, tile.address, tile.end,
                                 cat(type.dtype, " ", type.shape_text(), " ", type.layout), to_python(tile.location),
                                 tile.mutexes));
  }
  return result;
}

}  // namespace

nb::object to_python(std::shared_ptr<const timing::Trace> trace, nb::object program) {
  return trace ? nb::cast(TraceHandle{std::move(program), std::move(trace)}) : nb::none();
}

void bind_timeline(nb::module_& module) {
  const nb::call_guard<AnswersSignals> guard;
  nb::class_<timing::L2Contents>(module, "L2Contents").def(nb::init<>());
  nb::class_<TraceHandle>(module, "Trace").def("predict", predict, nb::rv_policy::take_ownership, guard);
  nb::class_<TimelineHandle>(module, "Prediction")
      .def("duration_us", [](const TimelineHandle& handle) { return microseconds(handle.schedule().end); })
      .def("summary", summary, guard)
      .def("stalls", stalls, guard)
      .def("lines", lines, guard)
      .def("critical_path", critical_path, guard)
      .def(
          "advice", [](const TimelineHandle& handle) { return to_python(timing::advise(handle.timeline())); }, guard)
      .def("slices", slices, guard)
      .def("tiles", tiles, guard);
  module.attr("LAUNCH_US") = microseconds(rates::kLaunchCycles);
  module.def("fitted_figures", [] {
    Figures figures;
    for (const auto& [name, member] : kFitted) figures[name] = rates::Fitted{}.*member;
    return figures;
  });
}

}  // namespace tilepipe::bindings
