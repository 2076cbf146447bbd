// Portability rules for `move` and `insert`, apart from those for what leaves L0C.
#include <algorithm>

#include "ir/geometry.h"
#include "ops/move/route.h"
#include "ops/move/rules.h"
#include "ops/storage/tile_rules.h"
#include "support/integers.h"

namespace tilepipe {
namespace {

using namespace route;
using enum DType;

constexpr DTypeSet kCubeTypes{Int8, FP16, BF16, FP32, FP8E4M3FN, FP8E5M2, HF8, FP8E8M0, FP4E2M1, FP4E1M2};

const TileType& dst_of(const Op& op) { return op.args[kDst].tile(); }
const TileType& src_of(const Op& op) { return op.args[kSrc].tile(); }
bool has_offset(const Op& op) { return !op.args[kOffset].is_none(); }
bool stays_in_ub(const Op& op) { return op.pipe == Pipe::V; }
bool goes_from_ub_to_l1(const Op& op) { return op.pipe == Pipe::MTE3; }

// Whether the device takes its instruction for inserts. A `move` needs a larger target for that, or a transposed one.
bool is_device_insert(const Op& op) {
  if (op.def->variant == kInsert) return true;
  if (!inserts(op)) return false;
  return flips(op) || (has_offset(op) && dst_of(op).shape != src_of(op).shape);
}

bool makes_fractals_in_ub(const Op& op, EnumSet<Layout> layouts) {
  return stays_in_ub(op) && !has_offset(op) && src_of(op).layout == Layout::ND && layouts.has(dst_of(op).layout);
}

const Rule kEqualShapes{
    .name = "move-between-equal-shapes",
    .evidence = "A I",
    .statement =
        "A `move` without an offset between tiles whose shapes are neither equal nor each other's transpose, or "
        "one from an offset into a tile that is longer or wider than its source.",
    .help =
        "give both one shape and set the valid shape; or pass an offset, such as [0, 0], if one tile holds the other",
    .example = R"(# in a cube section
 whole = tile([64, 32], pl.DT_FP16, Mat, pl.NZ)
-pl.move(left, whole)
+pl.move(left, whole, [0, 0]))",
    .at_call = [](const Call& call) -> Verdict {
      const Op& op = call.op;
      if (is_device_insert(op) || !call[kSplit].is_none()) return {};
      const Shape2 dst = dst_of(op).shape;
      const Shape2 src = src_of(op).shape;
      if (has_offset(op) ? dst.rows <= src.rows && dst.cols <= src.cols : dst == src || dst == src.transposed())
        return {};
      // The instruction library asks for equal shapes only from L1. August's compiler does so on every path.
      if (call.dialect() == Dialect::Latest && (has_offset(op) || src_of(op).space != Space::Mat)) return {};
      return Breach{cat("the device refuses to move ", call.name(kSrc), ", which is ", src.text(), ", to ",
                        call.name(kDst), ", which is ", dst.text())};
    }};

const Rule kOffsetInSource{
    .name = "offset-within-tile",
    .dialects = kAugust,
    .evidence = "A",
    .statement = "A constant offset of `move` or `insert` at or past the end of its tile, even if no row is valid.",
    .help = "leave the transfer out with a compile-time `if`",
    .example = R"( c = tile([8, 64], pl.DT_FP32)
 pl.set_validshape(c, [n - 1, 64])
-pl.move(c, a, [16, 0])
+pl.move(c, a, [8, 0]))",
    .at_call = [](const Call& call) -> Verdict {
      if (!has_offset(call.op) || flips(call.op)) return {};
      const int whole = is_device_insert(call.op) ? kDst : kSrc;
      const Shape2 shape = call.tile(whole).shape;
      const Shape2 offset{call[kOffset].items()[0].known_integer().value_or(0),
                          call[kOffset].items()[1].known_integer().value_or(0)};
      if (offset.rows < shape.rows && offset.cols < shape.cols) return {};
      return Breach{cat("August's compiler refuses an offset outside ", call.name(whole), ", which is ", shape.text())};
    }};

// What the instruction for this route is built for.
DTypeSet dtypes_on(const Op& op) {
  if (SpaceSet{Space::Left, Space::Right}.has(dst_of(op).space)) return kCubeTypes;
  if (dst_of(op).space == Space::Scaling) return {Int64, UInt64};
  if (goes_from_ub_to_l1(op)) return is_device_insert(op) ? DTypeSet::all() : kCubeTypes;
  if (makes_fractals_in_ub(op, {Layout::NZ, Layout::ZN})) return (kCubeTypes | DTypeSet{Int32, UInt8}) - FP8E8M0;
  return stays_in_ub(op) && has_offset(op) ? kCubeTypes | Int32 : DTypeSet::all();
}

const Rule kMovedDTypes{
    .name = "moved-dtypes",
    .enforcer = Enforcer::Build,
    .evidence = "I",
    .statement =
        "A dtype that the route's instruction lacks. L0A, L0B and a `move` from UB to L1 take the dtypes of a "
        "matmul; an offset within UB takes INT32 too, and making fractals in UB INT32 and UINT8.",
    .help = "view the bytes as a float dtype of the same width, or as INT8",
    .example = R"(-DTYPE = pl.DT_INT16
+DTYPE = pl.DT_FP16
 pl.move(tile([16, 16], DTYPE, Vec, pl.NZ), tile([16, 16], DTYPE, Vec, pl.ND, 512)))",
    .at_call = [](const Call& call) -> Verdict {
      if (dtypes_on(call.op).has(call[kDst].dtype())) return {};
      return Breach{
          cat("the device's instruction for this ", call.op.short_name(), " does not take ", call[kDst].dtype())};
    }};

const Rule kOneDType{
    .name = "one-dtype-from-ub",
    .enforcer = Enforcer::Build,
    .evidence = "I",
    .statement = "Two dtypes of one width in a transfer from UB to L1, or in one within UB that has an offset.",
    .help = "give both tiles one dtype",
    .example = R"( part = tile([16, 16], pl.DT_FP16, Vec, pl.NZ)
-pl.insert(tile([32, 32], pl.DT_BF16, Mat, pl.NZ), part, [0, 0])
+pl.insert(tile([32, 32], pl.DT_FP16, Mat, pl.NZ), part, [0, 0]))",
    .at_call = [](const Call& call) -> Verdict {
      const bool is_strict = goes_from_ub_to_l1(call.op) || (stays_in_ub(call.op) && has_offset(call.op));
      if (!is_strict || call[kDst].dtype() == call[kSrc].dtype()) return {};
      return Breach{cat("the device needs one dtype on both sides, but ", call.name(kSrc), " is ", call[kSrc].dtype(),
                        " and ", call.name(kDst), " is ", call[kDst].dtype())};
    }};

const Rule kLayoutsInUb{
    .name = "layouts-within-ub",
    .enforcer = Enforcer::Chip,
    .evidence = "I",
    .statement =
        "Within UB, any change of layout but ND to NZ or ZN, and with an offset any at all. The device copies the "
        "rows as they lie, or does not build.",
    .help = "store the tile and load it again, or use pl.transpose",
    .example = R"(-pl.move(b, tile([16, 64], pl.DT_FP32, Vec, pl.NZ))
+pl.move(b, tile([16, 64], pl.DT_FP32, Vec, pl.ND)))",
    .at_call = [](const Call& call) -> Verdict {
      const Op& op = call.op;
      if (!stays_in_ub(op) || src_of(op).has_layout(dst_of(op).layout)) return {};
      if (makes_fractals_in_ub(op, {Layout::NZ, Layout::ZN})) return {};
      return Breach{cat("within UB the device does not turn ", src_of(op).layout, " into ", dst_of(op).layout,
                        has_offset(op) ? " at an offset" : ": it copies the bytes as they lie")};
    }};

const Rule kFractalSource{
    .name = "nz-source-for-l1",
    .enforcer = Enforcer::Build,
    .evidence = "I M",
    .statement = "A transfer from a ZN tile of UB to an NZ tile of L1. NZ into ZN is fine.",
    .help = "make the source NZ",
    .example = R"( whole = tile([32, 32], pl.DT_FP16, Mat, pl.NZ)
-pl.insert(whole, tile([16, 16], pl.DT_FP16, Vec, pl.ZN), [0, 0])
+pl.insert(whole, tile([16, 16], pl.DT_FP16, Vec, pl.NZ), [0, 0]))",
    .at_call = [](const Call& call) -> Verdict {
      const Op& op = call.op;
      if (!goes_from_ub_to_l1(op) || src_of(op).layout != Layout::ZN) return {};
      if (dst_of(op).layout == Layout::ZN && is_device_insert(op)) return {};
      return Breach{cat("the device takes a ZN tile of UB only into a ZN tile, with `insert`, and ", call.name(kDst),
                        " is ", dst_of(op).layout)};
    }};

const Rule kPitchInSixteens{
    .name = "nz-rows-in-sixteens",
    .enforcer = Enforcer::Chip,
    .evidence = "I R",
    .statement =
        "A move from ND to NZ within UB whose target's rows are no multiple of 16. The device rounds the pitch "
        "up, so it overruns the tile, and readers find every column block but the first elsewhere.",
    .help = "declare the rows in sixteens, or pack the odd pitch with vf.store_align",
    .example = R"(-ROWS = 33
+ROWS = 48
 pl.move(tile([ROWS, 32], pl.DT_FP16, Vec, pl.NZ), tile([ROWS, 32], pl.DT_FP16, Vec, pl.ND, 0x2000)))",
    .at_call = [](const Call& call) -> Verdict {
      const TileType& dst = call.tile(kDst);
      if (!makes_fractals_in_ub(call.op, Layout::NZ) || dst.compact == Compact::RowPlusOne) return {};
      if (dst.shape.rows % kFractalRows == 0 || dst.shape.cols <= unit_elements(dst.dtype)) return {};
      return Breach{cat("the device writes ", call.name(kDst), " with a pitch of whole sixteens, up to ",
                        round_up(dst.shape.rows, kFractalRows), " rows, but its readers take ", dst.shape.rows)};
    }};

const Rule kFractalsInPlace{
    .name = "nz-in-place",
    .enforcer = Enforcer::Chip,
    .evidence = "I",
    .statement = "A move from ND to NZ or ZN onto its own bytes. The device overwrites rows that it has yet to read.",
    .help = "give the target bytes of its own",
    .example = R"(-pl.move(tile([16, 64], pl.DT_FP32, Vec, pl.NZ, 0x10000), a)
+pl.move(tile([16, 64], pl.DT_FP32, Vec, pl.NZ, 0x12000), a))",
    .while_running = [](Exec& exec) -> Verdict {
      if (!makes_fractals_in_ub(exec.op(), {Layout::NZ, Layout::ZN})) return {};
      const Matrix src = exec.matrix(kSrc);
      const Matrix dst = exec.matrix(kDst).resized(src.rows, src.cols);
      if (src.empty()) return {};
      auto byte_at = [](const Matrix& tile, int64_t r, int64_t c) {
        return tile.address + bytes_of(tile.dtype, tile.index(r, c));
      };
      const int64_t r = src.rows - 1;
      const int64_t c = src.cols - 1;
      if (byte_at(dst, r, c) < byte_at(src, 0, 0) || byte_at(src, r, c) < byte_at(dst, 0, 0)) return {};
      // With one row or one column block, each element may stay where it is.
      const bool stays = byte_at(dst, 0, 0) == byte_at(src, 0, 0) && byte_at(dst, r, 0) == byte_at(src, r, 0) &&
                         byte_at(dst, 0, c) == byte_at(src, 0, c);
      if (stays) return {};
      return Breach{cat(exec.name(kDst), " shares bytes with ", exec.name(kSrc),
                        ", so the device overwrites rows that it has yet to read")};
    }};

// What an offset must be a multiple of, along the axes that it counts.
Shape2 offset_unit(const Op& op) {
  const TileType& whole = inserts(op) && !flips(op) ? dst_of(op) : src_of(op);
  if (!whole.is_fractal()) return {1, 1};
  const int64_t block = whole.fractal == kUnitBytes ? 2
                        : whole.space == Space::Acc ? kFractalRows
                                                    : unit_elements(whole.dtype);
  // From L1 whole fractals move. On the other routes each 32-byte row of one does.
  const Shape2 unit{op.pipe == Pipe::MTE1 ? kFractalRows : 1, block};
  return whole.layout == Layout::ZN || whole.layout == Layout::NN ? unit.transposed() : unit;
}

const Rule kAlignedOffset{
    .name = "offset-on-a-block",
    .enforcer = Enforcer::Chip,
    .evidence = "I R",
    .statement =
        "An offset into a fractal tile that does not start a column block, or from L1 a whole fractal. The "
        "device rounds it down or lands elsewhere, with no message.",
    .help = "start on a multiple of 16 rows and 32 bytes, and shift the data in UB if need be",
    .example = R"( whole = tile([32, 32], pl.DT_FP16, Mat, pl.NZ)
-pl.insert(whole, tile([16, 16], pl.DT_FP16, Vec, pl.NZ), [0, 8])
+pl.insert(whole, tile([16, 16], pl.DT_FP16, Vec, pl.NZ), [0, 16]))",
    .while_running = [](Exec& exec) -> Verdict {
      if (!exec.has(kOffset)) return {};
      const Shape2 offset{exec.integer(kOffset, 0), exec.integer(kOffset, 1)};
      const Shape2 unit = offset_unit(exec.op());
      if (offset.rows % unit.rows == 0 && offset.cols % unit.cols == 0) return {};
      const Shape2 valid = exec.tile(inserts(exec.op()) ? kSrc : kDst).valid;
      if (valid.rows * valid.cols == 0) return {};
      return Breach{cat("the device moves whole blocks of ", unit.text(),
                        ", so the elements do not land where the offset ", offset.text(), " says")};
    }};

const Rule kBiasAndScales{
    .name = "whole-bias-and-scales",
    .enforcer = Enforcer::Build,
    .evidence = "I",
    .statement =
        "A move to the bias or the fixpipe buffer with an offset, or of anything but one row of whole sixteens. "
        "With an offset, an FP32 bias builds and nothing is moved.",
    .help = "load the part that is needed into an L1 tile of its own, and move that whole",
    .example = R"(# in a cube section
 bias = tile([1, 32], pl.DT_FP32, pl.MemorySpace.Bias)
-pl.move(bias, tile([1, 64], pl.DT_FP32, Mat, pl.NZ), [0, 32])
+pl.move(bias, tile([1, 32], pl.DT_FP32, Mat, pl.NZ)))",
    .at_call = [](const Call& call) -> Verdict {
      const TileType& dst = call.tile(kDst);
      if (dst.space != Space::Bias && dst.space != Space::Scaling) return {};
      const std::string_view memory = info_of(dst.space).hardware_name;
      if (has_offset(call.op)) return Breach{cat("the device has no move to ", memory, " from an offset")};
      if (call.tile(kSrc).shape.rows == 1 && dst.shape.cols % kFractalRows == 0) return {};
      return Breach{
          cat("the device moves to ", memory, " only one row of whole sixteens, not ", call.tile(kSrc).shape.text())};
    }};

const Rule kTransposedSlot{
    .name = "transposed-rotating-slot",
    .enforcer = Enforcer::Chip,
    .dialects = kToday,
    .is_about_later_form = true,
    .evidence = "RR",
    .statement =
        "`trans_a` or `trans_b` of `gemm` on a tile whose address is known only while running. The device reads "
        "the group's first slot, with no message.",
    .help = "load it transposed, with order=[1, 0], or index the group with a constant",
    .example = R"(# in a cube section
 kind = pl.TileType(shape=[32, 32], dtype=pl.DT_FP16, target_memory=Mat)
 group = pl.make_tile_group(type=kind, addrs=0, mutex_ids=[0, 1])
-pl.gemm(acc, group.next(), group[0], l0a=left, l0b=right, trans_a=True)
+pl.gemm(acc, group[1], group[0], l0a=left, l0b=right, trans_a=True))",
    .in_function = [](const Op& op, const Survey& survey) -> Verdict {
      if (!rotates(op.args[kSrc].value(), survey)) return {};
      return Breach{cat(op.args[kSrc].name_or("the transposed tile"),
                        " is chosen while running, but the device transposes through a view of one address: it always "
                        "reads the first slot")};
    }};

}  // namespace

Rules tile_transfer_rules() {
  return Rules{&kEqualShapes,   &kOffsetInSource,  &kMovedDTypes,     &kOneDType,      &kLayoutsInUb,
               &kFractalSource, &kPitchInSixteens, &kFractalsInPlace, &kAlignedOffset, &kBiasAndScales} +
         accumulator_move_rules() + fixpipe_rules();
}

Rules transposing_move_rules() { return {&kTransposedSlot}; }

}  // namespace tilepipe
