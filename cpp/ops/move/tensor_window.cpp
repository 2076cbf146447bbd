#include "ops/move/tensor_window.h"

#include <algorithm>

#include "ir/geometry.h"
#include "ir/provenance.h"
#include "ops/move/transfer_rules.h"
#include "ops/storage/tensor_views.h"
#include "support/integers.h"

namespace tilepipe {
namespace {

using Extents = std::array<int64_t, kMaxRank>;

int rank_of(const Op& op, const WindowParams& params) {
  return static_cast<int>(op.args[params.tensor].type().shape.size());
}

// A window, in elements along each axis of its tensor.
struct Box {
  Extents first{}, size{};
};

// `merged_extent` is that of the merged axis, if there is one.
Box box_of(const Op& op, const WindowParams& params, const Extents& offsets, Shape2 valid, int64_t merged_extent) {
  const WindowAxes axes = axes_of(op, params);
  const TileType& tile = op.args[params.tile].tile();
  Box box{offsets};
  box.size.fill(1);
  if (axes.row >= 0) box.size[axes.row] = valid.rows;
  box.size[axes.col] = valid.cols;
  Shape2 shape = tile.shape;
  if (holds_mx_scales(tile)) {
    const bool by_rows = tile.layout == Layout::ZZ;
    int64_t& pairs = box.size[by_rows ? axes.col : axes.row];
    pairs = ceil_div(pairs, 2);
    (by_rows ? shape.cols : shape.rows) /= 2;
    box.size[rank_of(op, params) - 1] = 2;
  }
  if (axes.merged >= 0) {
    int64_t& outer = box.size[std::min(axes.row, axes.col)];
    outer = ceil_div(outer, std::max<int64_t>(merged_extent, 1));
  }
  if (static_cast<OffsetUnit>(op.def->variant) == OffsetUnit::Tiles) {
    if (axes.row >= 0) box.first[axes.row] = saturating_mul(offsets[axes.row], shape.rows);
    box.first[axes.col] = saturating_mul(offsets[axes.col], shape.cols);
  }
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

void verify_merging_order(const Call& call, const WindowParams& params) {
  const std::vector<int64_t> order = call.constants(params.order);
  const TileType& tile = call.tile(params.tile);
  const bool rises = order[0] < order[1] && order[1] < order[2];
  const bool falls = order[0] > order[1] && order[1] > order[2];
  if (call[params.tensor].type().layout != Layout::ND ||
      !(tile.layout == Layout::NZ ? rises : tile.layout == Layout::ZN && falls)) {
    call.fail(Code::LayoutMismatch,
              cat("with an `order` of three needs an ND tensor, and an order that rises for an NZ tile "
                  "or falls for a ZN tile, not ",
                  list_text(order), " for ", tile.layout));
  }
  if (call[params.offsets].items()[order[1]].known_integer() != 0)
    call.fail(Code::InvalidArgument, cat("needs the constant offset 0 in dimension ", order[1], ", which is merged"));
}

void verify_order(const Call& call, const WindowParams& params, int axes) {
  const std::vector<int64_t> order = call.constants(params.order);
  const bool merges = order.size() == 3 && call.op.def->name == "load" && call.tile(params.tile).space == Space::Mat;
  if (!merges) call.require_length(params.order, 2);
  if (order[0] == order[1] || std::ranges::min(order) < 0 || std::ranges::max(order) >= axes) {
    call.fail(Code::InvalidArgument,
              cat("needs `order` to be different dimensions from 0 to ", axes - 1, ", not ", list_text(order)));
  }
  if (merges) verify_merging_order(call, params);
}

constexpr const char* kScaleTensorText = "of MX scales needs an ND tensor whose last dimension is a pair of groups";
constexpr const char* kScaleTensorHelp = "declare it as [M, K / 64, 2] or [K / 64, N, 2]";

void verify_scale_tensor(const Call& call, const WindowParams& params) {
  const Type& type = call[params.tensor].type();
  if (type.layout != Layout::ND || type.shape.size() < 3 || (type.shape.back() != 2 && type.shape.back() != kDynamic))
    call.fail(Code::ShapeMismatch, kScaleTensorText, kScaleTensorHelp);
  const TileType& tile = call.tile(params.tile);
  if ((tile.layout == Layout::ZZ ? tile.shape.cols : tile.shape.rows) % 2 != 0)
    call.fail(Code::ShapeMismatch,
              cat("needs an even number of groups in a tile of MX scales, not ", tile.shape.text()));
}

// Whether the box, past the end of `axis`, continues in the next indices of the dimension before it, as on the device.
bool runs_on_inside(const TensorValue& tensor, const Box& box, int axis) {
  if (axis == 0 || box.size[axis - 1] != 1 || tensor.stride[axis - 1] != tensor.shape[axis] * tensor.stride[axis])
    return false;
  return fits(box, axis, saturating_mul(tensor.shape[axis - 1] - box.first[axis - 1], tensor.shape[axis]));
}

// Cuts the box at the tensor's end, and reports that. Returns whether anything is left.
bool clip(Exec& exec, const WindowParams& params, Box& box) {
  const TensorValue& tensor = exec.tensor(params.tensor);
  const WindowAxes axes = axes_of(exec.op(), params);
  for (int axis = 0; axis < tensor.rank; ++axis) {
    const int64_t extent = tensor.shape[axis];
    const bool starts_inside = box.first[axis] >= 0 && box.first[axis] < extent;
    // After set_stride a tile no longer follows these axes, and only the argument's bytes bound it.
    const bool has_own_steps = tensor.steps.rows >= 0 && (axis == axes.row || axis == axes.col);
    if (fits(box, axis, extent) || (has_own_steps && starts_inside)) continue;
    exec.report(Severity::Error, Code::OutOfBounds,
                overrun_text(exec.op(), box, axis, extent, exec.name(params.tensor)), kOverrunHelp);
    if (!starts_inside) return false;
    const bool is_nd = exec[params.tensor].type().layout == Layout::ND;
    if (!is_nd || !runs_on_inside(tensor, box, axis)) box.size[axis] = extent - box.first[axis];
  }
  return true;
}

// The device takes one run of adjacent elements for such a tile, which is a column only if the rows are adjacent.
Matrix run_for_column(Exec& exec, const WindowParams& params, Box box) {
  const TensorValue& tensor = exec.tensor(params.tensor);
  const Type& type = exec[params.tensor].type();
  const int row_axis = axes_of(exec.op(), params).row;
  Matrix run{.rows = exec.tile(params.tile).valid.rows, .cols = 1, .row = {1}, .col = {0}, .dtype = type.dtype};
  const bool could_mean_column = row_axis >= 0 && fits(box, row_axis, tensor.shape[row_axis]);
  box.size.fill(1);
  if (!clip(exec, params, box)) return {};
  for (int axis = 0; axis < tensor.rank; ++axis) run.origin += box.first[axis] * tensor.stride[axis];
  if (const int64_t room = reach_of(tensor, type) - run.origin; run.rows > room) {
    exec.report(Severity::Error, Code::OutOfBounds,
                cat("`", exec.op().short_name(), "` covers ", run.rows, " adjacent elements of ",
                    exec.name(params.tensor), ", which has ", room, " from there"),
                kOverrunHelp);
    run.rows = room;
  } else if (could_mean_column) {
    exec.report(Severity::Note, Code::LayoutMismatch,
                cat(exec.name(params.tile), " has one column, so `", exec.op().short_name(), "` moves ", run.rows,
                    " adjacent elements of ", exec.name(params.tensor), " and not one of its columns"),
                "for a column, use a tile of 32 bytes a row with the valid shape [rows, 1]");
  }
  return exec.in_global_memory(run, tensor.start);
}

void apply_steps(Exec& exec, Shape2 steps, Matrix& window) {
  const int64_t reach =
      saturating_add(saturating_mul(window.rows - 1, steps.rows), saturating_mul(window.cols - 1, steps.cols));
  if (reach > Pointer::kMaxOffset)
    exec.fault(Code::OutOfBounds, cat("the strides ", steps.text(), " leave all memory"));
  window.row = {steps.rows};
  window.col = {steps.cols};
}

// Spreads each pair of groups along the axis that counts them.
void unfold_pairs(Exec& exec, const WindowParams& params, Matrix& window) {
  const TensorValue& tensor = exec.tensor(params.tensor);
  if (tensor.shape[tensor.rank - 1] != 2 || exec.integer(params.offsets, tensor.rank - 1) != 0)
    exec.fault(Code::ShapeMismatch, cat("`", exec.op().short_name(), "` ", kScaleTensorText), kScaleTensorHelp);
  const bool by_rows = exec[params.tile].tile().layout == Layout::ZZ;
  const Shape2 valid = exec.tile(params.tile).valid;
  if ((by_rows ? valid.cols : valid.rows) % 2 != 0)
    exec.fault(Code::ShapeMismatch,
               cat("MX scales are loaded in pairs of groups, but the valid shape is ", valid.text()));
  Axis& groups = by_rows ? window.col : window.row;
  groups = Axis::blocked(2, tensor.stride[tensor.rank - 1], groups.stride);
  (by_rows ? window.cols : window.rows) *= 2;
}

}  // namespace

WindowAxes axes_of(const Op& op, const WindowParams& params) {
  const std::vector<Operand>& order = op.args[params.order].items();
  const int axes = rank_of(op, params) - (holds_mx_scales(op.args[params.tile].tile()) ? 1 : 0);
  if (order.empty()) return {axes - 2, axes - 1};
  auto axis = [](const Operand& item) { return static_cast<int>(*item.known_integer()); };
  return {axis(order.front()), axis(order.back()), order.size() == 3 ? axis(order[1]) : -1};
}

void note_cache_hint(Call& call) {
  // The hints that keep the data in L2 come first.
  constexpr int kFirstNotAlloc = 3;
  const Operand& hint = call.op.args.back();
  if (!hint.is_none() && hint.integer() >= kFirstNotAlloc) call.op.traits = call.op.traits | Trait::BypassesL2;
}

WindowAxes verify_window(const Call& call, const WindowParams& params) {
  const int rank = rank_of(call.op, params);
  if (rank == 0) call.fail(Code::ShapeMismatch, "needs a tensor with at least one dimension");
  const bool of_scales = holds_mx_scales(call.tile(params.tile));
  if (of_scales) verify_scale_tensor(call, params);
  call.require_length(params.offsets, rank);
  refuse_negative_offsets(call, params.offsets);
  if (!call[params.order].is_none()) verify_order(call, params, of_scales ? rank - 1 : rank);
  const WindowAxes axes = axes_of(call.op, params);
  if (call[params.tensor].type().layout == Layout::NZ && (rank < 2 || std::min(axes.row, axes.col) != rank - 2)) {
    call.fail(Code::LayoutMismatch, "can move only the last two dimensions of an NZ tensor");
  }
  return axes;
}

void verify_window_bounds(const Op& op, const Provenance& provenance, const WindowParams& params) {
  const Operand& tensor = op.args[params.tensor];
  const auto valid = provenance.valid_shape(op.args[params.tile].value());
  // How a 4-bit tensor counts its last dimension is settled by its argument.
  if (!valid || valid->rows * valid->cols == 0 || bits_of(tensor.dtype()) == 4) return;
  const int rank = rank_of(op, params);
  if (is_column(op.args[params.tile].tile()) && tensor.type().shape.back() != 1) return;
  // An unknown offset is at best 0.
  Extents offsets{};
  for (int axis = 0; axis < rank; ++axis)
    offsets[axis] = op.args[params.offsets].items()[axis].known_integer().value_or(0);
  const int merged = axes_of(op, params).merged;
  if (merged >= 0 && tensor.type().shape[merged] == kDynamic) return;
  const Box box = box_of(op, params, offsets, *valid, merged >= 0 ? tensor.type().shape[merged] : 1);
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t extent = tensor.type().shape[axis];
    if (extent == kDynamic || fits(box, axis, extent)) continue;
    if (provenance.may_have_steps(tensor.value()) && box.first[axis] < extent) continue;
    refuse(op.location, Code::OutOfBounds, overrun_text(op, box, axis, extent, tensor.name_or("the tensor")),
           kOverrunHelp);
  }
  if (const std::string problem = nz_misalignment(op, params, box); !problem.empty())
    refuse(op.location, Code::Misaligned, problem);
}

Matrix tensor_window(Exec& exec, const WindowParams& params) {
  const Op& op = exec.op();
  const TensorValue& tensor = exec.tensor(params.tensor);
  const Type& type = exec[params.tensor].type();
  const WindowAxes axes = axes_of(op, params);
  const Shape2 valid = exec.tile(params.tile).valid;
  if (valid.rows * valid.cols == 0) return {};
  const bool has_adjacent_rows =
      axes.row >= 0 && (tensor.steps.rows >= 0 ? tensor.steps.rows : tensor.stride[axes.row]) == 1;
  const bool takes_run = is_column(exec[params.tile].tile()) && valid.rows > 1 && !has_adjacent_rows;
  if (axes.row < 0 && valid.rows > 1 && !takes_run)
    exec.fault(Code::OutOfBounds, cat("`", op.short_name(), "` moves ", valid.rows, " rows, but ",
                                      exec.name(params.tensor), " has one dimension"));

  const int last = tensor.rank - 1;
  Extents offsets{};
  for (int axis = 0; axis <= last; ++axis) offsets[axis] = exec.integer(params.offsets, axis);
  Box box = box_of(op, params, offsets, valid, axes.merged >= 0 ? tensor.shape[axes.merged] : 1);
  if (tensor.counts_pairs) box.first[last] = saturating_mul(box.first[last], 2);
  if (takes_run) return run_for_column(exec, params, box);
  if (!clip(exec, params, box)) return {};
  if (const std::string problem = nz_misalignment(op, params, box); !problem.empty())
    exec.report(Severity::Error, Code::Misaligned, problem);

  Matrix window{.rows = axes.row < 0 ? 1 : box.size[axes.row],
                .cols = box.size[axes.col],
                .row = {axes.row < 0 ? 0 : tensor.stride[axes.row]},
                .col = {tensor.stride[axes.col]},
                .dtype = type.dtype};
  if (tensor.steps.rows >= 0) apply_steps(exec, tensor.steps, window);
  if (holds_mx_scales(exec[params.tile].tile())) unfold_pairs(exec, params, window);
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
