#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings/arguments.h"
#include "launch/replay.h"
#include "numerics/convert.h"

namespace tilepipe::bindings {
namespace {

using namespace inspect;

template <class Item>
nb::object to_numpy(std::vector<Item> items) {
  auto* kept = new std::vector<Item>(std::move(items));
  const nb::capsule owner(kept, [](void* pointer) noexcept { delete static_cast<std::vector<Item>*>(pointer); });
  return nb::cast(nb::ndarray<nb::numpy, Item>(kept->data(), {kept->size()}, owner));
}

// The bytes of an argument, which `owner` keeps alive.
nb::object bytes_of(const Argument& argument, nb::handle owner) {
  if (argument.bytes == 0) return to_numpy(std::vector<uint8_t>());
  return nb::cast(nb::ndarray<nb::numpy, const uint8_t>(argument.data, {static_cast<size_t>(argument.bytes)}, owner));
}

nb::object number_to_python(const Number& number) {
  const Slot bits = extend(number.bits, number.dtype);
  if (number.dtype == DType::Bool) return nb::bool_(bits != 0);
  if (is_float(number.dtype) && number.dtype != DType::HF4) return nb::float_(to_double(bits, number.dtype));
  return is_signed(number.dtype) ? nb::int_(static_cast<int64_t>(bits)) : nb::int_(bits);
}

std::string core_name(int core, const Site& site) {
  if (site.is_on_ai_cpu) return "AI CPU";
  return core == kCubeCore ? "cube core" : cat("vector core ", core - vector_core(0));
}

nb::list remarks_to_python(const std::vector<Explanation::Remark>& remarks) {
  nb::list list;
  for (const auto& [location, text] : remarks) list.append(nb::make_tuple(to_python(location), text));
  return list;
}

nb::list inputs_to_python(std::vector<Explanation::Input> inputs) {
  nb::list list;
  for (Explanation::Input& input : inputs)
    list.append(nb::make_tuple(input.argument, to_numpy(std::move(input.elements)), input.text));
  return list;
}

nb::tuple explain(const Replay& replay, int argument, const std::vector<int64_t>& index) {
  Explanation explanation;
  {
    const WithoutGil release;
    explanation = replay.explain(argument, index);
  }
  nb::list steps;
  for (const Explanation::Step& step : explanation.steps) {
    steps.append(nb::make_tuple(step.operation, to_python(step.event.location()), number_to_python(step.value),
                                step.target, step.position, step.event.block,
                                core_name(step.event.core, *step.event.site), step.thread, step.loops, step.repeats,
                                step.operands, step.notes, step.value.text(), step.extent, step.only_moves));
  }
  nb::list bystanders;
  for (const LocationRef& location : explanation.bystanders) bystanders.append(to_python(location));
  return nb::make_tuple(steps, remarks_to_python(explanation.remarks), remarks_to_python(explanation.steering),
                        bystanders, inputs_to_python(std::move(explanation.inputs)));
}

nb::list find_sources(const Replay& replay, int argument, const std::vector<int64_t>& index) {
  std::vector<Explanation::Input> inputs;
  {
    const WithoutGil release;
    inputs = replay.find_sources(argument, index);
  }
  return inputs_to_python(std::move(inputs));
}

// The sites as (operation, location, loop variables), and for each writer its site, block, core and loop values.
nb::tuple list_writers(const Replay& replay) {
  std::map<const Site*, int32_t> numbers;
  nb::list sites;
  std::vector<int32_t> table;
  for (const Event& writer : replay.log.writers) {
    const Site& site = *writer.site;
    const auto [entry, is_new] = numbers.try_emplace(&site, numbers.size());
    if (is_new) {
      // The threads of a SIMT function tell of all their iterations at once.
      std::vector<std::string> loops;
      for (Value loop : site.loops) {
        if (site.op->def->run != nullptr) loops.push_back(loop->name);
      }
      sites.append(nb::make_tuple(name_in_source(*site.op), to_python(site.op->location), loops));
    }
    table.insert(table.end(),
                 {entry->second, writer.block, writer.core == kCubeCore ? -1 : writer.core - vector_core(0)});
    table.insert(table.end(), writer.loops.begin(), writer.loops.end());
  }
  return nb::make_tuple(sites, to_numpy(std::move(table)));
}

// Each array is (shape, strides, bytes of an element, start, strip).
void keep(KeptLaunch* self, std::shared_ptr<const Program> program, const nb::list& objects, const nb::tuple& shape,
          std::string_view chip, const nb::list& layouts) {
  std::vector<HostArray> arrays;
  for (const nb::handle each : layouts) {
    arrays.push_back({nb::cast<std::vector<int64_t>>(each[0]), nb::cast<std::vector<int64_t>>(each[1]),
                      nb::cast<int64_t>(each[2]), nb::cast<int64_t>(each[3]), nb::cast<int64_t>(each[4])});
  }
  new (self) KeptLaunch(std::move(program), to_arguments(objects), to_options(shape, 1, chip), std::move(arrays));
}

nb::list non_finite(const KeptLaunch& kept) {
  std::vector<Finding> findings;
  {
    const WithoutGil release;
    findings = find_non_finite(kept, answer_signals);
  }
  return to_python(findings);
}

// Python may keep it after the callback has returned.
struct SightHandle {
  const Sight& get() const {
    if (sight == nullptr) throw std::logic_error("the kernel has moved on");
    return *sight;
  }

  const Sight* sight;
  nb::object copies;
};

nb::tuple array_to_python(const Sight::Array& array) {
  return nb::make_tuple(name_of(array.dtype), array.shape, nb::bytes(array.bytes.data(), array.bytes.size()));
}

// None; (dtype, shape, bytes); a list of those; or for a tensor (dtype, shape, bytes, offset, strides).
nb::object look_at(const SightHandle& handle, int value) {
  const Sight::Seen seen = handle.get().look_at(value);
  if (const auto* array = std::get_if<Sight::Array>(&seen)) return array_to_python(*array);
  if (const auto* view = std::get_if<Sight::View>(&seen)) {
    const Argument& argument = nb::cast<const ArgumentCopies&>(handle.copies).arguments[view->start.argument];
    return nb::make_tuple(name_of(view->dtype), view->shape, bytes_of(argument, handle.copies), view->start.offset,
                          view->strides);
  }
  const auto* group = std::get_if<std::vector<Sight::Array>>(&seen);
  if (group == nullptr) return nb::none();
  nb::list tiles;
  for (const Sight::Array& each : *group) tiles.append(array_to_python(each));
  return tiles;
}

// `callback` gets a probe's number, the block, the core, the thread and a Sight. `is_over` says whether to stop.
void watch(const Program& program, const nb::list& objects, const nb::tuple& shape, std::string_view chip,
           nb::handle callback, nb::handle is_over) {
  const LongCall call;
  // All are copied, as the callback may keep a view of any.
  const nb::object copies = nb::cast(new ArgumentCopies(to_arguments(objects), std::vector(objects.size(), true)),
                                     nb::rv_policy::take_ownership);
  LaunchOptions options = to_options(shape, 1, chip);
  options.watch = until(is_over);
  const auto& arguments = nb::cast<const ArgumentCopies&>(copies);
  const nb::gil_scoped_release release;
  run_watched(program, arguments, std::move(options), [&](const Sight& sight) {
    const nb::gil_scoped_acquire acquire;
    const nb::object handle = nb::cast(SightHandle{&sight, copies});
    const std::shared_ptr<void> expiry(nullptr, [&](void*) { nb::cast<SightHandle&>(handle).sight = nullptr; });
    callback(sight.number(), sight.core.block_index, core_name(sight.core.index, sight.probe), sight.thread, handle);
  });
}

}  // namespace

void bind_inspection(nb::module_& module) {
  // NOLINTNEXTLINE(bugprone-unused-raii, bugprone-throw-keyword-missing): the call registers the class
  nb::exception<TooLarge>(module, "TooLarge");
  module.attr("JOURNAL_BYTES") = kJournalBytes;
  module.def("kept_bytes", [](const nb::list& objects) {
    return ArgumentCopies::bytes_for(to_arguments(objects), std::vector(objects.size(), true));
  });
  nb::class_<KeptLaunch>(module, "KeptLaunch").def("__init__", keep).def("find_non_finite", non_finite);
  nb::class_<Replay>(module, "Replay")
      .def(
          "__init__",
          [](Replay* self, const KeptLaunch& kept) {
            const WithoutGil release;
            new (self) Replay(kept, answer_signals);
          },
          nb::keep_alive<1, 2>())
      .def("explain", explain)
      .def_prop_ro("has_decisions", &Replay::has_decisions)
      .def("find_sources", find_sources)
      .def("bytes_of",
           [](const Replay& self, int argument) { return bytes_of(self.after.arguments.at(argument), nb::find(self)); })
      .def("writers", list_writers)
      .def("last_writers", [](const Replay& self, int argument) {
        return to_numpy(
            self.log.last_writers(self.after.arguments, argument, self.kept.arrays.at(argument).element_bytes));
      });
  nb::class_<ArgumentCopies>(module, "ArgumentCopies");  // NOLINT(bugprone-unused-raii): the call registers the class
  nb::class_<SightHandle>(module, "Sight").def("look_at", look_at);
  module.def("watch", watch);
}

}  // namespace tilepipe::bindings
