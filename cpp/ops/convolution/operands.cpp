// From the tiles of a convolution in L1 to the operands of its matmul.
#include <algorithm>
#include <cstring>

#include "ir/geometry.h"
#include "layout/transfer.h"
#include "ops/convolution/convolution.h"
#include "ops/move/transfer_rules.h"

namespace tilepipe::convolution {
namespace {

using namespace param;

enum : uint8_t { kDst, kSrc };

void warn_unless_aligned(Exec& exec, std::string_view what, int64_t position, int64_t unit) {
  if (position % unit == 0) return;
  exec.report(Severity::Warning, Code::Misaligned,
              cat("`", exec.op().short_name(), "` starts at ", what, " ", position,
                  ", but the device moves whole blocks of ", unit));
}

enum : uint8_t { kOffset = 2 };

void verify_filter_move(Call& call) {
  call.require_same_dtype(kDst, kSrc);
  call.require_length(kOffset, 2);
  refuse_negative_offsets(call, kOffset);
}

void run_filter_move(Exec& exec) {
  const Extents6 valid = valid_extents(exec, kSrc);
  const Filters filters = Filters::of(valid);
  const int64_t unit = valid[-1];
  const Shape2 whole{filters.blocks * unit, filters.count};
  const Shape2 first{exec.integer(kOffset, 0), exec.integer(kOffset, 1)};
  Shape2 extent = exec.tile(kDst).valid;
  if (extent.rows * extent.cols == 0) return;
  if (first.rows < 0 || first.cols < 0 || first.rows > whole.rows - extent.rows ||
      first.cols > whole.cols - extent.cols) {
    exec.fault(Code::OutOfBounds, cat("`move` covers ", extent.text(), " elements from ", first.text(), " of ",
                                      exec.name(kSrc), ", whose filters make a matrix of ", whole.text()));
  }
  warn_unless_aligned(exec, "row", first.rows, unit);
  warn_unless_aligned(exec, "filter", first.cols, kFractalRows);
  Matrix matrix = exec.matrix(kSrc);
  matrix.row = Axis::blocked(unit, 1, filters.count * unit);
  matrix.col = {unit};
  const Matrix source = exec.read(matrix.window(first.rows, first.cols, extent.rows, extent.cols));
  copy(exec.write_part(kDst, exec.matrix(kDst)), source);
}

enum : uint8_t { kConfig = 2, kFirstRow, kFirstColumn };

// The leaves of a configuration. Each pair is height and width, and the padding is top, bottom, left and right.
enum : uint8_t { kKernel = 0, kStride = 2, kDilation = 4, kPadding = 6, kPadValue = 10 };
constexpr int64_t kMaxPadding = 255;

Operand expand_config(Call& call) {
  constexpr std::array<int64_t, 4> kLargest{255, 63, 63, kMaxPadding};
  std::vector<Operand> leaves;
  for (int i = 0; i < std::ssize(kLargest); ++i) {
    const bool is_padding = std::ssize(leaves) == kPadding;
    call.require_length(i, is_padding ? 4 : 2);
    for (const Operand& item : call[i].items()) {
      const int64_t least = is_padding ? 0 : 1, known = item.known_integer().value_or(least);
      if (known < least || known > kLargest[i])
        call.fail(Code::InvalidArgument,
                  cat("needs `", call.op.def->params[i].name, "` from ", least, " to ", kLargest[i], ", not ", known));
      leaves.push_back(item);
    }
  }
  leaves.push_back(call.op.args.back());
  return leaves;
}

void verify_img2col(Call& call) {
  std::vector<Operand> leaves = call[kConfig].items();
  if (leaves.size() != kPadValue + 1 || !std::ranges::all_of(leaves, &Operand::is_scalar))
    call.fail(Code::TypeMismatch, cat("needs `config` to be a pl.Img2ColConfig, not ", call[kConfig].describe()));
  // A plain list of that length has not been checked.
  auto part = [&](int first, int end) { return Operand(std::vector(leaves.begin() + first, leaves.begin() + end)); };
  call.builder.call("ir.Img2ColConfig", {part(kKernel, kStride), part(kStride, kDilation), part(kDilation, kPadding),
                                         part(kPadding, kPadValue), leaves.back()});
  leaves.back() = call.builder.cast(leaves.back(), call[kDst].dtype());
  call.op.args[kConfig] = std::move(leaves);
  call.require_layout(kSrc, kImageLayouts);
  call.require_layout(kDst, Layout::NZ);
  call.require_same_dtype(kDst, kSrc);
  if (const Shape2 shape = call.tile(kDst).shape; shape.rows % kFractalRows != 0)
    call.fail(Code::ShapeMismatch,
              cat("needs ", call.name(kDst), " to have a multiple of ", kFractalRows, " rows, not ", shape.text()));
  for (const int position : {kFirstRow, kFirstColumn}) call.require_range(position, 0, INT32_MAX, Code::OutOfBounds);
}

// How the window slides along the height or the width.
struct Slide {
  int64_t size, kernel, stride, dilation, before, positions;

  static Slide of(const Exec& exec, int axis, int64_t size) {
    auto number = [&](int leaf) { return exec.integer(kConfig, leaf); };
    Slide slide{size, number(kKernel + axis), number(kStride + axis), number(kDilation + axis),
                number(kPadding + 2 * axis) & kMaxPadding};
    const int64_t room =
        size + slide.before + (number(kPadding + 2 * axis + 1) & kMaxPadding) - slide.dilation * (slide.kernel - 1);
    slide.positions = room > 0 ? (room - 1) / slide.stride + 1 : 0;
    return slide;
  }
  // -1 in the padding.
  int64_t source(int64_t position, int64_t tap) const {
    const int64_t index = position * stride + tap * dilation - before;
    return index >= 0 && index < size ? index : -1;
  }
};

class Unfolding {
 public:
  explicit Unfolding(Exec& exec)
      : exec_(exec),
        valid_(valid_extents(exec, kSrc)),
        images_(Images::of(valid_)),
        down_(Slide::of(exec, 0, images_.height)),
        across_(Slide::of(exec, 1, images_.width)),
        first_{exec.integer_within(kFirstRow, 0, INT32_MAX, Code::OutOfBounds),
               exec.integer_within(kFirstColumn, 0, INT32_MAX, Code::OutOfBounds)} {}

  void run() {
    const Matrix target = exec_.matrix(kDst);
    if (target.empty()) return;
    check(target.cols);
    const Matrix src = exec_.access(kSrc);
    const Matrix dst = exec_.write_part(kDst, target);
    const int64_t rows = std::clamp<int64_t>(down_.positions * across_.positions - first_.rows, 0, dst.rows);
    const Matrix rest = dst.window(rows, 0, dst.rows - rows, dst.cols);
    fill(dst, exec_.bits(kConfig, kPadValue));
    if (!rest.empty()) fill(rest, 0x0101 * static_cast<uint64_t>(fresh_byte));
    const bool is_followed = exec_.is_followed(src);
    for (int64_t col = 0; col < dst.cols;) {
      const int64_t channel = (first_.cols + col) % src.cols;
      const int64_t length = std::min(src.cols - channel, dst.col.run(col, dst.cols));
      for (int64_t row = 0; row < rows; ++row) {
        const int64_t from = source_row(first_.rows + row, (first_.cols + col) / src.cols);
        if (from < 0) continue;
        std::memcpy(dst.at(row, col), src.at(from, channel), bytes_of(src.dtype, length));
        if (is_followed) exec_.carry(dst.window(row, col, 1, length), src.window(from, channel, 1, length), Flow::Copy);
      }
      col += length;
    }
    exec_.leave_junk(rest);
  }

 private:
  void check(int64_t cols) const {
    if (images_.count * images_.depth != 1)
      exec_.fault(Code::ShapeMismatch, cat("`img2col` unfolds one plane of one image, but the valid shape of ",
                                           exec_.name(kSrc), " is ", list_text(valid_.list())));
    if (down_.positions * across_.positions == 0)
      exec_.fault(Code::ShapeMismatch, cat("the window of `img2col` is larger than the padded image of ",
                                           Shape2{images_.height, images_.width}.text()));
    const int64_t columns = images_.channel_blocks * down_.kernel * across_.kernel * valid_[-1];
    if (first_.cols > columns - cols) {
      exec_.fault(
          Code::OutOfBounds,
          cat("`img2col` covers columns ", first_.cols, "..", first_.cols + cols, " of a matrix that has ", columns),
          "for a tail, call pl.set_validshape on the destination first");
    }
    warn_unless_aligned(exec_, "column", first_.cols, valid_[-1]);
  }

  // In the flat source, or -1 in the padding. `block` counts the blocks of C0 columns.
  int64_t source_row(int64_t position, int64_t block) const {
    const int64_t row = down_.source(position / across_.positions, block / across_.kernel % down_.kernel);
    const int64_t col = across_.source(position % across_.positions, block % across_.kernel);
    if (row < 0 || col < 0) return -1;
    return (block / (across_.kernel * down_.kernel) * images_.height + row) * images_.width + col;
  }

  Exec& exec_;
  const Extents6 valid_;
  const Images images_;
  const Slide down_, across_;
  const Shape2 first_;
};

const Family family([](Registry& registry) {
  registry.add({.name = "ir.move",
                .params = {tile("dst_tile").writes().in(Space::Right), tile("src_tile").reads(), integers("offset")},
                .cores = CoreKind::Cube,
                .pipe = Pipe::MTE1,
                .flow = Flow::Copy,
                .cost = Cost::Transfer,
                .traits = Trait::Convolves,
                .verify = verify_filter_move,
                .run = run_filter_move});
  registry.add({.name = "ir.Img2ColConfig",
                .params = {integers("kernel").constant(), integers("stride").constant(),
                           integers("dilation").constant(), integers("padding"), scalar("pad_value")},
                .expand = expand_config});
  const DTypeSet halves{DType::FP16, DType::BF16};
  registry.add(
      {.name = "img2col",
       .doc = "Unfolds the windows of an image into the rows of a matrix, from row `pos_m` and column `pos_k` on.",
       .params = {tile("dst_tile").writes().in(Space::Left).of(halves).by_position(),
                  tile("src_tile").reads().in(Space::Mat).of(halves).by_position(),
                  Param{"config", Kind::List}.keyword(), integer("pos_m").keyword(), integer("pos_k").keyword()},
       .cores = CoreKind::Cube,
       .pipe = Pipe::MTE1,
       .flow = Flow::Custom,
       .cost = Cost::Transfer,
       .traits = Trait::Convolves,
       .verify = verify_img2col,
       .run = [](Exec& exec) { Unfolding(exec).run(); }});
});

}  // namespace

std::optional<Operand> delegate_move(Call& call) {
  if (!call[kSrc].is_convolution_tile() || !kFilterLayouts.has(call.tile(kSrc).layout)) return std::nullopt;
  refuse_options(call, kOffset + 1, "of filters");
  if (call[kOffset].is_none())
    call.fail(Code::InvalidArgument, "of filters needs an offset", "pass [0, 0] for all of them");
  return call.builder.call("ir.move", {call[kDst], call[kSrc], call[kOffset]});
}

}  // namespace tilepipe::convolution
