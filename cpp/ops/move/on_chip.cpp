// `move` and `insert`: from one tile to another.
#include <algorithm>

#include "ir/geometry.h"
#include "ir/provenance.h"
#include "layout/transfer.h"
#include "ops/convolution/convolution.h"
#include "ops/cube/phase.h"
#include "ops/move/fixpipe.h"
#include "ops/move/route.h"
#include "ops/move/rules.h"
#include "ops/move/transfer_rules.h"
#include "ops/vector/operands.h"
#include "support/integers.h"

namespace tilepipe {
namespace {

using namespace param;
using namespace route;

constexpr FixpipeParams kFixpipe{kDst, kSrc, kRelu, kScale, kPhase};

const EnumDef kSplitMode{"AccToVecMode", {"SingleModeVec0", "SingleModeVec1", "DualModeSplitM", "DualModeSplitN"}};

struct Path {
  Space from;
  SpaceSet to;
  Pipe pipe;
};
constexpr std::array<Path, 5> kPaths{{
    {Space::Vec, Space::Vec, Pipe::V},
    {Space::Vec, Space::Mat, Pipe::MTE3},
    {Space::Mat, {Space::Left, Space::Right, Space::Bias, Space::ScaleLeft, Space::ScaleRight}, Pipe::MTE1},
    {Space::Mat, Space::Scaling, Pipe::FIX},
    {Space::Acc, {Space::Vec, Space::Mat}, Pipe::FIX},
}};

// As the operation reads it.
Shape2 source_shape(const Op& op) {
  const Shape2 shape = op.args[kSrc].tile().shape;
  return op.def->variant == kTransposingMove ? shape.transposed() : shape;
}

void verify_dtypes(const Call& call) {
  const Space target = call.tile(kDst).space;
  if (call.tile(kSrc).space == Space::Acc) return;
  if (target == Space::Bias) call.require_dtype(kDst, {DType::FP32, DType::Int32});
  if (target == Space::ScaleLeft || target == Space::ScaleRight) call.require_dtype(kDst, DType::FP8E8M0);
  if (target == Space::Bias && call[kDst].dtype() == DType::FP32) {
    call.require_dtype(kSrc, kFloats);
  } else if (call.op.pipe == Pipe::MTE1) {
    call.require_same_dtype(kDst, kSrc);
  } else {
    require_same_width(call, kDst, kSrc);
  }
}

void verify_layouts(const Call& call, const std::string& route) {
  const TileType& dst = call.tile(kDst);
  const TileType& src = call.tile(kSrc);
  if (dst.space == Space::ScaleLeft || dst.space == Space::ScaleRight) call.require_layout(kSrc, dst.layout);
  if (dst.space == Space::Bias && dst.shape.rows != 1)
    call.fail(Code::ShapeMismatch, cat(route, " takes one row, but ", call.name(kDst), " is ", dst.shape.text()));
  if (src.space == Space::Acc) {
    using enum Layout;
    call.require_layout(kDst, dst.space == Space::Mat              ? EnumSet<Layout>{NZ}
                              : split_of(call.op) >= Split::ByRows ? EnumSet<Layout>{ND, NZ}
                                                                   : EnumSet<Layout>{ND, DN, NZ});
    require_whole_units(call, kDst);
  }
  if (call.op.pipe != Pipe::MTE3 || flips(call.op) || src.has_layout(dst.layout)) return;
  const std::string problem = cat(route, " keeps the layout, but ", call.name(kSrc), " is ", src.layout, " and ",
                                  call.name(kDst), " is ", dst.layout);
  const char* help = "convert it first, with pl.move to a UB tile of that layout";
  if (!copies_bytes(call.op) || src.bytes() > dst.bytes()) call.fail(Code::LayoutMismatch, problem, help);
  call.builder.remark(Severity::Warning, Code::LayoutMismatch, cat("`move` ", problem), help);
}

void verify_move(Call& call) {
  if (inserts(call.op)) call.op.traits = Trait::WritesPart;
  const TileType& dst = call.tile(kDst);
  const TileType& src = call.tile(kSrc);
  const std::string route = cat("from ", info_of(src.space).hardware_name, " to ", info_of(dst.space).hardware_name);
  const auto* path =
      std::ranges::find_if(kPaths, [&](const Path& each) { return each.from == src.space && each.to.has(dst.space); });
  if (path == kPaths.end()) call.fail(Code::MemorySpace, cat("has no path ", route));
  call.require_core(src.space == Space::Vec ? CoreKind::Vector : CoreKind::Cube, cat(route, " runs"));
  call.op.pipe = path->pipe;
  verify_fixpipe(call, kFixpipe);
  verify_dtypes(call);
  if (!call[kOffset].is_none()) call.require_length(kOffset, 2);
  refuse_negative_offsets(call, kOffset);
  verify_layouts(call, route);
  if (call.op.def->variant != kMove || call[kSplit].is_none()) return;
  if (src.space != Space::Acc || dst.space != Space::Vec)
    call.fail(Code::InvalidArgument, cat("takes `acc_to_vec_mode` only from L0C to UB, not ", route));
  if (split_of(call.op) >= Split::ByRows && call[kScale].is(Kind::Tile))
    call.fail(Code::InvalidArgument, "with a scale tile can feed only one vector core");
}

// What is moved: `extent` elements at `offset` of the tile that is `room` large.
struct Placement {
  Shape2 extent, offset, room;

  bool fits() const {
    return offset.rows >= 0 && offset.cols >= 0 && offset.rows <= room.rows - extent.rows &&
           offset.cols <= room.cols - extent.cols;
  }
  std::string text(const Op& op, const std::string& tile) const {
    return cat("`", op.short_name(), "` covers ", extent.text(), " elements from ", offset.text(), " of ", tile,
               ", which is ", room.text());
  }
};

Placement place(const Op& op, Shape2 offset, Shape2 dst_valid, Shape2 src_valid) {
  const Shape2 dst = op.args[kDst].tile().shape;
  if (inserts(op)) return {src_valid, offset, flips(op) ? dst.transposed() : dst};
  const Shape2 src = source_shape(op);
  const bool has_offset = !op.args[kOffset].is_none();
  if (op.pipe == Pipe::MTE1 || (has_offset && split_of(op) <= Split::SecondCore)) return {dst_valid, offset, src};
  if (op.args[kSrc].tile().space == Space::Acc) return {src_valid, offset, src};
  return {{std::min(dst_valid.rows, src_valid.rows), std::min(dst_valid.cols, src_valid.cols)}, offset, src};
}

void verify_placement(const Op& op, const Provenance& provenance) {
  const auto dst = provenance.valid_shape(op.args[kDst].value());
  const auto src = provenance.valid_shape(op.args[kSrc].value());
  if (!src || (!dst && !inserts(op)) || copies_bytes(op)) return;
  // An unknown offset is at best 0.
  auto offset = [&](int axis) {
    return op.args[kOffset].is_none() ? 0 : op.args[kOffset].items()[axis].known_integer().value_or(0);
  };
  const Placement placement = place(op, {offset(0), offset(1)}, dst.value_or(Shape2{}), *src);
  if (placement.fits()) return;
  const int whole = inserts(op) ? kDst : kSrc;
  refuse(op.location, Code::OutOfBounds, placement.text(op, op.args[whole].name_or(op.def->params[whole].name)));
}

// An operand goes to L0 in whole 32-byte blocks, and so brings along the zeros that a load put after its valid part.
Shape2 in_whole_blocks(const Matrix& dst, const Matrix& src, Shape2 most) {
  if (src.col.stride != 1) return in_whole_blocks(dst.transposed(), src.transposed(), most.transposed()).transposed();
  const int64_t unit = std::min<int64_t>(unit_elements(src.dtype), dst.col.block != 0 ? dst.col.block : kFractalRows);
  return {src.rows, completed(src.cols, 0, unit, most.cols)};
}

struct Ends {
  Matrix dst, src;
  // Where `src` starts in its tile.
  Shape2 src_offset;
};

Ends find_ends(Exec& exec) {
  const Op& op = exec.op();
  const Shape2 offset = exec.has(kOffset) ? Shape2{exec.integer(kOffset, 0), exec.integer(kOffset, 1)} : Shape2{};
  Placement placement = place(op, offset, exec.tile(kDst).valid, exec.tile(kSrc).valid);
  const auto [rows, cols] = placement.extent;
  if (rows * cols == 0) return {};
  const int whole = inserts(op) ? kDst : kSrc;
  Shape2 corner{exec.tile(whole).first_row, exec.tile(whole).first_col};
  if ((flips(op) && whole == kDst) || op.def->variant == kTransposingMove) corner = corner.transposed();
  placement.room = {placement.room.rows - corner.rows, placement.room.cols - corner.cols};
  if (!placement.fits()) exec.fault(Code::OutOfBounds, placement.text(op, exec.name(whole)));

  Matrix dst = exec.matrix(kDst, split_of(op) == Split::SecondCore ? 1 : 0);
  Matrix src = exec.matrix(kSrc);
  if (flips(op)) dst = dst.transposed();
  if (op.def->variant == kTransposingMove) src = src.transposed();
  if (whole == kDst) return {dst.window(offset.rows, offset.cols, rows, cols), src.resized(rows, cols)};
  src = src.window(offset.rows, offset.cols, rows, cols);
  Shape2 extent = placement.extent;
  const TileType& target = op.args[kDst].tile();
  if (SpaceSet{Space::Left, Space::Right}.has(target.space) && op.args[kSrc].tile().is_fractal()) {
    const Shape2 most{std::min(target.shape.rows, placement.room.rows - offset.rows),
                      std::min(target.shape.cols, placement.room.cols - offset.cols)};
    // A tile that is not compact is filled whole, and some kernels set its valid shape only after the move.
    extent = target.compact == Compact::Off ? most : in_whole_blocks(dst, src, most);
  }
  return {dst.resized(extent.rows, extent.cols), src.resized(extent.rows, extent.cols), offset};
}

// What leaves L0C is not cut to the tile that receives it.
void check_room(Exec& exec, const Matrix& dst) {
  const Shape2 shape = exec[kDst].tile().shape;
  if (dst.rows <= shape.rows && dst.cols <= shape.cols) return;
  exec.report(Severity::Error, Code::OutOfBounds,
              cat("`", exec.op().short_name(), "` writes ", Shape2{dst.rows, dst.cols}.text(), " elements to ",
                  exec.name(kDst), ", which is ", shape.text()),
              "the valid shape of the source sets how much is moved");
}

// Each vector core gets half, at the same address.
void run_split(Exec& exec, const Matrix& src) {
  const bool by_rows = split_of(exec.op()) == Split::ByRows;
  const Shape2 half =
      by_rows ? Shape2{ceil_div(src.rows, 2), src.cols} : Shape2{src.rows, round_up(src.cols, 2 * kFractalRows) / 2};
  const Shape2 second = by_rows ? Shape2{half.rows, 0} : Shape2{0, half.cols};
  const Shape2 rest{src.rows - second.rows, src.cols - second.cols};
  const Fixpipe fixpipe(exec, kFixpipe, src.cols);
  const Matrix first_dst = exec.write(exec.matrix(kDst, 0).resized(half.rows, std::min(half.cols, src.cols)));
  const Matrix second_dst = exec.write(exec.matrix(kDst, 1).resized(rest.rows, rest.cols));
  check_room(exec, first_dst);
  fixpipe.apply(first_dst, src.resized(first_dst.rows, first_dst.cols));
  fixpipe.apply(second_dst, src.window(second.rows, second.cols, rest.rows, rest.cols), second.cols);
}

void run_byte_copy(Exec& exec) {
  const Shape2 valid = exec.tile(kSrc).valid;
  auto as_line = [&](Matrix tile) {
    tile.origin = tile.index(0, 0);
    tile.row = {0};
    tile.col = {1};
    return tile.resized(1, valid.rows * valid.cols);
  };
  const Matrix src = exec.read(as_line(exec.matrix(kSrc)));
  copy(exec.write(as_line(exec.matrix(kDst))), src);
}

bool gate_move(Exec& exec, std::string* why_not) {
  return !is_phased(exec, kPhase) || phase_allows(exec, find_ends(exec).src, why_not);
}

void run_move(Exec& exec) {
  if (exec.event.pipe == Pipe::V) overwrite_mask(exec);
  if (copies_bytes(exec.op())) {
    run_byte_copy(exec);
    return;
  }
  auto [dst, src, src_offset] = find_ends(exec);
  if (src.empty()) return;
  if (exec.event.pipe == Pipe::MTE3) check_start(exec, kSrc, exec.matrix(kSrc));
  take_phase(exec, kPhase, src);
  src = exec.read_part(kSrc, src, src_offset);
  if (split_of(exec.op()) >= Split::ByRows) {
    run_split(exec, src);
  } else if (exec[kSrc].tile().space == Space::Acc) {
    check_room(exec, dst);
    const Fixpipe fixpipe(exec, kFixpipe, src.cols);
    fixpipe.apply(exec.write(dst), src);
  } else if (bits_of(dst.dtype) == bits_of(src.dtype)) {
    copy(exec.write_part(kDst, dst), src);
  } else {
    convert(exec.write(dst), src);
  }
}

const Family family([](Registry& registry) {
  auto add = [&](std::string_view name, std::string_view doc, int variant, std::vector<Param> params) {
    registry.add({.name = name,
                  .doc = doc,
                  .params = std::move(params),
                  .pipe = Pipe::MTE1,
                  .flow = Flow::Copy,
                  .cost = Cost::Transfer,
                  .variant = variant,
                  .delegate = variant == kMove ? convolution::delegate_move : nullptr,
                  .verify = verify_move,
                  .verify_late = verify_placement,
                  .gate = gate_move,
                  .run = run_move,
                  .rules = variant == kTransposingMove ? transposing_move_rules() : tile_transfer_rules()});
  };
  const Param dst = tile("dst_tile").writes().by_position();
  const Param src = tile("src_tile").reads().by_position();
  add("move", "Copies a tile, or its part at `offset`, to another memory or layout.", kMove,
      {dst, src, integers("offset").optional(), relu_param(), scale_param(), read_phase_param().only_in(kToday),
       choice("acc_to_vec_mode", kSplitMode).keyword().optional()});
  add("insert", "Copies a tile into a larger one, at `offset`.", kInsert,
      {dst.in({Space::Mat, Space::Vec}).by_position(kAugust), src.in({Space::Vec, Space::Acc}).by_position(kAugust),
       integers("offset"), relu_param().only_in(kToday), scale_param().only_in(kToday),
       read_phase_param().only_in(kToday)});
  add("ir.transposing_move", "", kTransposingMove,
      {dst, src, integers("offset").optional(), relu_param(), scale_param(), read_phase_param()});
});

}  // namespace
}  // namespace tilepipe
