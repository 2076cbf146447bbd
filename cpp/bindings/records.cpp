// What the core knows about the language and the chip, for Python to make its names from.
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings/bindings.h"
#include "ir/signature.h"
#include "numerics/convert.h"
#include "simd/dispatch.h"

namespace tilepipe::bindings {

void bind_records(nb::module_& module) {
  nb::class_<Param>(module, "Parameter")
      .def_ro("name", &Param::name)
      .def_ro("is_optional", &Param::is_optional)
      .def_ro("is_keyword_only", &Param::is_keyword_only)
      .def_ro("is_variadic", &Param::is_variadic)
      .def_prop_ro("accepts", [](const Param& self) { return self.accepts.text(); })
      .def_prop_ro("enum", [](const Param& self) { return self.enum_type != nullptr ? self.enum_type->name : ""; })
      .def_prop_ro("role",
                   [](const Param& self) {
                     return std::array{"", "read", "written", "updated", "scratch"}.at(static_cast<int>(self.role));
                   })
      .def_prop_ro("spaces", [](const Param& self) { return self.spaces == SpaceSet::all() ? "" : self.spaces.text(); })
      .def_prop_ro("dtypes",
                   [](const Param& self) { return self.dtypes == DTypeSet::all() ? "" : self.dtypes.text(); });
  nb::class_<OpDef>(module, "Record")
      .def_ro("parameters", &OpDef::params)
      .def_prop_ro("cores", [](const OpDef& self) { return self.cores.text(); })
      .def_ro("name", &OpDef::name)
      .def_ro("doc", &OpDef::doc)
      .def_ro("is_property", &OpDef::is_property)
      .def_prop_ro("signature", signature_text);
  module.def("records", [] {
    nb::list records;
    for (const auto& entry : Registry::global().ops())
      records.append(nb::cast(&entry.second, nb::rv_policy::reference));
    return records;
  });
  module.def("enums", [] {
    nb::dict enums;
    for (const auto& [name, def] : Registry::global().enums()) enums[nb::cast(name)] = def->members;
    return enums;
  });
  module.def("dtype_bits", [](int dtype) { return bits_of(static_cast<DType>(dtype)); });
  module.def("float_bits", [](double value, int dtype) { return from_double(value, static_cast<DType>(dtype)); });

  nb::class_<Chip>(module, "Chip")
      .def_ro("device_name", &Chip::device_name)
      .def_ro("cube_cores", &Chip::cube_cores)
      .def_ro("vector_cores", &Chip::vector_cores);
  module.def("find_chip", find_chip, nb::rv_policy::reference);
  module.def("simd_target", [] { return simd::name_of(simd::active_target()); });
}

}  // namespace tilepipe::bindings
