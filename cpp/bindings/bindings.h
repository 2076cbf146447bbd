// The Python extension only converts and forwards. Each area has one function.
#pragma once

#include <nanobind/nanobind.h>

#include "ir/diagnostics.h"

namespace tilepipe::bindings {

namespace nb = nanobind;

void bind_findings(nb::module_& module);
void bind_records(nb::module_& module);
void bind_builder(nb::module_& module);
void bind_launch(nb::module_& module);

// A list of tilepipe.Finding.
nb::list to_python(const std::vector<Finding>& findings);

// What Python holds of a location.
struct LocationHandle {
  LocationRef location;
};

}  // namespace tilepipe::bindings
