#include "ops/move/tensor_window.h"

#include <algorithm>

#include "ir/provenance.h"
#include "machine/geometry.h"
#include "support/integers.h"

namespace tilepipe {
namespace {

using Extents = std::array<int64_t, kMaxRank>;

int rank_of(const Op& op, const WindowParams& params) {
  return static_cast<int>(op.args[params.tensor].type().shape.size());
}

WindowAxes axes_of(const Op& op, const WindowParams& params) {
  const std::vector<Operand>& order = op.args[params.order].items();
  if (order.empty()) return {rank_of(op, params) - 2, rank_of(op, params) - 1};
  return {static_cast<int>(*order[0].known_integer()), static_cast<int>(*order[1].known_integer())};
}

// A window, in elements along each axis of its tensor.
struct Box {
  Extents first{}, size{};
};

Box box_of(const Op& op, const WindowParams& params, const Extents& offsets, Shape2 valid) {
  const WindowAxes axes = axes_of(op, params);
  const bool in_tiles = static_cast<OffsetUnit>(op.def->variant) == OffsetUnit::Tiles;
  const Shape2 shape = op.args[params.tile].tile().shape;
  Box box{offsets};
  box.size.fill(1);
  if (axes.row >= 0) box.size[axes.row] = valid.rows;
  box.size[axes.col] = valid.cols;
  if (in_tiles && axes.row >= 0) box.first[axes.row] = saturating_mul(offsets[axes.row], shape.rows);
  if (in_tiles) box.first[axes.col] = saturating_mul(offsets[axes.col], shape.cols);
  return box;
}

bool fits(const Box& box, int axis, int64_t extent) {
  return box.first[axis] >= 0 && box.first[axis] <= extent - box.size[axis];
}

std::string overrun_text(const Op& op, const Box& box, int axis, int64_t extent, const std::string& tensor) {
  return cat("`", op.short_name(), "` covers ", box.first[axis], "..", saturating_add(box.first[axis], box.size[axis]),
             " of dimension ", axis, " of ", tensor, ", which has ", extent);
}

constexpr const char* kOverrunHelp = "for a tail, call pl.set_validshape on the tile first";

// Empty if an NZ window starts on a fractal.
std::string nz_misalignment(const Op& op, const WindowParams& params, const Box& box) {
  const Type& type = op.args[params.tensor].type();
  if (type.layout != Layout::NZ) return {};
  const Shape2 first{box.first[type.shape.size() - 2], box.first[type.shape.size() - 1]};
  if (first.rows % kFractalRows == 0 && first.cols % unit_elements(type.dtype) == 0) return {};
  return cat("`", op.short_name(), "` starts at ", first.text(), " of an NZ tensor, but needs multiples of ",
             kFractalRows, " and ", unit_elements(type.dtype));
}

}  // namespace

WindowAxes verify_window(const Call& call, const WindowParams& params) {
  const int rank = rank_of(call.op, params);
  if (rank == 0) call.fail("shape-mismatch", "needs a tensor with at least one dimension");
  call.require_length(params.offsets, rank);
  for (const Operand& offset : call[params.offsets].items()) {
    if (offset.known_integer().value_or(0) < 0)
      call.fail("out-of-bounds", cat("takes no negative offset, and has ", offset.describe()));
  }
  if (!call[params.order].is_none()) {
    call.require_length(params.order, 2);
    const std::vector<int64_t> order = call.constants(params.order);
    if (order[0] == order[1] || std::ranges::min(order) < 0 || std::ranges::max(order) >= rank) {
      call.fail("invalid-argument",
                cat("needs `order` to be two different dimensions from 0 to ", rank - 1, ", not ", list_text(order)));
    }
  }
  const WindowAxes axes = axes_of(call.op, params);
  if (call[params.tensor].type().layout == Layout::NZ && (rank < 2 || std::min(axes.row, axes.col) != rank - 2)) {
    call.fail("layout-mismatch", "can move only the last two dimensions of an NZ tensor");
  }
  return axes;
}

void verify_window_bounds(const Op& op, const Provenance& provenance, const WindowParams& params) {
  const Operand& tensor = op.args[params.tensor];
  const auto valid = provenance.valid_shape(op.args[params.tile].value());
  // How a 4-bit tensor counts its last dimension is settled by its argument.
  if (!valid || valid->rows * valid->cols == 0 || bits_of(tensor.dtype()) == 4) return;
  const int rank = rank_of(op, params);
  // An unknown offset is at best 0.
  Extents offsets{};
  for (int axis = 0; axis < rank; ++axis)
    offsets[axis] = op.args[params.offsets].items()[axis].known_integer().value_or(0);
  const Box box = box_of(op, params, offsets, *valid);
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t extent = tensor.type().shape[axis];
    if (extent == kDynamic || fits(box, axis, extent)) continue;
    refuse(op.location, "out-of-bounds", overrun_text(op, box, axis, extent, tensor.name_or("the tensor")),
           kOverrunHelp);
  }
  if (const std::string problem = nz_misalignment(op, params, box); !problem.empty())
    refuse(op.location, "misaligned", problem);
}

Matrix tensor_window(Exec& exec, const WindowParams& params) {
  const Op& op = exec.op();
  const TensorValue& tensor = exec.tensor(params.tensor);
  const Type& type = exec[params.tensor].type();
  const WindowAxes axes = axes_of(op, params);
  const Shape2 valid = exec.tile(params.tile).valid;
  if (valid.rows * valid.cols == 0) return {};
  if (axes.row < 0 && valid.rows > 1)
    exec.fault("out-of-bounds", cat("`", op.short_name(), "` moves ", valid.rows, " rows, but ",
                                    exec.name(params.tensor), " has one dimension"));

  const int last = tensor.rank - 1;
  Extents offsets{};
  for (int axis = 0; axis <= last; ++axis) offsets[axis] = exec.integer(params.offsets, axis);
  Box box = box_of(op, params, offsets, valid);
  if (tensor.counts_pairs) box.first[last] = saturating_mul(box.first[last], 2);
  for (int axis = 0; axis <= last; ++axis) {
    const int64_t extent = tensor.shape[axis];
    if (fits(box, axis, extent)) continue;
    exec.report(Severity::Error, "out-of-bounds", overrun_text(op, box, axis, extent, exec.name(params.tensor)),
                kOverrunHelp);
    if (box.first[axis] < 0 || box.first[axis] >= extent) return {};
    box.size[axis] = extent - box.first[axis];
  }
  if (const std::string problem = nz_misalignment(op, params, box); !problem.empty())
    exec.report(Severity::Error, "misaligned", problem);

  Matrix window{.rows = axes.row < 0 ? 1 : box.size[axes.row],
                .cols = box.size[axes.col],
                .row = {axes.row < 0 ? 0 : tensor.stride[axes.row]},
                .col = {tensor.stride[axes.col]},
                .dtype = type.dtype};
  if (tensor.steps.rows >= 0) {
    const int64_t reach = saturating_add(saturating_mul(window.rows - 1, tensor.steps.rows),
                                         saturating_mul(window.cols - 1, tensor.steps.cols));
    if (reach > Pointer::kMaxOffset)
      exec.fault("out-of-bounds", cat("the strides ", tensor.steps.text(), " leave all memory"));
    window.row = {tensor.steps.rows};
    window.col = {tensor.steps.cols};
  }
  int strided_axes = tensor.rank;
  if (type.layout == Layout::NZ) {
    const Matrix whole =
        nz_matrix(type.dtype, {}, unit_elements(type.dtype), round_up(tensor.shape[last - 1], kFractalRows));
    window = whole.window(box.first[last - 1], box.first[last], box.size[last - 1], box.size[last]);
    if (axes.transposes()) window = window.transposed();
    strided_axes -= 2;
  }
  for (int axis = 0; axis < strided_axes; ++axis) window.origin += box.first[axis] * tensor.stride[axis];
  return exec.in_global_memory(window, tensor.start);
}

}  // namespace tilepipe
