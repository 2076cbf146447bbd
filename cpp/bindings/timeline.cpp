#include "timing/timeline.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings/bindings.h"
#include "support/interruption.h"
#include "timing/advice.h"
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
struct TimelineHandle {
  nb::object program;
  std::unique_ptr<const Timeline> timeline;
};

using Figures = std::map<std::string, double>;
const std::map<std::string, double rates::Fitted::*> kFitted{{"launch", &rates::Fitted::launch},
                                                             {"memory_latency", &rates::Fitted::memory_latency},
                                                             {"least_transfer", &rates::Fitted::least_transfer},
                                                             {"matmul_start", &rates::Fitted::matmul_start}};

// Lets Ctrl-C end the work on a long trace.
struct AnswersSignals : Interruptible {
  AnswersSignals()
      : Interruptible([] {
          const nb::gil_scoped_acquire acquire;
          if (PyErr_CheckSignals() != 0) throw nb::python_error();
        }) {}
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

TimelineHandle predict(const TraceHandle& handle, const Figures& figures) {
  rates::Fitted fitted;
  for (const auto& [name, value] : figures) fitted.*kFitted.at(name) = value;
  std::unique_ptr<const Timeline> timeline;
  {
    const nb::gil_scoped_release release;
    timeline = std::make_unique<const Timeline>(handle.trace, fitted);
  }
  return {handle.program, std::move(timeline)};
}

nb::dict summary(const TimelineHandle& handle) {
  const Timeline& timeline = *handle.timeline;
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
  for (const timing::Stall& stall : handle.timeline->stalls) {
    result.append(nb::make_tuple(name_of(kind_of_core(stall.waiter->core)), describe(*stall.waiter),
                                 describe(*stall.culprit), stall.through, microseconds(stall.cycles), stall.count));
  }
  return result;
}

nb::tuple critical_path(const TimelineHandle& handle) {
  const Timeline& timeline = *handle.timeline;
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
  const Timeline& timeline = *handle.timeline;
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
  for (const Declaration& tile : handle.timeline->trace->program->module->declarations) {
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
  nb::class_<TraceHandle>(module, "Trace").def("predict", predict, guard);
  nb::class_<TimelineHandle>(module, "Prediction")
      .def("summary", summary)
      .def("stalls", stalls)
      .def("critical_path", critical_path, guard)
      .def(
          "advice", [](const TimelineHandle& handle) { return to_python(timing::advise(*handle.timeline)); }, guard)
      .def("slices", slices, guard)
      .def("tiles", tiles);
  module.def("fitted_figures", [] {
    Figures figures;
    for (const auto& [name, member] : kFitted) figures[name] = rates::Fitted{}.*member;
    return figures;
  });
}

}  // namespace tilepipe::bindings
