// Padding, index sequences and transposition.
#include <algorithm>

#include "ir/geometry.h"
#include "layout/transfer.h"
#include "ops/move/padding.h"
#include "ops/rearrange/common.h"
#include "ops/vector/rules.h"
#include "support/integers.h"

namespace tilepipe::rearrange {
namespace {

using namespace param;

enum : uint8_t { kOut, kSrc, kMode };
enum : uint8_t { kStart = 1 };

enum class FillMode : uint8_t { Normal, Expand, InPlace };
const EnumDef kFillPadMode{"FillPadMode", {"NORMAL", "EXPAND", "INPLACE"}};

void verify_fillpad_in_l1(Call& call) {
  call.require_core(CoreKind::Cube, "of a tile in L1 runs");
  call.op.pipe = Pipe::MTE2;
  if (call[kMode].as<FillMode>() == FillMode::Expand) call.fail(Code::Unsupported, "cannot expand a tile in L1");
  call.require_layout(kOut, Layout::NZ);
  const TileType& out = call.tile(kOut);
  if (!out.differs_only_in_valid_shape(call.tile(kSrc)) || out.valid != call.tile(kSrc).valid)
    call.fail(Code::TypeMismatch, "in L1 needs two tiles of one TileType");
  if (call.tile(kOut).pad > Pad::Zero) call.fail(Code::InvalidArgument, "in L1 can pad only with zeros");
}

void verify_fillpad(Call& call) {
  const TileType& out = call.tile(kOut);
  const TileType& src = call.tile(kSrc);
  if (out.space != src.space) {
    call.fail(Code::MemorySpace, cat("needs both tiles in one memory, not in ", out.space, " and ", src.space));
  }
  if (out.space == Space::Mat) {
    verify_fillpad_in_l1(call);
    return;
  }
  call.require_core(CoreKind::Vector, "of a tile in UB runs");
  call.require_layout(kOut, {Layout::ND, Layout::DN});
  call.require_layout(kSrc, out.layout);
  require_same_width(call, kOut, kSrc);
  if (out.pad == Pad::None) {
    call.fail(Code::InvalidArgument, cat("needs ", call.name(kOut), " to have a pad value"),
              "give its TileType pad=pl.TilePad.zero, max or min");
  }
  const bool fits = out.shape.rows >= src.shape.rows && out.shape.cols >= src.shape.cols;
  if (!fits || (call[kMode].as<FillMode>() != FillMode::Expand && out.shape != src.shape)) {
    call.fail(Code::ShapeMismatch, cat("cannot pad a tile of ", src.shape.text(), " to ", out.shape.text()),
              fits ? "pass mode=pl.FillPadMode.EXPAND" : "");
  }
}

void run_fillpad(Exec& exec) {
  const TileType& type = exec[kOut].tile();
  if (type.space == Space::Vec) overwrite_mask(exec);
  Shape2 room = room_of(exec, kOut);
  // A compact tile stores only the rows of its valid fractals.
  if (tile_geometry(type, type.shape).col.block_stride != exec.matrix(kOut).col.block_stride && type.is_fractal())
    room.rows = std::min(room.rows, round_up(exec.tile(kOut).packed.rows, kFractalRows));
  const Matrix out = exec.matrix(kOut).resized(room.rows, room.cols);
  const Matrix src = exec.matrix(kSrc);
  if (src.rows > room.rows || src.cols > room.cols) {
    exec.fault(Code::OutOfBounds, cat("`fillpad` copies ", exec.tile(kSrc).valid.text(), " elements, but ",
                                      exec.name(kOut), " has room for ", room.text()));
  }
  const bool aliases = out.address == src.address && out.origin == src.origin;
  const FillMode mode = exec[kMode].as<FillMode>();
  if (mode == FillMode::InPlace && !aliases) {
    exec.fault(Code::InvalidArgument, cat("`fillpad` in place needs one address, but ", exec.name(kOut), " is at ",
                                          hex(out.address), " and ", exec.name(kSrc), " at ", hex(src.address)));
  }
  if (mode != FillMode::InPlace && aliases && type.space == Space::Vec) {
    exec.report(Severity::Error, Code::InvalidArgument, "`fillpad` needs its tiles at different addresses",
                "pass mode=pl.FillPadMode.INPLACE");
  }
  const bool copies = !src.empty() && (!aliases || mode == FillMode::Expand);
  const Matrix from = copies ? exec.read(src) : Matrix{};
  const Matrix to = copies ? exec.write(out.resized(src.rows, src.cols)) : Matrix{};
  const Matrix right = exec.write(out.window(0, src.cols, src.rows, room.cols - src.cols));
  const Matrix below = exec.write(out.window(src.rows, 0, room.rows - src.rows, room.cols));
  if (copies) {
    exec.carry(to, from, Flow::Copy);
    copy(to, from);
  }
  for (const Matrix& padding : {right, below}) {
    if (!padding.empty()) fill(padding, padding_of(type));
  }
}

void verify_fill_index(Call& call) {
  require_row_major(call);
  if (const Shape2 shape = call.tile(kOut).shape; shape.rows != 1)
    call.fail(Code::ShapeMismatch, cat("needs ", call.name(kOut), " to have one row, not the shape ", shape.text()));
}

void run_fill_index(Exec& exec) {
  overwrite_mask(exec);
  const Matrix out = exec.access(kOut, {1, exec.tile(kOut).valid.cols});
  const uint64_t start = exec.bits(kStart);
  for (int64_t col = 0; col < out.cols; ++col) out.set(0, col, start + col);
}

void verify_transpose(Call& call) {
  require_row_major(call);
  call.require_same_dtype(kOut, kSrc);
  for (const int index : {kOut, kSrc}) {
    const TileType& type = call.tile(index);
    const int64_t bytes = bytes_of(type.dtype, type.shape.cols);
    if (bytes % 32 != 0)
      call.fail(Code::Misaligned, cat("needs rows of a multiple of 32 bytes, but ", call.name(index), " has ", bytes));
  }
}

void run_transpose(Exec& exec) {
  overwrite_mask(exec);
  const Matrix src = exec.read(exec.matrix(kSrc).transposed());
  const Matrix place = exec.matrix(kOut);
  if (src.empty()) return;
  if (place.address == src.address && place.origin == src.origin) {
    exec.fault(Code::InvalidArgument, cat("`transpose` cannot work in place on ", exec.name(kOut)),
               "give the result a tile of its own");
  }
  copy(exec.access(kOut, {src.rows, src.cols}), src);
}

const Family family([](Registry& registry) {
  auto paddable = [](std::string_view name) { return tile(name).in({Space::Vec, Space::Mat}).of(kMovable - kLongs); };
  registry.add({.name = "fillpad",
                .doc = "Copies the valid part of `src`, and fills the rest of `out` with the pad value of its type.",
                .params = {paddable("out").writes(), paddable("src").reads(),
                           choice("mode", kFillPadMode).keyword().defaults_to(FillMode::Normal)},
                .pipe = Pipe::V,
                .flow = Flow::Custom,
                .cost = Cost::Vector,
                .verify = verify_fillpad,
                .run = run_fillpad,
                .rules = {&kPaddedRows}});
  add_tile_operation(registry,
                     {.name = "fill_index",
                      .doc = "Fills a row with the integers from `start` upwards.",
                      .params = {ub_tile("out", {DType::Int16, DType::UInt16, DType::Int32, DType::UInt32}).writes(),
                                 integer("start")},
                      .cost = Cost::Vector,
                      .verify = verify_fill_index,
                      .run = run_fill_index});
  add_tile_operation(registry, {.name = "transpose",
                                .doc = "Writes the transpose of the valid part of `src`.",
                                .params = {ub_tile("out", kArithmetic - kLongs).writes(),
                                           ub_tile("src", kArithmetic - kLongs).reads()},
                                .flow = Flow::Copy,
                                .cost = Cost::Indexed,
                                .verify = verify_transpose,
                                .run = run_transpose,
                                .rules = {&kNoColumnSource, &kTransposeOverSource}});
});

}  // namespace
}  // namespace tilepipe::rearrange
