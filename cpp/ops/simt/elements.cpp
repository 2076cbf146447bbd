#include "ops/simt/elements.h"

#include "ops/simt/records.h"
#include "ops/storage/tensor_views.h"
#include "simd/dispatch.h"
#include "support/integers.h"

namespace tilepipe::simt {
namespace {

class Locator {
 public:
  using Element = std::optional<Elements>;

  Locator(Thread& thread, const Instruction& instruction)
      : thread_(thread),
        instruction_(instruction),
        op_(*instruction.site->op),
        width_(static_cast<int32_t>(bytes_of(operand_dtype(instruction)))) {}

  Element locate() { return instruction_.site->leaves[0].kind == Kind::Tile ? in_tile() : in_tensor(); }

 private:
  int64_t position(int axis) const { return static_cast<int64_t>(thread_.slots[slot_of(instruction_, kIndex, axis)]); }

  Element in_tile() {
    const TileValue& tile = thread_.tiles[thread_.slots[slot_of(instruction_, kContainer)]];
    if (tile.declaration < 0) return unassigned();
    const Shape2 shape = op_.args[kContainer].type().tile.shape;
    const int64_t corner = tile.first_row * shape.cols + tile.first_col;
    int64_t index = position(0);
    if (op_.args[kIndex].is_list()) {
      const std::array room{shape.rows - tile.first_row, shape.cols - tile.first_col};
      if (!is_within(room.data(), 2)) return outside(tile.declaration, {room[0], room[1]});
      index = index * shape.cols + position(1);
    } else if (const int64_t count = shape.rows * shape.cols - corner; !is_within(&count, 1)) {
      return outside(tile.declaration, {count});
    }
    const int64_t address = tile.address + (corner + index) * width_;
    if (address < 0 || address + width_ > info_of(Space::Vec).size)
      return skip(Code::OutOfBounds, "this is outside UB");
    return found(index, Port(*thread_.owner).ub_memory(), tile.declaration, tile.address + corner * width_);
  }

  Element in_tensor() {
    const TensorValue& tensor = thread_.tensors[thread_.slots[slot_of(instruction_, kContainer)]];
    const int number = tensor.start.argument;
    if (number < 0) return unassigned();
    int64_t index = 0;
    if (op_.args[kIndex].is_list()) {
      if (!is_within(tensor.shape.data(), tensor.rank))
        return outside(number, {tensor.shape.begin(), tensor.shape.begin() + tensor.rank});
      int64_t strided = 0;
      for (int axis = 0; axis < tensor.rank; ++axis) {
        index = saturating_add(saturating_mul(index, tensor.shape[axis]), position(axis));
        strided = saturating_add(strided, saturating_mul(position(axis), tensor.stride[axis]));
      }
      if (strided != index) return skip(Code::Unsupported, "a SIMT function cannot index a tensor view that has gaps");
    } else {
      const int64_t count = reach_of(tensor, op_.args[kContainer].type());
      if (!is_within(&count, 1)) return outside(number, {count});
      index = position(0);
    }
    const Argument& array = thread_.core->grid->arguments[number];
    const int64_t address = saturating_add(tensor.start.offset, saturating_mul(index, width_));
    if (address < 0 || address > array.bytes - width_)
      return skip(Code::OutOfBounds, cat("byte ", address, " is outside ", name(number), ", which has ", array.bytes));
    if ((address & (width_ - 1)) != 0)
      return skip(Code::Misaligned, cat("byte ", address, " of ", name(number), " is not a multiple of ", width_));
    return found(index, argument_memory(number), number, tensor.start.offset);
  }

  Element found(int64_t index, int memory, int declaration, int64_t origin) const {
    return Elements{{thread_.id, 1}, {nullptr, index, 0, index, index}, memory, declaration, origin, width_};
  }

  bool is_within(const int64_t* shape, int rank) const {
    for (int axis = 0; axis < rank; ++axis) {
      if (position(axis) < 0 || position(axis) >= shape[axis]) return false;
    }
    return true;
  }

  std::string name(int declaration) const { return name_text(thread_.owner->module().declarations[declaration]); }

  Element outside(int declaration, const std::vector<int64_t>& shape) {
    std::vector<int64_t> index(shape.size());
    for (int axis = 0; axis < std::ssize(shape); ++axis) index[axis] = position(axis);
    return skip(Code::OutOfBounds,
                cat("index ", list_text(index), " is outside ", name(declaration), ", which is ", list_text(shape)));
  }

  Element unassigned() { return skip(Code::UndefinedName, "this has not been assigned on the path that led here"); }

  Element skip(Code code, std::string message) {
    thread_.report(instruction_, Severity::Error, code, std::move(message));
    thread_.team->count_fault();
    return {};
  }

  Thread& thread_;
  const Instruction& instruction_;
  const Op& op_;
  const int32_t width_;
};

// A tile or a tensor as indices see it. An index must be below its `room`, and then steps by its stride.
struct Extents {
  int rank = 1;
  std::array<int64_t, kMaxRank> room{}, stride{1};
  // Of the memory.
  int64_t bytes = 0;
};

bool describe_tile(ThreadBlock& team, const Op& op, Slot handle, Elements& elements, Extents& extents) {
  const TileValue& tile = team.frame.tiles[handle];
  const Shape2 shape = op.args[kContainer].type().tile.shape;
  const int64_t corner = tile.first_row * shape.cols + tile.first_col;
  extents = {2, {shape.rows - tile.first_row, shape.cols - tile.first_col}, {shape.cols, 1}};
  if (!op.args[kIndex].is_list()) extents = {1, {shape.rows * shape.cols - corner}};
  extents.bytes = info_of(Space::Vec).size;
  elements.memory = Port(team.exec()).ub_memory();
  elements.declaration = tile.declaration;
  elements.origin = tile.address + corner * elements.width;
  return tile.declaration >= 0;
}

bool describe_tensor(ThreadBlock& team, const Op& op, Slot handle, Elements& elements, Extents& extents) {
  const TensorValue& tensor = team.frame.tensors[handle];
  if (tensor.start.argument < 0 || (tensor.start.offset & (elements.width - 1)) != 0) return false;
  extents.bytes = team.exec().core.grid->arguments[tensor.start.argument].bytes;
  elements.memory = argument_memory(tensor.start.argument);
  elements.declaration = tensor.start.argument;
  elements.origin = tensor.start.offset;
  if (!op.args[kIndex].is_list()) {
    extents.room[0] = reach_of(tensor, op.args[kContainer].type());
    return true;
  }
  extents.rank = tensor.rank;
  int64_t dense = 1;
  for (int axis = tensor.rank; axis-- > 0; dense = saturating_mul(dense, tensor.shape[axis])) {
    if (tensor.stride[axis] != dense && tensor.shape[axis] > 1) return false;
    extents.room[axis] = tensor.shape[axis];
    extents.stride[axis] = dense;
  }
  return true;
}

}  // namespace

std::optional<Elements> locate(Thread& thread, const Instruction& instruction) {
  return Locator(thread, instruction).locate();
}

std::optional<Elements> locate(ThreadBlock& team, const Instruction& instruction, Mode mode) {
  const Op& op = *instruction.site->op;
  const Column& container = team.columns[slot_of(instruction, kContainer)];
  const Crowd& crowd = team.crowd();
  Elements elements{.threads = crowd, .width = static_cast<int32_t>(bytes_of(operand_dtype(instruction)))};
  Extents extents;
  const auto describe = instruction.site->leaves[0].kind == Kind::Tile ? describe_tile : describe_tensor;
  if (!container.is_uniform() || !describe(team, op, container.first, elements, extents) ||
      team.memory.needs_single_accesses(elements.memory, mode))
    return std::nullopt;

  // The lines among the indices add up to one line, and the others to one list.
  const simd::ColumnKernels& kernels = simd::kernels<simd::ColumnKernels>();
  Indices& all = elements.indices;
  const Slot* list = nullptr;
  constexpr static Slot kZero = 0;
  for (int axis = extents.rank; axis-- > 0;) {
    const int32_t slot = slot_of(instruction, kIndex, axis);
    const Column& column = team.columns[slot];
    const bool is_line = column.is_uniform() || (column.is_line() && crowd.list == nullptr);
    const Slot* values = is_line ? nullptr : team.listed(slot, list == nullptr ? 0 : 1);
    const auto first = static_cast<int64_t>(column[crowd.first]);
    const auto last = static_cast<int64_t>(column[crowd[crowd.count - 1]]);
    const auto [lowest, highest] = column.is_line() ? simd::Bounds{std::min(first, last), std::max(first, last)}
                                                    : kernels.bounds(values, crowd.count);
    const int64_t stride = extents.stride[axis];
    if (lowest < 0 || highest >= extents.room[axis]) return std::nullopt;
    all.lowest = saturating_add(all.lowest, saturating_mul(lowest, stride));
    all.highest = saturating_add(all.highest, saturating_mul(highest, stride));
    if (all.highest >= extents.bytes) return std::nullopt;
    if (is_line) {
      all.first += first * stride;
      all.step += crowd.count > 1 ? static_cast<int64_t>(column.step) * stride : 0;
    } else if (list == nullptr && stride == 1) {
      list = values;
    } else {
      if ((highest | stride) > UINT32_MAX) return std::nullopt;
      kernels.scale_and_add(team.buffer(0), {values}, stride, {list != nullptr ? list : &kZero, list == nullptr},
                            crowd.count);
      list = team.buffer(0);
    }
  }
  if (elements.origin + all.lowest * elements.width < 0 ||
      elements.origin + (all.highest + 1) * elements.width > extents.bytes)
    return std::nullopt;
  if (list == nullptr) {
    const int64_t last = all[crowd.count - 1];
    all.lowest = std::min(all.first, last);
    all.highest = std::max(all.first, last);
    return elements;
  }
  if (all.first != 0 || all.step != 0) {
    kernels.line(team.buffer(2), all.first, all.step, crowd.count);
    kernels.operation(Lanewise::Add, DType::Int64)(team.buffer(0), {list}, {team.buffer(2)}, crowd.count);
    list = team.buffer(0);
  }
  all.list = reinterpret_cast<const int64_t*>(list);
  return elements;
}

}  // namespace tilepipe::simt
