#include "machine/launch.h"

#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings/bindings.h"
#include "passes/passes.h"

namespace tilepipe::bindings {
namespace {

// A scalar's bits, or (address, bytes, shape, counts_pairs). The caller keeps the arrays alive.
Argument to_argument(nb::handle object) {
  if (!nb::isinstance<nb::tuple>(object)) return {.bits = nb::cast<Slot>(object)};
  return {reinterpret_cast<std::byte*>(nb::cast<uintptr_t>(object[0])), nb::cast<int64_t>(object[1]),
          nb::cast<std::vector<int64_t>>(object[2]), nb::cast<bool>(object[3])};
}

nb::tuple run(const Program& program, const nb::list& objects, int block_dim, int threads, bool check,
              std::string_view chip) {
  std::vector<Argument> arguments;
  for (const nb::handle object : objects) arguments.push_back(to_argument(object));
  auto interrupted = [] {
    const nb::gil_scoped_acquire acquire;
    return PyErr_CheckSignals() != 0;
  };
  const LaunchOptions options{block_dim, threads, check, &find_chip(chip), interrupted};
  LaunchResult result;
  {
    const nb::gil_scoped_release release;
    result = launch(program, arguments, options);
  }
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  return nb::make_tuple(to_python(result.findings), result.halted);
}

}  // namespace

void bind_launch(nb::module_& module) {
  module.attr("MAX_BLOCKS") = kMaxBlocks;
  nb::class_<Program>(module, "Program").def_ro("may_write", &Program::may_write).def("launch", run);
  module.def("compile", compile);
}

}  // namespace tilepipe::bindings
