#include <nanobind/stl/array.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings/arguments.h"
#include "launch/studying.h"
#include "repair/free_ids.h"
#include "repair/groups.h"
#include "repair/present_sync.h"
#include "repair/slips.h"

namespace tilepipe::bindings {
namespace {

using namespace repair;

// The fields of a Gap, with one for each kind of core.
using GapRow = std::tuple<int, int, int, bool, bool, int, int, int, bool, bool, bool>;

void set_gaps(Study& study, const std::vector<GapRow>& rows) {
  study.gaps.clear();
  for (const auto& [suite, index, stretch, in_loop, may_go_on, before, after, blind, cube, vector, needs_section] :
       rows) {
    const CoreSet kinds =
        (cube ? CoreSet(CoreKind::Cube) : CoreSet()) | (vector ? CoreSet(CoreKind::Vector) : CoreSet());
    study.gaps.push_back({suite, index, stretch, in_loop, may_go_on, before, after, blind, kinds, needs_section});
  }
}

void add_launch(Study& study, const Program& program, const nb::list& objects, const nb::tuple& shape,
                std::string_view chip, const std::vector<std::array<int64_t, 3>>& rows, nb::handle is_over) {
  std::vector<timing::ArgumentPlace> places;
  places.reserve(rows.size());
  for (const auto& [storage, offset, bytes] : rows) places.push_back({storage, offset, bytes});
  std::vector<Argument> arguments = to_arguments(objects);
  LaunchOptions options = to_options(shape, 1, chip);
  options.watch = until(is_over);
  const WithoutGil release;
  add_to_study(study, program, std::move(arguments), std::move(options), std::move(places));
}

nb::list to_rows(const std::vector<TileGroup>& groups) {
  nb::list rows;
  for (const TileGroup& each : groups) {
    rows.append(
        nb::make_tuple(to_python(each.location), each.depth, each.has_mutex_ids, each.has_auto_mutex, each.is_alone));
  }
  return rows;
}

nb::tuple plan(const Study& study, std::set<std::string> kernels, std::set<std::pair<std::string, int>> lines) {
  const Races races{std::move(kernels), std::move(lines)};
  const Plan plan = plan_syncs(study, races);
  nb::list syncs;
  for (const auto& [sync, first_id, earlier, later, buffer, is_for_longer_loops] : plan.syncs) {
    syncs.append(nb::make_tuple(cat(sync.from), cat(sync.to), cat(sync.source), cat(sync.target), sync.set_gap,
                                sync.wait_gap, study.gaps[sync.set_gap].before_loop,
                                study.gaps[sync.wait_gap].after_loop, sync.lag, first_id, to_python(earlier),
                                to_python(later), buffer, is_for_longer_loops));
  }
  return nb::make_tuple(syncs, to_rows(racing_groups(plan)), to_rows(groups_between_stages(study, races)));
}

nb::list families(const Study& study) {
  nb::list rows;
  for (const SyncFamily& family : find_sync_families(study)) {
    nb::list lines;
    for (const LocationRef& line : family.lines) lines.append(to_python(line));
    rows.append(nb::make_tuple(lines, family.is_broken, family.stops_all_pipes));
  }
  return rows;
}

nb::list loop_ends(const Study& study) {
  nb::list rows;
  for (const LoopEnd& end : find_missing_loop_ends(study))
    rows.append(nb::make_tuple(end.gap, cat(end.kind), end.sets, cat(end.source), cat(end.target), end.id));
  return rows;
}

std::set<int> visited_gaps(const Study& study) {
  std::set<int> visited;
  for (const auto& log : study.logs) {
    for (const CoreLog& core : log->cores) {
      for (const auto& [gap, visits] : core.visits) visited.insert(gap);
    }
  }
  return visited;
}

nb::list slips(const Study& study) {
  nb::list rows;
  for (const Slip& slip : find_slips(study))
    rows.append(nb::make_tuple(to_python(slip.line), slip.parameter, slip.value));
  return rows;
}

}  // namespace

void bind_repair(nb::module_& module) {
  module.attr("MUTEX_IDS") = kMutexIds;
  module.attr("EVENT_IDS") = kCrossCoreIds;
  module.attr("USER_EVENT_IDS") = kUserEventIds;
  nb::class_<Study>(module, "Study")
      .def(nb::init<>())
      .def("set_gaps", set_gaps)
      .def("add_launch", add_launch, nb::keep_alive<1, 2>())
      .def("plan", plan)
      .def("families", families)
      .def("visited_gaps", visited_gaps)
      .def("slips", slips)
      .def("missing_loop_ends", loop_ends)
      .def("races_in_longer_loops", count_races_in_longer_loops)
      .def("used_ids", [](const Study& study) {
        const FreeIds ids(study.whole());
        return std::pair(ids.events, ids.mutexes);
      });
}

}  // namespace tilepipe::bindings
