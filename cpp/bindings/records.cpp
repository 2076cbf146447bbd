// What the core knows about the language and the chip, for Python to make its names from.
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings/bindings.h"
#include "ir/portability.h"
#include "ir/signature.h"
#include "numerics/convert.h"
#include "simd/dispatch.h"
#include "support/float_mode.h"

namespace tilepipe::bindings {
namespace {

std::vector<std::string_view> names_of(DialectSet dialects) {
  std::vector<std::string_view> names;
  for (const Dialect dialect : {Dialect::August2026, Dialect::Latest}) {
    if (dialects.has(dialect)) names.push_back(name_of(dialect));
  }
  return names;
}

// Those of `allowed` that the parameter takes at all. Empty if that is all of them.
std::string narrowing_text(const Param& param, DTypeSet allowed) {
  return (param.dtypes - allowed).empty() ? "" : (allowed - (DTypeSet::all() - param.dtypes)).text();
}

nb::list list_of(std::span<const Rule* const> rules) {
  nb::list list;
  for (const Rule* rule : rules) list.append(nb::cast(rule, nb::rv_policy::reference));
  return list;
}

void bind_rules(nb::module_& module) {
  nb::class_<Rule>(module, "Rule")
      .def_ro("name", &Rule::name)
      .def_prop_ro("enforcer", [](const Rule& self) { return name_of(self.enforcer); })
      .def_prop_ro("dialects", [](const Rule& self) { return names_of(self.dialects); })
      .def_ro("evidence", &Rule::evidence)
      .def_ro("statement", &Rule::statement)
      .def_ro("help", &Rule::help)
      .def_ro("example", &Rule::example);
  module.def("parameter_rules", [] { return list_of(parameter_rules()); });
}

}  // namespace

void bind_records(nb::module_& module) {
  bind_rules(module);
  nb::class_<Param>(module, "Parameter")
      .def_ro("name", &Param::name)
      .def_ro("is_optional", &Param::is_optional)
      .def_ro("is_keyword_only", &Param::is_keyword_only)
      .def_ro("is_variadic", &Param::is_variadic)
      .def_prop_ro("exists_in", [](const Param& self) { return names_of(self.exists_in); })
      .def_prop_ro("required_in", [](const Param& self) { return names_of(self.required_in); })
      .def_prop_ro("august_dtypes", [](const Param& self) { return narrowing_text(self, self.august_dtypes); })
      .def_prop_ro("device_dtypes", [](const Param& self) { return narrowing_text(self, self.device_dtypes); })
      .def_prop_ro("accepts", [](const Param& self) { return self.accepts.text(noun_of); })
      .def_prop_ro("enum", [](const Param& self) { return self.enum_type != nullptr ? self.enum_type->name : ""; })
      .def_prop_ro("role",
                   [](const Param& self) {
                     return std::array{"", "read", "written", "updated", "scratch"}.at(static_cast<int>(self.role));
                   })
      .def_prop_ro("implicit",
                   [](const Param& self) {
                     return std::array{"", "target", "target if merging", "target is register", "loop counters"}.at(
                         static_cast<int>(self.implicit));
                   })
      .def_prop_ro("spaces", [](const Param& self) { return self.spaces == SpaceSet::all() ? "" : self.spaces.text(); })
      .def_prop_ro("dtypes",
                   [](const Param& self) { return self.dtypes == DTypeSet::all() ? "" : self.dtypes.text(); });
  nb::class_<OpDef>(module, "Record")
      .def_ro("parameters", &OpDef::params)
      .def_prop_ro("cores", [](const OpDef& self) { return self.cores.text(); })
      .def_ro("name", &OpDef::name)
      .def_ro("doc", &OpDef::doc)
      .def_prop_ro("short_name", &OpDef::short_name)
      .def_prop_ro("in_kernels", [](const OpDef& self) { return self.scopes.has(Scope::Kernel); })
      .def_prop_ro("in_vector_functions", [](const OpDef& self) { return self.scopes.has(Scope::VectorFunction); })
      .def_prop_ro("in_simt_functions", [](const OpDef& self) { return self.scopes.has(Scope::SimtFunction); })
      .def_prop_ro("is_internal", &OpDef::is_internal)
      .def_ro("is_property", &OpDef::is_property)
      .def_prop_ro("rules", [](const OpDef& self) { return list_of(self.rules); })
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
  module.def("memory_bytes", [](int space) { return info_of(static_cast<Space>(space)).usable; });
  module.def("float_bits", [](double value, int dtype) {
    const DefaultFloatMode mode;
    return from_double(value, static_cast<DType>(dtype));
  });
  module.def("set_fresh_byte", [](uint8_t byte) { fresh_byte = std::byte{byte}; });

  nb::class_<Chip>(module, "Chip")
      .def_ro("device_name", &Chip::device_name)
      .def_ro("cube_cores", &Chip::cube_cores)
      .def_ro("vector_cores", &Chip::vector_cores);
  module.def("find_chip", find_chip, nb::rv_policy::reference);
  module.def("simd_target", [] { return simd::name_of(simd::active_target()); });
}

}  // namespace tilepipe::bindings
