// NumPy reads DLPack too, but has no BF16 or FP8, and before version 2.2 makes every such array read-only.
#include <nanobind/ndarray.h>
#include <nanobind/stl/vector.h>

#include <memory>

#include "bindings/bindings.h"

namespace tilepipe::bindings {
namespace {

using Exported = nb::ndarray<nb::ro>;

// What keeps the memory alive, its address, the shape, the strides in elements, DLPack's (code, bits, lanes), and
// whether it may be written. None if the object does not export itself.
nb::object read_dlpack(nb::handle object) {
  nb::ndarray<> writable;
  auto array = std::make_unique<Exported>();
  if (nb::try_cast(object, writable, false)) {
    *array = Exported(writable);
  } else if (!nb::try_cast(object, *array, false)) {
    return nb::none();
  }
  const Exported& held = *array;
  const nb::capsule keeper(array.release(), [](void* each) noexcept { delete static_cast<Exported*>(each); });
  std::vector<int64_t> shape, strides;
  for (size_t axis = 0; axis < held.ndim(); ++axis) {
    shape.push_back(static_cast<int64_t>(held.shape(axis)));
    strides.push_back(held.stride(axis));
  }
  const nb::dlpack::dtype dtype = held.dtype();
  return nb::make_tuple(keeper, reinterpret_cast<uintptr_t>(held.data()), shape, strides,
                        nb::make_tuple(dtype.code, dtype.bits, dtype.lanes), writable.is_valid());
}

}  // namespace

void bind_dlpack(nb::module_& module) { module.def("read_dlpack", read_dlpack); }

}  // namespace tilepipe::bindings
