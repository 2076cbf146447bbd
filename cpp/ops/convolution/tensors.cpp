// Between NCHW or NCDHW tensors and the tiles of a convolution.
#include <algorithm>

#include "ir/portability.h"
#include "layout/transfer.h"
#include "ops/convolution/convolution.h"
#include "ops/move/transfer_rules.h"

namespace tilepipe::convolution {
namespace {

using namespace param;

enum : uint8_t { kBatch, kChannel, kDepth, kHeight, kWidth, kAxes };
using Five = std::array<int64_t, kAxes>;

constexpr int kOffsets = 2;

// A tensor and a place in it, with a depth of 1 if it has four dimensions.
class Volume {
 public:
  Volume(Exec& exec, int param) : exec_(exec), param_(param), tensor_(exec.tensor(param)) {
    if (tensor_.steps.rows >= 0) exec.fault(Code::Unsupported, "a convolution does not support `set_stride`");
    shape.fill(1);
    for (int axis = 0; axis < kAxes; ++axis) {
      if (axis == kDepth && tensor_.rank < kAxes) continue;
      shape[axis] = tensor_.shape[own_axis(axis)];
      stride[axis] = tensor_.stride[own_axis(axis)];
      first[axis] = exec.integer(kOffsets, own_axis(axis));
    }
  }

  // Faults unless `size` elements from the place on lie within the tensor along each axis.
  void require_room(const Five& size) const {
    for (int axis = 0; axis < kAxes; ++axis) {
      if (first[axis] >= 0 && first[axis] <= shape[axis] - size[axis]) continue;
      exec_.fault(
          Code::OutOfBounds,
          cat("`", exec_.op().short_name(), "` covers ", first[axis], "..", saturating_add(first[axis], size[axis]),
              " of dimension ", own_axis(axis), " of ", exec_.name(param_), ", which has ", shape[axis]),
          "for a tail, call pl.set_validshape on the tile first");
    }
  }
  int64_t left(int axis) const { return shape[axis] - first[axis]; }
  bool has_adjacent_rows() const { return stride[kHeight] == shape[kWidth] * stride[kWidth]; }

  // From `step` past the place on: rows along `row_axis`, and a column for each channel.
  Matrix by_channels(const Five& step, int row_axis, Shape2 extent) const {
    Matrix matrix{.rows = extent.rows,
                  .cols = extent.cols,
                  .row = {stride[row_axis]},
                  .col = {stride[kChannel]},
                  .dtype = exec_[param_].dtype()};
    for (int axis = 0; axis < kAxes; ++axis) matrix.origin += (first[axis] + step[axis]) * stride[axis];
    return exec_.in_global_memory(matrix, tensor_.start);
  }

  Five shape{}, stride{}, first{};

 private:
  int own_axis(int axis) const { return axis > kDepth && tensor_.rank < kAxes ? axis - 1 : axis; }

  Exec& exec_;
  int param_;
  const TensorValue& tensor_;
};

enum : uint8_t { kTile, kTensor };

// Part of the tensor, and the row of the flat tile at which its first block of channels goes.
struct Piece {
  Matrix source;
  int64_t row;
};

// `block_rows` is the rows of the flat tile from one block of channels to the next.
void fill_tile(Exec& exec, const std::vector<Piece>& pieces, int64_t block_rows) {
  const Matrix whole = exec.access(kTile);
  fill(whole, 0);
  for (const auto& [source, row] : pieces) {
    Matrix target = whole.window(row, 0, source.rows, source.cols);
    target.col = Axis::blocked(whole.cols, 1, block_rows * whole.cols);
    copy(target, source);
    exec.carry(target, source, Flow::Copy);
  }
}

void load_images(Exec& exec, const Volume& tensor, const Images& images, int64_t unit) {
  tensor.require_room({images.count, 1, images.depth, images.height, images.width});
  const int64_t channels = std::min(images.channel_blocks * unit, tensor.left(kChannel));
  const int64_t plane = images.height * images.width;
  const int64_t rows_at_once = images.width == tensor.shape[kWidth] && tensor.has_adjacent_rows() ? images.height : 1;
  std::vector<Piece> pieces;
  for (int64_t slice = 0; slice < images.count * images.depth; ++slice) {
    for (int64_t row = 0; row < images.height; row += rows_at_once) {
      const Five step{slice / images.depth, 0, slice % images.depth, row, 0};
      pieces.push_back({exec.read(tensor.by_channels(step, kWidth, {rows_at_once * images.width, channels})),
                        slice * images.channel_blocks * plane + row * images.width});
    }
  }
  fill_tile(exec, pieces, plane);
}

void load_filters(Exec& exec, const Volume& tensor, const Extents6& valid) {
  const Filters filters = Filters::of(valid);
  const int64_t height = tensor.shape[kHeight], width = tensor.shape[kWidth];
  tensor.require_room({1, 1, 1, std::max<int64_t>(height, 1), std::max<int64_t>(width, 1)});
  const int64_t area = saturating_mul(height, width);
  if (filters.blocks % area != 0 || (valid.rank == 5 && Shape2{valid[1], valid[2]} != Shape2{height, width})) {
    exec.fault(Code::ShapeMismatch,
               cat("`load` takes whole filters of ", Shape2{height, width}.text(),
                   ", which do not fit the valid shape ", list_text(valid.list()), " of ", exec.name(kTile)));
  }
  // The tile's shape does not tell its depth from its channels.
  const bool is_whole = tensor.first[kDepth] == 0 && filters.blocks / area % tensor.shape[kDepth] == 0;
  const int64_t taps = area * (is_whole ? tensor.shape[kDepth] : 1);
  const Shape2 extent{std::min(filters.count, tensor.left(kBatch)),
                      std::min(filters.blocks / taps * valid[-1], tensor.left(kChannel))};
  std::vector<Piece> pieces;
  pieces.reserve(taps);
  for (int64_t tap = 0; tap < taps; ++tap) {
    const Five step{0, 0, tap / area, tap % area / width, tap % width};
    pieces.push_back({exec.read(tensor.by_channels(step, kBatch, extent)), tap * filters.count});
  }
  fill_tile(exec, pieces, taps * filters.count);
}

void run_load(Exec& exec) {
  const Extents6 valid = valid_extents(exec, kTile);
  if (exec.matrix(kTile).empty()) return;
  const Volume tensor(exec, kTensor);
  kImageLayouts.has(exec[kTile].tile().layout) ? load_images(exec, tensor, Images::of(valid), valid[-1])
                                               : load_filters(exec, tensor, valid);
}

void verify_load(Call& call) {
  const Layout layout = call.tile(kTile).layout;
  const size_t rank = layout == Layout::NC1HWC0 || layout == Layout::FractalZ ? 4 : 5;
  const Type& type = call[kTensor].type();
  if (type.layout != Layout::ND || type.shape.size() != rank) {
    call.fail(type.layout == Layout::ND ? Code::ShapeMismatch : Code::LayoutMismatch,
              cat("into a tile of layout ", layout, " needs an ", rank == 4 ? "NCHW" : "NCDHW", " tensor, not ",
                  call[kTensor].describe()));
  }
  call.require_same_dtype(kTile, kTensor);
  call.require_length(kOffsets, rank);
  refuse_negative_offsets(call, kOffsets);
}

const Family family([](Registry& registry) {
  registry.add({.name = "ir.load",
                .params = {tile("dst_tile").writes(), tensor("src_tensor").reads(), integers("offsets")},
                .cores = CoreKind::Cube,
                .pipe = Pipe::MTE2,
                .flow = Flow::Custom,
                .cost = Cost::Transfer,
                .traits = Trait::Convolves,
                .verify = verify_load,
                .run = run_load});
});

}  // namespace

std::optional<Operand> delegate_load(Call& call) {
  if (!call[kTile].is_convolution_tile()) return std::nullopt;
  if (!argument(call, "order").is_none()) call.fail(Code::InvalidArgument, "into a convolution tile takes no `order`");
  return call.builder.call("ir.load", {call[kTile], call[kTensor], call[kOffsets]});
}

void verify_image_store(const Call& call) {
  if (call.tile(1).space != Space::Acc) {
    call.fail(Code::MemorySpace, cat("to ", call[0].describe(), " needs a tile in L0C, not ", call[1].describe()),
              "to store from UB, leave the layout out of the tensor's annotation");
  }
  refuse_options(call, kOffsets + 1, "to an NCHW or NCDHW tensor");
  call.require_length(kOffsets, call[0].type().shape.size());
  refuse_negative_offsets(call, kOffsets);
}

Matrix image_window(Exec& exec) {
  const Shape2 valid = exec.tile(1).valid;
  if (valid.rows * valid.cols == 0) return {};
  const Volume tensor(exec, 0);
  tensor.require_room({1, valid.cols, 1, 1, 1});
  const int64_t room = tensor.left(kHeight) * tensor.shape[kWidth] - tensor.first[kWidth];
  if (valid.rows > room) {
    exec.fault(Code::OutOfBounds,
               cat("`store` covers ", valid.rows, " positions of an image of ", exec.name(0), ", which has ", room,
                   " from there"),
               "for a tail, call pl.set_validshape on the tile first");
  }
  return tensor.by_channels({}, kWidth, valid);
}

}  // namespace tilepipe::convolution
