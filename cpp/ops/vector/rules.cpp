#include "ops/vector/rules.h"

#include <algorithm>

#include "machine/exec.h"
#include "ops/vector/cast.h"
#include "ops/vector/operands.h"

namespace tilepipe {
namespace {

enum : uint8_t { kOut, kSrc, kThird };

Verdict judge_column(const Call& call, int index) {
  if (!call[index].is(Kind::Tile) || call.tile(index).shape.cols != 1) return {};
  return Breach{cat(call.name(index), " is a single column, which the device holds as DN, and its `",
                    call.op.short_name(), "` needs rows"),
                cat("use a tile of [1, ", call.tile(index).shape.rows, "] at the same address")};
}

// The tiles that the operation reads or writes, but for a mask.
std::vector<int> data_tiles(const Call& call) {
  std::vector<int> indices;
  for (int i = 0; i < std::ssize(call.op.args); ++i) {
    const Param& param = call.op.def->params[i];
    if (call[i].is(Kind::Tile) && param.role != Role::Scratch && param.name != "mask") indices.push_back(i);
  }
  return indices;
}

bool has_scalar_operand(const Call& call) {
  return std::ranges::any_of(call.op.args, [](const Operand& arg) { return arg.is_scalar(); });
}

}  // namespace

const Rule kNoColumnOperand{
    .name = "column-in-elementwise",
    .enforcer = Enforcer::Build,
    .evidence = "I",
    .statement =
        "A tile of one column in an operation on whole tiles, such as `add`, `exp` or `select`. The device holds "
        "it as DN. With a scalar operand, and in `neg` and `recip`, it builds.",
    .help = "use a tile of one row at the same address",
    .example = R"(-c = tile([16, 1], pl.DT_FP32)
+c = tile([1, 16], pl.DT_FP32)
 pl.exp(c, c))",
    .at_call = [](const Call& call) -> Verdict {
      if (has_scalar_operand(call)) return {};
      for (const int index : data_tiles(call)) {
        if (Verdict verdict = judge_column(call, index)) return verdict;
      }
      return {};
    }};

const Rule kNoColumnSource{
    .name = "column-as-source",
    .enforcer = Enforcer::Build,
    .evidence = "I",
    .statement = "A tile of one column as the source of a reduction or of `transpose`.",
    .help = "use a tile of one row at the same address",
    .example = R"(-pl.sum(tile([1, 8], pl.DT_FP32), tile([16, 1], pl.DT_FP32, Vec, pl.ND, 64), b, dim=1)
+pl.sum(tile([8, 1], pl.DT_FP32), tile([1, 16], pl.DT_FP32, Vec, pl.ND, 64), b, dim=0))",
    .at_call = [](const Call& call) { return judge_column(call, kSrc); }};

const Rule kOneTileType{
    .name = "one-tile-type",
    .enforcer = Enforcer::Build,
    .evidence = "I",
    .statement = "`and_`, `or_` or `select` of tiles that differ in their TileType.",
    .help = "make the tiles from one TileType, and set their valid shapes",
    .example = R"( c = tile([8, 16], pl.DT_INT16)
-pl.and_(c, c, tile([16, 16], pl.DT_INT16, Vec, pl.ND, 256))
+pl.and_(c, c, tile([8, 16], pl.DT_INT16, Vec, pl.ND, 256)))",
    .at_call = [](const Call& call) -> Verdict {
      if (has_scalar_operand(call)) return {};
      for (const int index : data_tiles(call)) {
        if (call.tile(index) == call.tile(kOut)) continue;
        return Breach{
            cat("the device's build needs ", call.name(kOut), " and ", call.name(index), " to have one TileType")};
      }
      return {};
    },
};

const Rule kScalarSpelling{
    .name = "scalar-spelling",
    .dialects = kAugust,
    .evidence = "A",
    .statement = "`rem`, `shl` or `shr` with a scalar.",
    .help = "write pl.rems, pl.shls or pl.shrs",
    .example = R"(-pl.rem(b, a, 2.0)
+pl.rems(b, a, 2.0))",
    .at_call = [](const Call& call) -> Verdict {
      if (!has_scalar_operand(call)) return {};
      return Breach{cat("August's `", call.op.short_name(), "` takes only tiles"),
                    cat("write pl.", call.op.short_name(), "s")};
    },
};

const Rule kBroadcastExtents{
    .name = "broadcast-of-equal-extents",
    .enforcer = Enforcer::Chip,
    .evidence = "I",
    .statement =
        "An `expand_*` whose `src` and `out` differ in valid shape. The device then broadcasts `src` and reads "
        "`scalar` as the whole tile, with no message.",
    .help = "give `src` the valid shape of `out`",
    .example = R"( pl.set_validshape(b, [8, 64])
+pl.set_validshape(a, [8, 64])
 pl.expand_sub(b, a, tile([16, 1], pl.DT_FP32), dim=0))",
    .while_running = [](Exec& exec) -> Verdict {
      const Shape2 out = exec.tile(kOut).valid;
      const Shape2 src = exec.tile(kSrc).valid;
      if (out == src || out.rows * out.cols == 0) return {};
      return Breach{cat(exec.name(kSrc), " has the valid shape ", src.text(), " and ", exec.name(kOut), " ", out.text(),
                        ", so the device lets the two sources change roles")};
    }};

const Rule kRoundingOfBytes{
    .name = "rounding-to-8-bit-floats",
    .enforcer = Enforcer::Chip,
    .evidence = "I",
    .statement = "A `cast` to FP8 or HF8 with a directed rounding. The device ignores the mode, and rounds to nearest.",
    .help = "leave `mode` out",
    .example = R"(-pl.cast(tile([16, 64], pl.DT_FP8E4M3FN), a, mode=pl.RoundMode.CAST_FLOOR)
+pl.cast(tile([16, 64], pl.DT_FP8E4M3FN), a))",
    .at_call = [](const Call& call) -> Verdict {
      using enum Rounding;
      const bool is_directed = EnumSet{Floor, Ceil, TowardZero}.has(rounding_of(call[kThird]).value_or(NearestEven));
      if (!is_directed || !DTypeSet{DType::FP8E4M3FN, DType::FP8E5M2, DType::HF8}.has(call[kOut].dtype())) return {};
      return Breach{cat("the device ignores this mode, and rounds to the nearest ", call[kOut].dtype())};
    }};

const Rule kUnsignedRowExtremes{
    .name = "row-extremes-of-unsigned",
    .enforcer = Enforcer::Build,
    .evidence = "I",
    .statement = "The maximum or minimum of each row of a UINT16 or UINT32 tile.",
    .help = "use a signed dtype",
    .example = R"(-DTYPE = pl.DT_UINT32
+DTYPE = pl.DT_INT32
 pl.maximum(tile([8, 1], DTYPE), tile([8, 8], DTYPE, Vec, pl.ND, 256), tile([8, 8], DTYPE, Vec, pl.ND, 512), dim=0))",
    .at_call = [](const Call& call) -> Verdict {
      const DType dtype = call[kSrc].dtype();
      if (dim_of(call.op) != kPerRow || (dtype != DType::UInt16 && dtype != DType::UInt32)) return {};
      return Breach{cat("the device has no maximum or minimum along rows of ", dtype)};
    },
};

const Rule kScaleColumn{
    .name = "quant-scales-in-a-column",
    .enforcer = Enforcer::Chip,
    .evidence = "I",
    .statement =
        "`quant` of several rows with a `scale` that is wider than one column. The device takes adjacent "
        "elements for the rows, not the first of each row.",
    .help = "declare the scales as [rows, 1]",
    .example = R"(-pl.quant(tile([16, 64], pl.DT_INT8), a, tile([16, 8], pl.DT_FP32, Vec, pl.ND, 0x2000))
+pl.quant(tile([16, 64], pl.DT_INT8), a, tile([16, 1], pl.DT_FP32, Vec, pl.ND, 0x2000)))",
    .while_running = [](Exec& exec) -> Verdict {
      const TileType& scales = exec[kThird].tile();
      if (scales.layout != Layout::ND || scales.shape.cols == 1 || scales.shape.rows == 1) return {};
      if (exec.tile(kOut).valid.rows < 2) return {};
      return Breach{cat("the device takes the scale of row r from element r of the first row of ", exec.name(kThird))};
    }};

const Rule kPaddedRows{
    .name = "fillpad-to-valid-rows",
    .enforcer = Enforcer::Chip,
    .evidence = "I",
    .statement =
        "`fillpad` in UB into a tile whose own valid rows are fewer than those of its source. The device counts "
        "the rows to pad from the difference, and overruns UB.",
    .help = "leave the target's valid shape whole",
    .example = R"( c = pl.make_tile(pl.TileType(shape=[16, 64], dtype=pl.DT_FP32, pad=pl.TilePad.zero), addr=0)
 pl.set_validshape(a, [12, 60])
-pl.set_validshape(c, [8, 64])
 pl.fillpad(c, a))",
    .while_running = [](Exec& exec) -> Verdict {
      const int64_t out = exec.tile(kOut).valid.rows;
      const int64_t src = exec.tile(kSrc).valid.rows;
      if (exec[kOut].tile().space != Space::Vec || out >= src) return {};
      return Breach{cat(exec.name(kOut), " has ", out, " valid rows and ", exec.name(kSrc), " has ", src,
                        ", so the device's count of rows to pad wraps around")};
    }};

}  // namespace tilepipe
