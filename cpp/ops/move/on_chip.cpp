// `move` and `insert`: from one tile to another.
#include <algorithm>

#include "ir/provenance.h"
#include "layout/transfer.h"
#include "machine/geometry.h"
#include "ops/cube/phase.h"
#include "ops/move/fixpipe.h"
#include "ops/move/transfer_rules.h"
#include "ops/vector/mask.h"
#include "support/integers.h"

namespace tilepipe {
namespace {

using namespace param;

enum : uint8_t { kDst, kSrc, kOffset, kRelu, kScale, kPhase, kSplit };
constexpr FixpipeParams kFixpipe{kDst, kSrc, kRelu, kScale, kPhase};

enum : uint8_t { kMove, kInsert };

enum class Split : uint8_t { FirstCore, SecondCore, ByRows, ByColumns };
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

Split split_of(const Op& op) { return op.def->variant == kMove ? op.args[kSplit].as<Split>() : Split::FirstCore; }

// UB to L1 copies fractals as they are, so between NZ and ZN it is the transpose that arrives. Offsets then count along
// the source's axes.
bool flips(const Op& op) {
  const TileType& src = op.args[kSrc].tile();
  return op.pipe == Pipe::MTE3 && src.is_fractal() && op.args[kDst].tile().layout == transposed(src.layout);
}

// Whether the offset is a place in the destination. Otherwise it is one in the source.
bool inserts(const Op& op) {
  if (op.def->variant == kInsert || op.pipe == Pipe::MTE3) return true;
  const Shape2 dst = op.args[kDst].tile().shape;
  const Shape2 src = op.args[kSrc].tile().shape;
  return op.pipe != Pipe::MTE1 && split_of(op) <= Split::SecondCore && dst != src && dst.rows >= src.rows &&
         dst.cols >= src.cols;
}

void verify_dtypes(const Call& call) {
  if (call.tile(kSrc).space == Space::Acc) return;
  if (call.tile(kDst).space == Space::Bias && call[kDst].dtype() == DType::FP32) {
    call.require_dtype(kSrc, kFloats);
  } else if (call.op.pipe == Pipe::MTE1) {
    call.require_same_dtype(kDst, kSrc);
  } else {
    require_same_width(call, kDst, kSrc);
  }
}

void verify_move(Call& call) {
  const TileType& dst = call.tile(kDst);
  const TileType& src = call.tile(kSrc);
  const std::string route = cat("from ", info_of(src.space).hardware_name, " to ", info_of(dst.space).hardware_name);
  const auto* path =
      std::ranges::find_if(kPaths, [&](const Path& each) { return each.from == src.space && each.to.has(dst.space); });
  if (path == kPaths.end()) call.fail("memory-space", cat("has no path ", route));
  call.require_core(src.space == Space::Vec ? CoreKind::Vector : CoreKind::Cube, cat(route, " runs"));
  call.op.pipe = path->pipe;
  verify_fixpipe(call, kFixpipe);
  verify_dtypes(call);
  if (!call[kOffset].is_none()) call.require_length(kOffset, 2);
  for (const Operand& offset : call[kOffset].items()) {
    if (offset.known_integer().value_or(0) < 0)
      call.fail("out-of-bounds", cat("takes no negative offset, and has ", offset.describe()));
  }
  if (call.op.pipe == Pipe::MTE3 && !flips(call.op) && !src.has_layout(dst.layout)) {
    call.fail("layout-mismatch",
              cat(route, " keeps the layout, but ", call.name(kSrc), " is ", src.layout, " and ", call.name(kDst),
                  " is ", dst.layout),
              "convert it first, with pl.move to a UB tile of that layout");
  }
  if (call.op.def->variant == kInsert || call[kSplit].is_none()) return;
  if (src.space != Space::Acc || dst.space != Space::Vec)
    call.fail("invalid-argument", cat("takes `acc_to_vec_mode` only from L0C to UB, not ", route));
  if (split_of(call.op) >= Split::ByRows && call[kScale].is(Kind::Tile))
    call.fail("invalid-argument", "with a scale tile can feed only one vector core");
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
  const Shape2 src = op.args[kSrc].tile().shape;
  const bool has_offset = !op.args[kOffset].is_none();
  if (op.pipe == Pipe::MTE1 || (has_offset && split_of(op) <= Split::SecondCore)) return {dst_valid, offset, src};
  if (op.args[kSrc].tile().space == Space::Acc) return {src_valid, offset, src};
  return {{std::min(dst_valid.rows, src_valid.rows), std::min(dst_valid.cols, src_valid.cols)}, offset, src};
}

void verify_placement(const Op& op, const Provenance& provenance) {
  const auto dst = provenance.valid_shape(op.args[kDst].value());
  const auto src = provenance.valid_shape(op.args[kSrc].value());
  if (!src || (!dst && !inserts(op))) return;
  // An unknown offset is at best 0.
  auto offset = [&](int axis) {
    return op.args[kOffset].is_none() ? 0 : op.args[kOffset].items()[axis].known_integer().value_or(0);
  };
  const Placement placement = place(op, {offset(0), offset(1)}, dst.value_or(Shape2{}), *src);
  if (placement.fits()) return;
  const int whole = inserts(op) ? kDst : kSrc;
  refuse(op.location, "out-of-bounds", placement.text(op, op.args[whole].name_or(op.def->params[whole].name)));
}

struct Ends {
  Matrix dst, src;
};

Ends find_ends(Exec& exec) {
  const Op& op = exec.op();
  const Shape2 offset = exec.has(kOffset) ? Shape2{exec.integer(kOffset, 0), exec.integer(kOffset, 1)} : Shape2{};
  const Placement placement = place(op, offset, exec.tile(kDst).valid, exec.tile(kSrc).valid);
  const auto [rows, cols] = placement.extent;
  if (rows * cols == 0) return {};
  if (!placement.fits()) exec.fault("out-of-bounds", placement.text(op, exec.name(inserts(op) ? kDst : kSrc)));
  Matrix dst = exec.matrix(kDst, split_of(op) == Split::SecondCore ? 1 : 0);
  if (flips(op)) dst = dst.transposed();
  const Matrix src = exec.matrix(kSrc);
  if (inserts(op)) return {dst.window(offset.rows, offset.cols, rows, cols), src.resized(rows, cols)};
  return {dst.resized(rows, cols), src.window(offset.rows, offset.cols, rows, cols)};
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
  fixpipe.apply(first_dst, src.resized(first_dst.rows, first_dst.cols));
  fixpipe.apply(second_dst, src.window(second.rows, second.cols, rest.rows, rest.cols), second.cols);
}

bool gate_move(Exec& exec, std::string* why_not) {
  return !is_phased(exec, kPhase) || phase_allows(exec, find_ends(exec).src, why_not);
}

void run_move(Exec& exec) {
  if (exec.event.pipe == Pipe::V) overwrite_mask(exec);
  auto [dst, src] = find_ends(exec);
  if (src.empty()) return;
  take_phase(exec, kPhase, src);
  src = exec.read(src);
  if (split_of(exec.op()) >= Split::ByRows) {
    run_split(exec, src);
  } else if (exec[kSrc].tile().space == Space::Acc) {
    const Fixpipe fixpipe(exec, kFixpipe, src.cols);
    fixpipe.apply(exec.write(dst), src);
  } else if (bits_of(dst.dtype) == bits_of(src.dtype)) {
    copy(exec.write(dst), src);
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
                  .verify = verify_move,
                  .verify_late = verify_placement,
                  .gate = gate_move,
                  .run = run_move});
  };
  const Param dst = tile("dst_tile").writes();
  const Param src = tile("src_tile").reads();
  add("move", "Copies a tile, or its part at `offset`, to another memory or layout.", kMove,
      {dst, src, integers("offset").optional(), relu_param(), scale_param(), read_phase_param(),
       choice("acc_to_vec_mode", kSplitMode).keyword().optional()});
  add("insert", "Copies a tile into a larger one, at `offset`.", kInsert,
      {dst.in({Space::Mat, Space::Vec}), src.in({Space::Vec, Space::Acc}), integers("offset"), relu_param(),
       scale_param(), read_phase_param()});
});

}  // namespace
}  // namespace tilepipe
