#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings/bindings.h"
#include "check/journal.h"
#include "check/silence.h"

namespace tilepipe::bindings {
namespace {

// `launches` must run its kernels on one thread.
nb::list journal_of(const nb::callable& launches) {
  std::vector<JournalEntry> entries;
  const std::unique_ptr<void, void (*)(void*)> scope(journal = &entries, [](void* /*entries*/) { journal = nullptr; });
  launches();
  nb::list rows;
  for (const auto& [kind, event, line, id, detail, span, in_order] : entries) {
    rows.append(nb::make_tuple(event.block, event.core, event.order, kind, name_of(event.pipe), line, id, detail,
                               nb::make_tuple(span.offset, span.length, span.stride, span.count), in_order));
  }
  return rows;
}

}  // namespace

void bind_checker(nb::module_& module) {
  module.def("journal_of", journal_of);
  module.def("source_files", source_files);
  module.def("silence", [](Program& program, std::string file, int line, std::string code) {
    program.silences.push_back({std::move(file), line, std::move(code)});
  });
}

}  // namespace tilepipe::bindings
