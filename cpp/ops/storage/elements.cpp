// Scalar reads and writes of tiles and tensors, and the subscripts that stand for them.
#include "ops/storage/elements.h"

#include <algorithm>

#include "ops/storage/tensor_views.h"
#include "support/integers.h"

namespace tilepipe {
namespace {

using namespace param;

enum : uint8_t { kContainer, kIndex, kValue };

// The scalar unit numbers elements row by row in `shape`, whatever the layout and the strides are. An index past its
// dimension's `room` is reported but kept, as the device then reaches a neighbour.
int64_t flat_index(Exec& exec, int container, int index, const int64_t* shape, const int64_t* room, int rank,
                   int64_t count) {
  const bool is_flat = !exec[index].is_list();
  int64_t flat = is_flat ? exec.integer(index) : 0;
  int stray_axis = -1;
  for (int axis = 0; axis < rank && !is_flat; ++axis) {
    const int64_t position = exec.integer(index, axis);
    flat = saturating_add(saturating_mul(flat, shape[axis]), position);
    if (position < 0 || position >= room[axis]) stray_axis = axis;
  }
  const bool is_inside = flat >= 0 && flat < count;
  if (is_inside && stray_axis < 0) return flat;
  const std::string message = stray_axis < 0
                                  ? cat("element ", flat, " is outside ", exec.name(container), ", which has ", count)
                                  : cat("index ", exec.integer(index, stray_axis), " is outside dimension ", stray_axis,
                                        " of ", exec.name(container), ", which has ", room[stray_axis]);
  if (!is_inside) exec.fault(Code::OutOfBounds, message);
  exec.report(Severity::Error, Code::OutOfBounds, message);
  return flat;
}

Matrix tile_element(Exec& exec, int container, int index) {
  const TileType& type = exec[container].tile();
  const TileValue& tile = exec.tile(container);
  const Matrix whole = exec.matrix(type, tile);
  const int64_t corner = whole.index(0, 0);
  const std::array<int64_t, 2> shape{type.shape.rows, type.shape.cols};
  const std::array<int64_t, 2> room{shape[0] - tile.first_row, shape[1] - tile.first_col};
  const int64_t flat = flat_index(exec, container, index, shape.data(), room.data(), 2, shape[0] * shape[1] - corner);
  return {.address = whole.address,
          .origin = corner + flat,
          .rows = 1,
          .cols = 1,
          .dtype = type.dtype,
          .memory = whole.memory,
          .declaration = whole.declaration};
}

void warn_of_ignored_strides(Exec& exec, const TensorValue& tensor, int container, int index, int64_t flat) {
  int64_t strided = 0;
  for (int axis = 0; axis < tensor.rank; ++axis)
    strided = saturating_add(strided, saturating_mul(exec.integer(index, axis), tensor.stride[axis]));
  if (strided == flat) return;
  exec.report(Severity::Warning, Code::LayoutMismatch,
              cat("scalar access ignores the strides of ", exec.name(container), ": this is element ", flat,
                  " from its start, not ", strided),
              "compute the offset from the strides, and use pl.getval or pl.setval");
}

Matrix tensor_element(Exec& exec, int container, int index) {
  const Type& type = exec[container].type();
  const TensorValue& tensor = exec.tensor(container);
  const int64_t* shape = tensor.shape.data();
  const int64_t flat = flat_index(exec, container, index, shape, shape, tensor.rank, reach_of(tensor, type));
  if (type.layout == Layout::ND && exec[index].is_list()) warn_of_ignored_strides(exec, tensor, container, index, flat);
  if ((tensor.start.offset & (bytes_of(type.dtype) - 1)) != 0) {
    exec.report(Severity::Error, Code::Misaligned,
                cat(exec.name(container), " starts at byte ", tensor.start.offset, ", but scalar access to ",
                    type.dtype, " needs a multiple of ", bytes_of(type.dtype)));
  }
  return exec.in_global_memory({.origin = flat, .rows = 1, .cols = 1, .dtype = type.dtype}, tensor.start);
}

void verify_get(Call& call) {
  verify_element_index(call, kContainer, kIndex);
  const DType dtype = call[kContainer].dtype();
  const bool widens = call.builder.scope != Scope::SimtFunction && is_integer(dtype) && bits_of(dtype) < 64 &&
                      call.has_todays_meaning("integer elements, which were not read as INT64");
  call.returns(Type::scalar(widens ? DType::Int64 : dtype));
}

void run_get(Exec& exec) {
  exec.set_result(0);
  const Slot bits = exec.read(element_at(exec, kContainer, kIndex)).get(0, 0);
  exec.set_result(exec[kContainer].dtype() == DType::Bool ? static_cast<Slot>(bits != 0) : bits);
}

void verify_set(Call& call) {
  verify_element_index(call, kContainer, kIndex);
  call.cast(kValue, call[kContainer].dtype());
}

void run_set(Exec& exec) { exec.write(element_at(exec, kContainer, kIndex)).set(0, 0, exec.bits(kValue)); }

Operand expand_subscript(Call& call) {
  const bool assigns = call.op.args.size() > kValue;
  std::vector<Operand> args = call.op.args;
  if (!args[kIndex].is_list()) args[kIndex] = std::vector{call[kIndex]};
  auto is_slice = [](const Operand& item) { return item.tag() == Operand::Tag::Slice; };
  if (std::ranges::none_of(args[kIndex].items(), is_slice))
    return call.builder.call(assigns ? "ir.setval" : "ir.getval", args);
  if (call[kContainer].is(Kind::Tensor))
    call.builder.fail(Code::Unsupported, "a tensor cannot be sliced",
                      "give offsets to pl.load or pl.store, or use pl.tensor_view");
  if (assigns) call.builder.fail(Code::Unsupported, "a slice of a tile cannot be assigned", "use pl.move");
  return call.builder.call("ir.slice", args);
}

const Family family([](Registry& registry) {
  const Param container = tile("container").or_else(Kind::Tensor).in(Space::Vec).of(kScalarTypes);
  OpDef get{.name = "getval",
            .doc = "Reads the element at an offset from the start of a tile or a tensor.",
            .params = {container.reads(), integer("offset")},
            .traits = Trait::Quiet,
            .in_threads = "ir.simt_load",
            .verify = verify_get,
            .run = run_get};
  OpDef set{.name = "setval",
            .doc = "Writes the element at an offset from the start of a tile or a tensor.",
            .params = {container.writes(), integer("offset"), scalar("value")},
            .in_threads = "ir.simt_store",
            .verify = verify_set,
            .run = run_set};
  registry.add(get);
  registry.add(set);
  get.name = "ir.getval";
  set.name = "ir.setval";
  get.params[kIndex] = set.params[kIndex] = integers("index");
  registry.add(get);
  registry.add(set);

  registry.add({.name = "tile.getitem",
                .doc = "`tile[i, j]` reads an element, and `tile[r0:r1, c0:c1]` is a view of a part.",
                .params = {tile("tile"), anything("index")},
                .expand = expand_subscript});
  registry.add({.name = "tile.setitem",
                .doc = "`tile[i, j] = value` writes an element.",
                .params = {tile("tile"), anything("index"), scalar("value")},
                .expand = expand_subscript});
  registry.add({.name = "tensor.getitem",
                .doc = "`tensor[i, j]` reads an element.",
                .params = {tensor("tensor"), anything("index")},
                .expand = expand_subscript});
  registry.add({.name = "tensor.setitem",
                .doc = "`tensor[i, j] = value` writes an element.",
                .params = {tensor("tensor"), anything("index"), scalar("value")},
                .expand = expand_subscript});
});

}  // namespace

void verify_element_index(const Call& call, int container, int index) {
  const bool is_tile = call[container].is(Kind::Tile);
  if (is_tile) call.require_core(CoreKind::Vector, "reaches a tile only");
  const size_t rank = is_tile ? 2 : call[container].type().shape.size();
  if (call[index].is_list() && call[index].items().size() != rank) {
    call.builder.fail(Code::ShapeMismatch,
                      cat(call.name(container), " needs ", rank, " indices, not ", call[index].items().size()),
                      "pl.getval and pl.setval take one offset from the start");
  }
}

Matrix element_at(Exec& exec, int container, int index) {
  return exec[container].is(Kind::Tile) ? tile_element(exec, container, index) : tensor_element(exec, container, index);
}

}  // namespace tilepipe
