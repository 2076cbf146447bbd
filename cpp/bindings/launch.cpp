#include "launch/launch.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings/arguments.h"
#include "inspect/census.h"
#include "launch/replay.h"
#include "launch/trial.h"
#include "machine/block.h"
#include "passes/passes.h"

namespace tilepipe::bindings {
namespace {

ArgumentMarks to_marks(nb::handle object) {
  if (!nb::isinstance<nb::tuple>(object) || nb::len(object) == 5) return {};
  return {nb::cast<StorageMarks*>(object[5]), nb::cast<int64_t>(object[6])};
}

Span within(const StorageMarks& marks, const Span& span) {
  if (span.offset < 0 || span.length < 0 || span.count < 1 || (span.count > 1 && span.stride < span.length) ||
      span.end() > marks.bytes())
    throw std::invalid_argument("the bytes lie outside the storage");
  return span;
}

EnumSet<Code> to_codes(const std::vector<std::string_view>& names) {
  EnumSet<Code> codes;
  for (size_t code = 0; code < kCodeNames.size(); ++code) {
    if (std::ranges::count(names, name_of(static_cast<Code>(code))) > 0) codes = codes | static_cast<Code>(code);
  }
  return codes;
}

// Also after an interrupt, as what a kernel printed shows where it hung.
void print_output(const std::string& output) {
  if (output.empty()) return;
  const nb::object text = nb::bytes(output.data(), output.size()).attr("decode")("utf-8", "replace");
  nb::module_::import_("builtins").attr("print")(text, nb::arg("end") = "");
}

nb::tuple run(const Program& program, const nb::list& objects, const nb::tuple& shape, int threads, bool check,
              std::string_view chip, bool trace, nb::handle watchdog, const std::vector<std::string_view>& ignored,
              inspect::Coverage* coverage, bool on_copies, KeptLaunch* kept, inspect::Census* census) {
  const LongCall call;
  const std::vector<Argument> arguments = to_arguments(objects);
  std::vector<ArgumentMarks> marks;
  for (const nb::handle object : objects) marks.push_back(to_marks(object));
  // What a signal handler raised. It is returned, so that the findings come with it.
  nb::object raised = nb::none();
  auto watch = [&](int ended_blocks) {
    const nb::gil_scoped_acquire acquire;
    try {
      answer_signals();
      return nb::cast<bool>(watchdog(ended_blocks));
    } catch (const nb::python_error& error) {
      raised = nb::borrow(error.value());
      return true;
    }
  };
  LaunchOptions options = to_options(shape, threads, chip);
  options.check = check;
  options.ignored = to_codes(ignored);
  options.watch = watch;
  Recording recording{trace, coverage};
  if (census != nullptr) {
    recording.make_observer = [census](Block& block, const timing::Trace* /*trace*/) {
      return std::make_unique<inspect::CensusObserver>(*census, block.index);
    };
  }
  LaunchResult result;
  {
    const nb::gil_scoped_release release;
    result = on_copies ? launch_on_copies(program, arguments, options, marks)
                       : launch(program, arguments, options, recording, marks);
  }
  if (kept != nullptr) kept->note_result(result);
  print_output(options.printout->take());
  return nb::make_tuple(to_python(result.findings), result.halted, to_python(result.trace, nb::find(program)), raised);
}

nb::dict outcomes_by_place(const inspect::Coverage& coverage) {
  nb::dict outcomes;
  for (const auto& [key, outcome] : coverage.by_place())
    outcomes[nb::make_tuple(key.first == CoreKind::Cube ? 1 : 0) + nb::tuple(nb::cast(key.second))] = outcome;
  return outcomes;
}

nb::list tally_rows(const inspect::Census& census) {
  nb::list rows;
  for (const auto& [key, tally] : census.tallies()) {
    rows.append(nb::make_tuple(static_cast<int>(key.second), to_python(key.first->op->location), tally.cases,
                               tally.value.low, tally.value.high, tally.bound.low, tally.bound.high));
  }
  return rows;
}

// Cube cores, then vector cores.
nb::tuple cores_per_block(const Program& program) {
  const int cube = program.uses(CoreKind::Cube) ? 1 : 0;
  return nb::make_tuple(cube, program.uses(CoreKind::Vector) ? 1 + cube : 0);
}

}  // namespace

std::vector<Argument> to_arguments(const nb::list& objects) {
  std::vector<Argument> arguments;
  for (const nb::handle object : objects) {
    if (!nb::isinstance<nb::tuple>(object)) {
      arguments.push_back({.bits = nb::cast<Slot>(object)});
      continue;
    }
    arguments.push_back({reinterpret_cast<std::byte*>(nb::cast<uintptr_t>(object[0])), nb::cast<int64_t>(object[1]),
                         nb::cast<std::vector<int64_t>>(object[2]), nb::cast<bool>(object[3]),
                         nb::cast<int64_t>(object[4])});
  }
  return arguments;
}

LaunchOptions to_options(const nb::tuple& shape, int threads, std::string_view chip) {
  const auto blocks = nb::cast<Triple>(shape[0]);
  return {.block_dim = blocks[0] * blocks[1] * blocks[2],
          .threads = threads,
          .chip = &find_chip(chip),
          .grid_extents = blocks,
          .thread_extents = nb::cast<Triple>(shape[1]),
          .takes_all_cores = nb::cast<bool>(shape[2]),
          .core_limit = nb::cast<std::optional<int>>(shape[3])};
}

std::function<bool(int)> until(nb::handle is_over) {
  return [is_over](int /*ended_blocks*/) {
    answer_signals();
    const nb::gil_scoped_acquire acquire;
    return nb::cast<bool>(is_over());
  };
}

void bind_launch(nb::module_& module) {
  using namespace nb::literals;
  module.attr("MAX_BLOCKS") = kMaxBlocks;
  nb::class_<Program>(module, "Program")
      .def_ro("may_write", &Program::may_write)
      .def_prop_ro("parameters",
                   [](const Program& program) {
                     std::vector<std::string_view> names;
                     names.reserve(program.module->parameter_count);
                     for (int i = 0; i < program.module->parameter_count; ++i)
                       names.push_back(program.module->declarations[i].name);
                     return names;
                   })
      .def_ro("is_list", &Program::is_list)
      .def_ro("has_sections", &Program::has_sections)
      .def_prop_ro("dialect_differences",
                   [](const Program& program) {
                     const auto& all = program.module->dialect_differences;
                     return std::vector(all.begin(), all.end());
                   })
      .def_prop_ro("kind", [](const Program& program) { return program.module->kind; })
      .def("cores_per_block", cores_per_block)
      .def("launch", run, "arguments"_a, "shape"_a, "threads"_a, "check"_a, "chip"_a, "trace"_a, "watchdog"_a,
           "ignored"_a, "coverage"_a = nb::none(), "on_copies"_a = false, "kept"_a = nb::none(),
           "census"_a = nb::none());
  nb::class_<StorageMarks>(module, "StorageMarks")
      .def(nb::init<int64_t, std::optional<uint8_t>>(), "size"_a, "filling"_a = nb::none())
      .def_prop_ro("size", &StorageMarks::bytes)
      .def_prop_ro("is_sound", &StorageMarks::is_sound)
      .def("is_defined", [](StorageMarks& marks, int64_t offset,
                            int64_t length) { return marks.is_defined(within(marks, Span::range(offset, length))); })
      .def("define", [](StorageMarks& marks, int64_t offset, int64_t length, int64_t stride, int64_t count) {
        marks.define(within(marks, {offset, length, stride, count}));
      });
  nb::class_<inspect::Coverage>(module, "Coverage")
      .def(nb::init<const Program&>(), nb::keep_alive<1, 2>())
      .def("by_place", outcomes_by_place);
  nb::class_<inspect::Census>(module, "Census")
      .def(nb::init<const Program&>(), nb::keep_alive<1, 2>())
      .def("tallies", tally_rows)
      .def_prop_ro("busy_blocks", &inspect::Census::busy_blocks);
  nb::enum_<inspect::Outcome>(module, "Outcome", nb::is_arithmetic())
      .value("RAN", inspect::kRan)
      .value("HALTED", inspect::kHalted)
      .value("ENTERED", inspect::kEntered)
      .value("PASSED", inspect::kPassed);
  module.def("compile", compile);
}

}  // namespace tilepipe::bindings
