#include "ir/builder.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings/bindings.h"
#include "ir/portability.h"
#include "numerics/convert.h"

namespace tilepipe::bindings {
namespace {

// Only the walk that made a value uses it, and its builder keeps the function alive that long.
struct ValueHandle {
  Value value;
};

// A builder that takes and returns Python objects.
class PythonBuilder : public Builder {
 public:
  // `enums` maps an enum's name to its members.
  PythonBuilder(std::shared_ptr<Module> module, bool cube, nb::dict enums)
      : Builder(std::move(module), cube ? CoreKind::Cube : CoreKind::Vector), enums_(std::move(enums)) {}

  // An object with an `_as_operand(builder)` method stands for what that returns.
  Operand operand(nb::handle object) {
    PyObject* raw = object.ptr();
    if (nb::isinstance<ValueHandle>(object)) return nb::cast<ValueHandle&>(object).value;
    if (object.is_none()) return {};
    if (PyBool_Check(raw)) return Operand::of_bool(raw == Py_True);
    if (PyLong_Check(raw)) return integer(object);
    if (PyFloat_Check(raw)) return Operand::of_float(nb::cast<double>(object));
    if (PyUnicode_Check(raw)) return string(object);
    if (PyList_Check(raw) || PyTuple_Check(raw)) return operands(object);
    if (PySlice_Check(raw))
      return Operand::of_slice(operand(object.attr("start")), operand(object.attr("stop")),
                               operand(object.attr("step")));
    if (nb::isinstance<TileType>(object)) return Operand::of_tile_type(nb::cast<TileType&>(object));
    if (const nb::object lower = nb::getattr(object, "_as_operand", nb::none()); !lower.is_none())
      return operand(lower(nb::find(this)));
    if (const nb::object name = nb::getattr(object.type(), "_enum_name", nb::none()); !name.is_none()) {
      return Operand::of_enum(*Registry::global().enums().at(nb::cast<std::string_view>(name)),
                              nb::cast<int>(object.attr("_value_")));
    }
    fail(Code::TypeMismatch, cat("a ", nb::cast<std::string>(object.type().attr("__name__")), " cannot be used here"));
  }

  std::vector<Operand> operands(nb::handle sequence) {
    std::vector<Operand> items;
    for (const nb::handle item : sequence) items.push_back(operand(item));
    return items;
  }

  nb::object object(const Operand& operand) const {
    switch (operand.tag()) {
      case Operand::Tag::Bool: return nb::bool_(operand.integer() != 0);
      case Operand::Tag::Int: return nb::int_(operand.integer());
      case Operand::Tag::Float: return nb::float_(operand.real());
      case Operand::Tag::String: return nb::cast(operand.string());
      case Operand::Tag::Enum: return enums_[nb::cast(operand.enum_type()->name)][nb::int_(operand.integer())];
      case Operand::Tag::TileType: return nb::cast(operand.tile(), nb::rv_policy::copy);
      case Operand::Tag::Value: return nb::cast(ValueHandle{operand.value()});
      case Operand::Tag::List: {
        nb::list items;
        for (const Operand& item : operand.items()) items.append(object(item));
        return nb::tuple(items);
      }
      default: return nb::none();
    }
  }

 private:
  Operand string(nb::handle object) const {
    if (std::string text; nb::try_cast(object, text)) return Operand::of_string(std::move(text));
    fail(Code::InvalidArgument, "this string is not valid Unicode");
  }

  Operand integer(nb::handle object) {
    if (int64_t number = 0; nb::try_cast(object, number)) return number;
    if (uint64_t bits = 0; nb::try_cast(object, bits)) return constant(DType::UInt64, bits);
    fail(Code::OutOfBounds, "this integer does not fit in 64 bits");
  }

  nb::dict enums_;
};

nb::object constant_of(const ValueHandle& handle) {
  const ValueInfo& value = *handle.value;
  const DType dtype = value.type.dtype;
  if (!value.constant) return nb::none();
  if (dtype == DType::Bool) return nb::bool_(*value.constant != 0);
  if (is_float(dtype)) return nb::float_(to_double(*value.constant, dtype));
  return is_signed(dtype) ? nb::int_(static_cast<int64_t>(*value.constant)) : nb::int_(*value.constant);
}

// Of a tile or a tensor, where -1 is an extent that is known only while running.
std::vector<int64_t> shape_of(const ValueHandle& handle) {
  const Type& type = handle.value->type;
  return type.kind == Kind::Tensor ? type.shape : std::vector{type.tile.shape.rows, type.tile.shape.cols};
}

std::string_view layout_of(const ValueHandle& handle) {
  const Type& type = handle.value->type;
  return name_of(type.kind == Kind::Tensor ? type.layout : type.tile.layout);
}

void add_parameter(Module& module, std::string name, const LocationHandle& where, std::string_view kind, int dtype,
                   std::vector<int64_t> shape, int layout, int listed_in) {
  if (shape.size() > kMaxRank)
    refuse(where.location, Code::Limit,
           cat("`", name, "` has ", shape.size(), " dimensions, and a tensor can have ", kMaxRank));
  Type type = Type::tensor(static_cast<DType>(dtype), std::move(shape), static_cast<Layout>(layout));
  type.holds_images = type.layout == Layout::NCHW || type.layout == Layout::NCDHW;
  if (type.holds_images) type.layout = Layout::ND;
  if (kind != name_of(Kind::Tensor)) type.kind = kind == name_of(Kind::Pointer) ? Kind::Pointer : Kind::Scalar;
  module.declarations.push_back(
      {.name = std::move(name), .location = where.location, .type = std::move(type), .listed_in = listed_in});
  ++module.parameter_count;
}

nb::object call(PythonBuilder& self, const OpDef& record, nb::handle args, const nb::dict& kwargs,
                std::vector<RegionRef> regions) {
  Keywords keywords;
  for (const auto [name, value] : kwargs) keywords.emplace_back(nb::cast<std::string>(name), self.operand(value));
  return self.object(self.call(record, self.operands(args), std::move(keywords), std::move(regions)));
}

}  // namespace

void bind_builder(nb::module_& module) {
  nb::class_<TileType>(module, "TileType");  // NOLINT(bugprone-unused-raii): the call registers the class
  nb::class_<Region>(module, "Region").def(nb::new_([] { return std::make_shared<Region>(); }));
  nb::class_<ValueHandle>(module, "Value")
      .def_prop_ro("kind", [](const ValueHandle& self) { return name_of(self.value->type.kind); })
      .def_prop_ro("dtype", [](const ValueHandle& self) { return static_cast<int>(self.value->type.dtype); })
      .def_prop_ro("type", [](const ValueHandle& self) { return self.value->type.text(); })
      .def_prop_ro("shape", shape_of)
      .def_prop_ro("layout", layout_of)
      .def_prop_ro("space", [](const ValueHandle& self) { return name_of(self.value->type.tile.space); })
      .def_prop_ro("constant", constant_of)
      .def("__repr__", [](const ValueHandle& self) { return Operand(self.value).describe(); });

  module.attr("OLDER_DIALECT") = kOlderDialect;
  nb::enum_<KernelKind>(module, "KernelKind")
      .value("TILES", KernelKind::Tiles)
      .value("SIMT", KernelKind::Simt)
      .value("AI_CPU", KernelKind::AiCpu);
  nb::enum_<Scope>(module, "Scope")
      .value("KERNEL", Scope::Kernel)
      .value("VECTOR_FUNCTION", Scope::VectorFunction)
      .value("SIMT_FUNCTION", Scope::SimtFunction)
      .value("TILE_FUNCTION", Scope::TileFunction);
  nb::class_<Module>(module, "Module")
      .def(nb::new_([](std::string name, bool latest, bool auto_mutex, KernelKind kind) {
        return std::make_shared<Module>(
            Module{std::move(name), latest ? Dialect::Latest : Dialect::August2026, auto_mutex, kind});
      }))
      .def("add_parameter", add_parameter)
      .def("add_portability_finding",
           [](Module& self, const LocationHandle& where, std::string message, std::string help, std::string note) {
             add_portability_finding(self, {Code::NotPortable,
                                            Severity::Warning,
                                            std::move(message),
                                            std::move(help),
                                            {{where.location}},
                                            {std::move(note)}});
           })
      .def("__str__", print);

  nb::class_<PythonBuilder>(module, "Builder")
      .def(nb::init<std::shared_ptr<Module>, bool, nb::dict>())
      .def_prop_rw(
          "region", [](const PythonBuilder& self) { return self.region; },
          [](PythonBuilder& self, RegionRef region) { self.region = std::move(region); })
      .def_prop_rw(
          "location", [](const PythonBuilder& self) { return LocationHandle{self.location}; },
          [](PythonBuilder& self, const LocationHandle& where) { self.location = where.location; })
      .def_prop_rw(
          "scope", [](const PythonBuilder& self) { return self.scope; },
          [](PythonBuilder& self, Scope scope) { self.scope = scope; })
      .def_prop_ro("kernel_kind", [](const PythonBuilder& self) { return self.module().kind; })
      .def_prop_ro("parameters",
                   [](const PythonBuilder& self) {
                     return self.object(
                         std::vector<Operand>(self.function().parameters.begin(), self.function().parameters.end()));
                   })
      .def("call", call)
      .def("variable_for",
           [](PythonBuilder& self, nb::handle values, const std::string& name) {
             return ValueHandle{self.variable_for(self.operands(values), name)};
           })
      .def("assign", [](PythonBuilder& self, ValueHandle variable,
                        nb::handle value) { self.assign(variable.value, self.operand(value)); })
      .def(
          "name",
          [](PythonBuilder& self, ValueHandle value, const std::string& name, int call_depth) {
            self.name(value.value, name, call_depth);
          },
          nb::arg("value"), nb::arg("name"), nb::arg("call_depth") = 0)
      .def("new_label", [](PythonBuilder& self) { return self.new_label(); })
      .def("fail", [](const PythonBuilder& self, std::string_view code, std::string message, std::string help) {
        self.fail(code_named(code), std::move(message), std::move(help));
      });
}

}  // namespace tilepipe::bindings
