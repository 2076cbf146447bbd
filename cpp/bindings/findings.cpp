#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "bindings/bindings.h"
#include "ir/silence.h"

namespace tilepipe::bindings {
namespace {

nb::object location_to_python(nb::handle type, const LocationRef& location, const std::string& role,
                              const std::string& detail) {
  if (!location) return nb::none();
  return type(location->file, location->line, location->column, location->end_column, role, detail,
              location_to_python(type, location->caller, {}, {}));
}

void raise_compile_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const UserError& error) {
    const nb::object raised =
        nb::module_::import_("tilepipe.errors").attr("compile_error")(to_python(std::vector{error.finding}));
    PyErr_SetObject(raised.type().ptr(), raised.ptr());
  }
}

}  // namespace

nb::object to_python(const LocationRef& location) {
  return location_to_python(nb::module_::import_("tilepipe.findings").attr("Location"), location, {}, {});
}

nb::list to_python(const std::vector<Finding>& findings) {
  nb::list result;
  if (findings.empty()) return result;
  const nb::module_ types = nb::module_::import_("tilepipe.findings");
  for (const Finding& finding : findings) {
    nb::list locations;
    for (const Place& place : finding.places) {
      if (place.location)
        locations.append(location_to_python(types.attr("Location"), place.location, place.role, place.detail));
    }
    nb::list edits;
    for (const auto& [after, before, lines, follows_block] : finding.edits) {
      const Location& at = before ? *before : *after;
      edits.append(types.attr("Edit")(at.file, at.line, before ? "before" : "after", nb::tuple(nb::cast(lines))));
    }
    result.append(types.attr("Finding")(name_of(finding.code), name_of(finding.severity), finding.message,
                                        help_text(finding), nb::tuple(locations), nb::tuple(nb::cast(finding.notes)),
                                        finding.count, nb::tuple(edits)));
  }
  return result;
}

Code code_named(std::string_view name) {
  const auto* found = std::ranges::find(kCodeNames, name);
  if (found == kCodeNames.end()) throw std::logic_error(cat("no finding code ", name));
  return static_cast<Code>(found - kCodeNames.begin());
}

void bind_findings(nb::module_& module) {
  module.attr("CODES") = nb::tuple(nb::cast(std::vector(kCodeNames.begin(), kCodeNames.end())));
  module.def("source_files", source_files);
  module.def("silence", [](Program& program, std::string file, int line, std::string code) {
    program.silences.push_back({std::move(file), line, std::move(code)});
  });
  nb::register_exception_translator(raise_compile_error);
  nb::class_<LocationHandle>(module, "Location")
      .def(
          "__init__",
          [](LocationHandle* self, std::string file, int line, int column, int end_column,
             const LocationHandle* caller) {
            new (self) LocationHandle{std::make_shared<const Location>(
                Location{std::move(file), line, column, end_column, caller != nullptr ? caller->location : nullptr})};
          },
          nb::arg("file"), nb::arg("line"), nb::arg("column"), nb::arg("end_column"), nb::arg("caller").none());
}

}  // namespace tilepipe::bindings
