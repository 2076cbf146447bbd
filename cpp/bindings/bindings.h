// The Python extension only converts and forwards. Each area has one function.
#pragma once

#include <nanobind/nanobind.h>

#include "bindings/long_calls.h"
#include "ir/diagnostics.h"

namespace tilepipe::timing {
struct Trace;
}

namespace tilepipe::bindings {

void bind_findings(nb::module_& module);
void bind_records(nb::module_& module);
void bind_builder(nb::module_& module);
void bind_launch(nb::module_& module);
void bind_timeline(nb::module_& module);
void bind_inspection(nb::module_& module);
void bind_repair(nb::module_& module);
void bind_dlpack(nb::module_& module);

Code code_named(std::string_view name);

// A list of tilepipe.Finding.
nb::list to_python(const std::vector<Finding>& findings);
// A tilepipe.Location, or None.
nb::object to_python(const LocationRef& location);
// A _core.Trace that keeps its program alive, or None.
nb::object to_python(std::shared_ptr<const timing::Trace> trace, nb::object program);

// What Python holds of a location.
struct LocationHandle {
  LocationRef location;
};

}  // namespace tilepipe::bindings
