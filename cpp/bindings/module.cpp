#include "bindings/bindings.h"

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param): the macro declares the parameter
  // Enums and compiled kernels live until the interpreter ends.
  nanobind::set_leak_warnings(false);
  tilepipe::bindings::end_long_calls_at_exit();
  tilepipe::bindings::bind_findings(module);
  tilepipe::bindings::bind_records(module);
  tilepipe::bindings::bind_builder(module);
  tilepipe::bindings::bind_launch(module);
  tilepipe::bindings::bind_timeline(module);
  tilepipe::bindings::bind_inspection(module);
  tilepipe::bindings::bind_repair(module);
  tilepipe::bindings::bind_dlpack(module);
}
