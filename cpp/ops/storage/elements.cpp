// Scalar reads and writes of tiles and tensors, and the subscripts that stand for them.
#include "ops/storage/elements.h"

#include <algorithm>
#include <cstring>

#include "ir/geometry.h"
#include "machine/handlers.h"
#include "machine/shortcuts.h"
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

// Returns false if an access to them may be a finding even within their extents.
bool describe_elements(const Frame& frame, const Op& op, Lease& lease, Leases::Elements& elements) {
  const Type& type = op.args[kContainer].type();
  if (type.kind == Kind::Tile) {
    const TileValue& tile = frame.tiles[static_cast<int32_t>(elements.handle)];
    const Shape2 shape = type.tile.shape;
    const int64_t corner = tile_geometry(type.tile, tile.packed).index(tile.first_row, tile.first_col);
    elements = {elements.handle,
                {shape.rows, shape.cols},
                {shape.rows - tile.first_row, shape.cols - tile.first_col},
                shape.rows * shape.cols - corner,
                tile.address + corner * lease.width,
                true};
    lease.memory = on_chip_memory(Space::Vec, frame.core->subblock());
    lease.declaration = tile.declaration;
    return tile.declaration >= 0;
  }
  const TensorValue& tensor = frame.tensors[elements.handle];
  if (tensor.start.argument < 0 || tensor.start.offset % lease.width != 0) return false;
  elements = {elements.handle, tensor.shape, tensor.shape, reach_of(tensor, type), tensor.start.offset, tensor.is_view};
  lease.memory = argument_memory(tensor.start.argument);
  lease.declaration = tensor.start.argument;
  TensorValue dense = tensor;
  dense.make_dense(type.layout, type.dtype);
  return !op.args[kIndex].is_list() || dense.stride == tensor.stride;
}

// A number that counts from the start, a list of one, or a longer list.
enum class IndexForm : uint8_t { Flat, Single, List };

// The element that the instruction names, or a number beyond all elements.
template <IndexForm form>
uint64_t element_number(const Frame& frame, const Instruction* instruction, int first_slot,
                        const Leases::Elements& elements) {
  if constexpr (form != IndexForm::List) {
    const Slot position = frame.slots[instruction->slot[first_slot + kIndex]];
    return form == IndexForm::Flat || position < static_cast<Slot>(elements.room[0]) ? position : INT64_MAX;
  }
  const Site& site = *instruction->site;
  uint64_t number = 0;
  for (int axis = 0, rank = site.first_leaf[kIndex + 1] - 1; axis < rank; ++axis) {
    const Slot position = frame.slots[site.slots[1 + axis]];
    if (position >= static_cast<Slot>(elements.room[axis])) return INT64_MAX;
    number = number * elements.shape[axis] + position;
  }
  return number;
}

[[gnu::noinline]] const Instruction* access_without_lease(Frame& frame, const Instruction* instruction, Mode mode) {
  Leases& leases = *frame.core->leases;
  const bool asks = leases.is_worth_asking(instruction);
  const Instruction* next = handlers::run_operation(frame, instruction);
  if (!asks || (next == nullptr && frame.resume != instruction + 1)) return next;
  const Op& op = *instruction->site->op;
  const int first_slot = mode == Mode::Read ? 1 : 0;
  Lease lease{.mode = mode, .width = static_cast<int32_t>(bytes_of(op.args[kContainer].dtype()))};
  Leases::Elements elements{.handle = frame.slots[instruction->slot[first_slot]]};
  if (!describe_elements(frame, op, lease, elements)) return next;
  const auto number =
      (op.args[kIndex].is_list() ? element_number<IndexForm::List>
                                 : element_number<IndexForm::Flat>)(frame, instruction, first_slot, elements);
  if (number < static_cast<uint64_t>(elements.count))
    leases.ask(frame, instruction, lease, elements, static_cast<int64_t>(number));
  return next;
}

// `T` holds an element as a slot does.
template <class T, Mode mode, IndexForm form>
const Instruction* access_under_lease(Frame& frame, const Instruction* instruction) {
  constexpr int kFirstSlot = mode == Mode::Read ? 1 : 0;
  Leases& leases = *frame.core->leases;
  Leases::Held* held = leases.find(frame, instruction, frame.slots[instruction->slot[kFirstSlot]]);
  if (held == nullptr) return access_without_lease(frame, instruction, mode);
  const uint64_t number = element_number<form>(frame, instruction, kFirstSlot, held->elements);
  if (number - held->first >= held->count) return access_without_lease(frame, instruction, mode);
  std::byte* element = held->data + number * sizeof(T);
  Slot value = 0;
  if constexpr (mode == Mode::Read) {
    const Slot bits = peek<std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>>(element);
    frame.slots[instruction->slot[0]] = std::is_same_v<T, bool> ? Slot{bits != 0} : bits;
  } else {
    const Site& site = *instruction->site;
    value = frame.slots[form != IndexForm::List ? instruction->slot[kValue] : site.slots[site.first_leaf[kValue]]];
    poke<T>(element, value);
  }
  return leases.note(frame, instruction, *held, static_cast<int64_t>(number), value);
}

template <Mode mode>
Handler decode_access(const Op& op) {
  auto of = [&]<class T>(T) -> Handler {
    if (!op.args[kIndex].is_list()) return access_under_lease<T, mode, IndexForm::Flat>;
    return op.args[kIndex].items().size() == 1 ? access_under_lease<T, mode, IndexForm::Single>
                                               : access_under_lease<T, mode, IndexForm::List>;
  };
  const DType dtype = op.args[kContainer].dtype();
  return dtype == DType::Bool ? of(false) : with_bits_type(dtype, of);
}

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
            .traits = {Trait::Quiet, Trait::KeepsLeases},
            .in_threads = "ir.simt_load",
            .verify = verify_get,
            .decode = decode_access<Mode::Read>,
            .run = run_get};
  OpDef set{.name = "setval",
            .doc = "Writes the element at an offset from the start of a tile or a tensor.",
            .params = {container.writes(), integer("offset"), scalar("value")},
            .traits = Trait::KeepsLeases,
            .in_threads = "ir.simt_store",
            .verify = verify_set,
            .decode = decode_access<Mode::Write>,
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
