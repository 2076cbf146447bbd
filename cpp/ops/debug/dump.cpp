// Prints the elements of a tensor or a tile.
#include <algorithm>
#include <array>
#include <charconv>

#include "ir/geometry.h"
#include "machine/exec.h"
#include "ops/debug/format.h"
#include "support/integers.h"

namespace tilepipe {
namespace {

using namespace param;

enum : uint8_t { kData, kOffsets, kShapes, kWorkspace, kLoc, kFlag, kLogicalOrder };

// Each takes at least two bytes, so more could not be shown.
constexpr int64_t kMaxElements = Printout::kLimit / 2;

void verify_dump(Call& call) {
  const bool is_tile = call[kData].is(Kind::Tile);
  if (call[kData].dtype() == DType::HF4)
    call.fail(Code::Unsupported, "cannot print HF4, which has no published encoding");
  if (call[kOffsets].is_none() != call[kShapes].is_none())
    call.fail(Code::InvalidArgument, "needs `offsets` and `shapes` together, or neither");
  if (call[kShapes].is_list()) {
    const size_t rank = is_tile ? 2 : call[kData].type().shape.size();
    call.require_length(kOffsets, rank);
    call.require_length(kShapes, rank);
    for (const Operand& extent : call[kShapes].items()) {
      if (extent.known_integer().value_or(1) < 1)
        call.fail(Code::InvalidArgument, cat("needs positive extents in `shapes`, not ", extent.describe()));
    }
  }
  if (is_tile)
    call.require_core(call.tile(kData).space == Space::Vec ? CoreKind::Vector : CoreKind::Cube, "reads this tile");
  if (call[kWorkspace].is_none() == (is_tile && call.tile(kData).space == Space::Acc))
    call.fail(Code::InvalidArgument, "needs a `workspace` tensor for a tile in L0C, and takes none otherwise");
  if (!call[kWorkspace].is_none()) call.require_same_dtype(kData, kWorkspace);
}

// The device puts a barrier before the dump of a tile, and passes L0C through global memory.
Operand expand_dump(Call& call) {
  Builder& builder = call.builder;
  if (call[kData].is(Kind::Tile)) builder.imply("system.bar_all", {});
  if (!call[kWorkspace].is_none()) {
    const Shape2 shape = call.tile(kData).shape;
    const Operand staging =
        builder.call("make_tensor", {call[kWorkspace], std::vector<Operand>{shape.rows, shape.cols}});
    builder.call("store", {staging, call[kData], std::vector<Operand>{0, 0}});
    builder.imply("system.bar_all", {});
  }
  return builder.call("ir.dump_data", {call[kData], call[kOffsets], call[kShapes]},
                      {{"workspace", call[kWorkspace]},
                       {"loc", call[kLoc]},
                       {"flag", call[kFlag]},
                       {"logical_order", call[kLogicalOrder]}});
}

struct Window {
  std::vector<int64_t> first, size;
};

// All of `whole` if the call names no window. A window must lie within `room`.
Window window_of(Exec& exec, std::vector<int64_t> whole, const std::vector<int64_t>& room) {
  Window window{std::vector<int64_t>(room.size()), std::move(whole)};
  if (!exec.has(kShapes)) return window;
  for (int axis = 0; axis < std::ssize(room); ++axis) {
    const int64_t first = window.first[axis] = exec.integer(kOffsets, axis);
    const int64_t size = window.size[axis] = exec.integer(kShapes, axis);
    if (first >= 0 && size >= 0 && first <= room[axis] - size) continue;
    exec.fault(Code::OutOfBounds, cat("`dump_data` covers ", first, "..", saturating_add(first, size), " of dimension ",
                                      axis, " of ", exec.name(kData), ", which has ", room[axis]));
  }
  return window;
}

std::string element_text(uint64_t bits, DType dtype) {
  if (!is_float(dtype)) return is_signed(dtype) ? cat(static_cast<int64_t>(bits)) : std::to_string(bits);
  std::array<char, 32> buffer{};
  const auto value = static_cast<float>(to_double(bits, dtype));
  return {buffer.data(), std::to_chars(buffer.data(), buffer.data() + buffer.size(), value).ptr};
}

void print_heading(Exec& exec, const Window& window) {
  const std::string flag = exec.has(kFlag) ? cat("== ", exec[kFlag].string(), " ==\n") : "";
  printout_of(exec).add(exec.event.block, cat(flag, location_prefix(exec, kLoc), exec.name(kData), ": ",
                                              exec[kData].dtype(), " ", list_text(window.size), " from ",
                                              list_text(window.first), " (", exec.event.core_text(), ")\n"));
}

// One line for each row. With `as_stored`, the lines are as long but the elements come in the order of their addresses.
void print_matrix(Exec& exec, const Matrix& part, bool as_stored) {
  const int64_t cols = std::min(part.cols, kMaxElements);
  const Matrix matrix = exec.read(part.resized(std::min(part.rows, kMaxElements / cols + 1), cols));
  Printout& printout = printout_of(exec);
  if (!printout.wants(exec.event.block)) return;
  std::vector<std::pair<int64_t, uint64_t>> elements;
  for (int64_t row = 0; row < matrix.rows; ++row) {
    for (int64_t col = 0; col < cols; ++col) elements.emplace_back(matrix.index(row, col), matrix.get(row, col));
  }
  if (as_stored) std::ranges::sort(elements);
  std::string text;
  for (int64_t i = 0; i < std::ssize(elements) && text.size() <= Printout::kLimit; ++i)
    text += element_text(elements[i].second, matrix.dtype) + ((i + 1) % cols == 0 ? "\n" : " ");
  printout.add(exec.event.block, text);
}

void dump_tile(Exec& exec) {
  const TileValue& value = exec.tile(kData);
  const Shape2 shape = exec[kData].tile().shape;
  const Window window = window_of(exec, {value.valid.rows, value.valid.cols},
                                  {shape.rows - value.first_row, shape.cols - value.first_col});
  print_heading(exec, window);
  const Matrix part = exec.matrix(kData).window(window.first[0], window.first[1], window.size[0], window.size[1]);
  if (!part.empty()) print_matrix(exec, part, !exec.has(kWorkspace) && exec.integer(kLogicalOrder) == 0);
}

// The last two dimensions of the window, at index 0 of the others.
Matrix first_plane(const Type& type, const TensorValue& tensor, const Window& window) {
  const int last = tensor.rank - 1;
  if (last < 0) return {.rows = 1, .cols = 1, .dtype = type.dtype};
  Matrix whole{.row = {last > 0 ? tensor.stride[last - 1] : 0}, .col = {tensor.stride[last]}, .dtype = type.dtype};
  if (last == 0) return whole.window(0, window.first[0], 1, window.size[0]);
  if (type.layout == Layout::NZ)
    whole = nz_matrix(type.dtype, {}, unit_elements(type.dtype), round_up(tensor.shape[last - 1], kFractalRows));
  return whole.window(window.first[last - 1], window.first[last], window.size[last - 1], window.size[last]);
}

void dump_tensor(Exec& exec) {
  const TensorValue& tensor = exec.tensor(kData);
  const Type& type = exec[kData].type();
  const std::vector<int64_t> shape(tensor.shape.begin(), tensor.shape.begin() + tensor.rank);
  const Window window = window_of(exec, shape, shape);
  print_heading(exec, window);
  if (std::ranges::count(window.size, 0) > 0) return;
  const Matrix plane = exec.in_global_memory(first_plane(type, tensor, window), tensor.start);
  const int64_t most_planes = kMaxElements / saturating_mul(plane.rows, plane.cols) + 1;
  for (int64_t number = 0; number < most_planes; ++number) {
    Matrix part = plane;
    int64_t rest = number;
    for (int axis = tensor.rank - 3; axis >= 0; --axis) {
      part.origin += (window.first[axis] + rest % window.size[axis]) * tensor.stride[axis];
      rest /= window.size[axis];
    }
    if (rest > 0) break;
    if (number > 0) printout_of(exec).add(exec.event.block, "\n");
    print_matrix(exec, part, type.layout != Layout::ND && exec.integer(kLogicalOrder) == 0);
  }
}

const Rule kDumpedMemories{
    .name = "dump-of-an-operand",
    .dialects = kAugust,
    .evidence = "A",
    .statement = "`dump_data` of a tile in L0A or L0B.",
    .help = "dump the tensor that it was loaded from",
    .example = R"(# in a cube section
-pl.dump_data(left, offsets=[0, 0], shapes=[1, 1])
+pl.dump_data(x, offsets=[0, 0], shapes=[1, 1]))",
    .at_call = [](const Call& call) -> Verdict {
      if (!call[kData].is(Kind::Tile) || !SpaceSet{Space::Left, Space::Right}.has(call.tile(kData).space)) return {};
      return Breach{"on the cube core August's compiler dumps only tensors and tiles of L0C"};
    }};

const Family family([](Registry& registry) {
  const std::vector<Param> params{
      tile("data").or_else(Kind::Tensor).reads().in({Space::Vec, Space::Left, Space::Right, Space::Acc}),
      integers("offsets").optional(),
      integers("shapes").optional(),
      tensor("workspace").keyword().optional(),
      flag("loc").keyword().defaults_to(false),
      string("flag").keyword().optional(),
      flag("logical_order").keyword().defaults_to(false).only_in(kToday)};
  registry.add({.name = "dump_data",
                .doc = "Prints a tensor, a tile or a window of either. For a tile, it first waits for all pipes.",
                .params = params,
                .verify = verify_dump,
                .expand = expand_dump,
                .rules = {&kDumpedMemories}});
  registry.add({.name = "ir.dump_data", .params = params, .run = [](Exec& exec) {
                  exec[kData].is(Kind::Tile) ? dump_tile(exec) : dump_tensor(exec);
                }});
});

}  // namespace
}  // namespace tilepipe
