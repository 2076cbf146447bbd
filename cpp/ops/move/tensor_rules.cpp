// Portability rules for `load` and `store`.
#include <algorithm>

#include "ir/geometry.h"
#include "ops/move/rules.h"
#include "ops/move/tensor_window.h"
#include "support/integers.h"

namespace tilepipe {
namespace {

WindowParams window_of(const Op& op) {
  const bool stores = op.args[0].is(Kind::Tensor);
  return {.tensor = stores ? 0 : 1, .tile = stores ? 1 : 0, .offsets = 2, .order = index_of(op, "order")};
}

// The device treats a single column as DN, whatever its type says.
bool runs_by_columns(const TileType& tile) { return tile.layout == Layout::DN || tile.shape.cols == 1; }

const Rule kLastStride{
    .name = "contiguous-rows",
    .enforcer = Enforcer::Chip,
    .evidence = "I RR",
    .statement =
        "A transfer whose rows are not contiguous in the tensor; for a DN tile, its columns. "
        "The device copies each as one run of bytes, with no message. Any stride between rows is fine.",
    .help = "move whole rows, and pick or interleave the elements in UB",
    .example = R"(-pl.load(tile([16, 32], pl.DT_FP32), pl.make_tensor(x, [64, 32], [64, 2]), [0, 0])
+pl.load(a, x, [0, 0])
+pl.gathermask(tile([16, 32], pl.DT_FP32), a, pattern_mode=1))",
    .while_running = [](Exec& exec) -> Verdict {
      const WindowParams params = window_of(exec.op());
      const TileType& tile = exec[params.tile].tile();
      const TensorValue& tensor = exec.tensor(params.tensor);
      const WindowAxes axes = axes_of(exec.op(), params);
      const Shape2 strides{axes.row < 0 ? 1 : tensor.stride[axes.row], tensor.stride[axes.col]};
      const Shape2 steps = tensor.steps.rows >= 0 ? tensor.steps : strides;
      // Fractals are made from rows or from columns, whichever lie together.
      const bool by_columns = tile.is_fractal() ? steps.rows == 1 && tile.space == Space::Mat : runs_by_columns(tile);
      const int64_t step = by_columns ? steps.rows : steps.cols;
      if (step == 1 || is_column(tile)) return {};
      const Shape2 valid = exec.tile(params.tile).valid;
      const Shape2 lines = by_columns ? valid.transposed() : valid;
      if (lines.rows == 0 || lines.cols < 2 || exec[params.tensor].type().layout == Layout::NZ || holds_mx_scales(tile))
        return {};
      return Breach{cat("the elements of a ", by_columns ? "column" : "row", " lie ", step, " apart in ",
                        exec.name(params.tensor), ", but the device ignores that and moves ", lines.cols,
                        " adjacent ones")};
    }};

const Rule kConstantOffset{
    .name = "offset-within-tensor",
    .evidence = "A M",
    .statement =
        "A constant offset that lies past a constant extent of the tensor, even if no row is valid or the line "
        "never runs. August refuses an offset at the very end too.",
    .help = "leave the transfer out with a compile-time `if`",
    .example = R"( pl.set_validshape(a, [n - 1, 64])
-pl.store_tile(x, a, [9, 0])
+pl.store_tile(x, a, [3, 0]))",
    .at_call = [](const Call& call) -> Verdict {
      const WindowParams params = window_of(call.op);
      const Type& tensor = call[params.tensor].type();
      const TileType& tile = call.tile(params.tile);
      const WindowAxes axes = axes_of(call.op, params);
      const bool counts_tiles = static_cast<OffsetUnit>(call.op.def->variant) == OffsetUnit::Tiles;
      if (counts_tiles && holds_mx_scales(tile)) return {};
      for (int axis = 0; axis < std::ssize(tensor.shape); ++axis) {
        const int64_t unit = axis == axes.row ? tile.shape.rows : axis == axes.col ? tile.shape.cols : 1;
        const int64_t first =
            saturating_mul(call[params.offsets].items()[axis].known_integer().value_or(0), counts_tiles ? unit : 1);
        const int64_t extent = tensor.shape[axis];
        if (extent == kDynamic || first < extent || (first == extent && call.dialect() == Dialect::Latest)) continue;
        return Breach{cat("the device's compiler refuses the constant offset ", first, " in dimension ", axis, " of ",
                          call.name(params.tensor), ", which has ", extent)};
      }
      return {};
    }};

const Rule kTwoDimensions{
    .name = "two-dimensions",
    .dialects = kAugust,
    .evidence = "A",
    .statement = "A transfer with a tensor of one dimension, or with an `order` of three.",
    .help = "make a tensor of two dimensions with pl.make_tensor",
    .example = R"( row = tile([1, 64], pl.DT_FP32)
-pl.load(row, pl.make_tensor(x, [4096], [1]), [0])
+pl.load(row, pl.make_tensor(x, [1, 4096], [4096, 1]), [0, 0]))",
    .at_call = [](const Call& call) -> Verdict {
      const WindowAxes axes = axes_of(call.op, window_of(call.op));
      if (axes.row >= 0 && axes.merged < 0) return {};
      return Breach{"August's compiler moves exactly two dimensions of a tensor"};
    },
};

// What August's compiler needs of an NZ tensor in this transfer and does not get, or nothing.
std::string_view nz_tensor_problem(const Call& call) {
  const WindowParams params = window_of(call.op);
  const Type& tensor = call[params.tensor].type();
  if (tensor.shape.size() != 2) return "two dimensions";
  if (!kScalarTypes.has(tensor.dtype)) return "integers, FP16, BF16 or FP32";
  const Shape2 shape{tensor.shape[0], tensor.shape[1]};
  const bool is_static = shape.rows != kDynamic && shape.cols != kDynamic;
  if (is_static && (shape.rows % kFractalRows != 0 || shape.cols % unit_elements(tensor.dtype) != 0))
    return "whole fractals";
  if (params.tensor != 0) return {};
  if (call.tile(params.tile).space != Space::Acc) return "a source in L0C";
  if (!is_static) return "constant extents";
  const auto is_zero = [](const Operand& offset) { return offset.known_integer() == 0; };
  return std::ranges::all_of(call[params.offsets].items(), is_zero) ? "" : "the offsets [0, 0]";
}

const Rule kNzTensor{
    .name = "plain-nz-tensor",
    .dialects = kAugust,
    .evidence = "A",
    .statement =
        "An NZ tensor that is not a matrix of whole fractals of an arithmetic dtype. A store to one must also come "
        "from L0C, at [0, 0], and its extents must be constants.",
    .help = "use an ND tensor, or today's dialect and release",
    .example = R"(# on the host
 @pl.jit()
-def kernel(out: pl.Tensor[[16, 16], pl.DT_FP16, pl.NZ]):
+def kernel(out: pl.Tensor[[16, 16], pl.DT_FP16]):
     with pl.section_vector():
-        pl.store(out, tile([16, 16], pl.DT_FP16, Vec, pl.NZ), [0, 0])
+        pl.store(out, tile([16, 16], pl.DT_FP16), [0, 0])
 kernel[None, 1](torch.zeros(16, 16, dtype=torch.float16)))",
    .at_call = [](const Call& call) -> Verdict {
      const int tensor = window_of(call.op).tensor;
      const std::string_view problem = call[tensor].type().layout == Layout::NZ ? nz_tensor_problem(call) : "";
      if (problem.empty()) return {};
      return Breach{cat("for the NZ tensor ", call.name(tensor), " August's compiler needs ", problem)};
    }};

const Rule kLoadedLayouts{
    .name = "loaded-layouts",
    .enforcer = Enforcer::Build,
    .evidence = "I",
    .statement =
        "A load that the instruction has no form for: into a ZN tile without a falling `order`; with a falling "
        "`order` from an NZ tensor, into an ND tile, or into an NZ tile of 4-bit elements; or 64-bit elements "
        "from ND to NZ.",
    .help = "load into an NZ tile, or with a falling `order` into a ZN or DN tile",
    .example = R"(# in a cube section
 halves = pl.make_tensor(pl.make_ptr(p, dtype=pl.DT_FP16), [32, 32], [32, 1])
-pl.load(tile([32, 32], pl.DT_FP16, Mat, pl.ZN), halves, [0, 0])
+pl.load(tile([32, 32], pl.DT_FP16, Mat, pl.NZ), halves, [0, 0]))",
    .at_call = [](const Call& call) -> Verdict {
      const WindowParams params = window_of(call.op);
      const TileType& tile = call.tile(params.tile);
      const Layout source = call[params.tensor].type().layout;
      const bool falls = axes_of(call.op, params).transposes();
      if (source == Layout::DN || holds_mx_scales(tile)) return {};
      const bool makes_nz = source == Layout::ND && tile.layout == Layout::NZ;
      const bool is_missing = falls ? source == Layout::NZ || (tile.layout == Layout::ND && tile.shape.cols > 1) ||
                                          (makes_nz && bits_of(tile.dtype) == 4)
                                    : tile.layout == Layout::ZN;
      const bool is_too_wide = makes_nz && bits_of(tile.dtype) == 64;
      if (!is_missing && !is_too_wide) return {};
      return Breach{cat("the device has no load of ", tile.dtype, " from ", source, " to ", tile.layout,
                        falls ? " with" : " without", " a falling `order`")};
    }};

const Rule kLoadedPad{
    .name = "pad-of-long-elements",
    .enforcer = Enforcer::Build,
    .evidence = "I",
    .statement = "A load into a tile of 64-bit elements whose `pad` is `max` or `min`.",
    .help = "pad with zero or not at all, and fill the tile with pl.expands before the load",
    .example = R"(-kind = pl.TileType(shape=[8, 8], dtype=pl.DT_INT64, pad=pl.TilePad.max)
+kind = pl.TileType(shape=[8, 8], dtype=pl.DT_INT64, pad=pl.TilePad.zero)
 longs = pl.make_tensor(pl.make_ptr(p, dtype=pl.DT_INT64), [8, 8], [8, 1])
 pl.load(pl.make_tile(kind, addr=0), longs, [0, 0]))",
    .at_call = [](const Call& call) -> Verdict {
      const TileType& tile = call.tile(0);
      if (bits_of(tile.dtype) != 64 || tile.pad == Pad::None || tile.pad == Pad::Zero) return {};
      return Breach{cat("the device's load pads ", tile.dtype, " only with zero")};
    },
};

const Rule kPadInL1{
    .name = "pad-in-l1",
    .enforcer = Enforcer::Chip,
    .evidence = "R",
    .statement =
        "A load that leaves part of an L1 tile with `pad=` unfilled. The device pads nothing there, and such "
        "loads have come out corrupt.",
    .help = "leave `pad` out, and clear the tile with pl.expands and pl.system.bar_mte2() before the load",
    .example = R"(# in a cube section
-kind = pl.TileType(shape=[32, 32], dtype=pl.DT_FP32, target_memory=Mat, pad=pl.TilePad.zero)
+kind = pl.TileType(shape=[32, 32], dtype=pl.DT_FP32, target_memory=Mat)
 c = pl.make_tile(kind, addr=0)
+pl.expands(c, 0.0)
+pl.system.bar_mte2()
 pl.set_validshape(c, [20, 32])
 pl.load(c, x, [0, 0]))",
    .in_function = [](const Op& op, const Survey& survey) -> Verdict {
      const TileType& tile = op.args[0].tile();
      if (tile.space != Space::Mat || tile.pad == Pad::None) return {};
      if (survey.provenance.valid_shape(op.args[0].value()) == tile.shape) return {};
      // `fillpad` needs a pad value, and does fill the tile.
      bool is_filled = false;
      walk(*survey.function.body, [&](const Op& other) {
        is_filled =
            is_filled || (other.def->name == "fillpad" && other.args[0].tile().differs_only_in_valid_shape(tile));
      });
      if (is_filled) return {};
      return Breach{
          cat("on the device `pad` fills nothing in ", op.args[0].name_or("this tile"), ", which lies in L1")};
    }};

const Rule kAtomicDType{
    .name = "atomic-dtype",
    .enforcer = Enforcer::Build,
    .evidence = "I M R",
    .statement = "An atomic store of any dtype but INT8, INT16, INT32, FP16, BF16 and FP32.",
    .help = "use a signed or float dtype of at most 32 bits",
    .example = R"(-DTYPE = pl.DT_UINT32
+DTYPE = pl.DT_INT32
 counts = pl.make_tensor(pl.make_ptr(p, dtype=DTYPE), [8, 8], [8, 1])
 pl.store(counts, tile([8, 8], DTYPE), [0, 0], atomic=pl.AtomicType.AtomicAdd))",
    .at_call = [](const Call& call) -> Verdict {
      constexpr DTypeSet kAtomic = kFloats | DTypeSet{DType::Int8, DType::Int16, DType::Int32};
      if (argument(call, "atomic").integer() == 0 || kAtomic.has(call[0].dtype())) return {};
      return Breach{cat("the device has no atomic add of ", call[0].dtype())};
    },
};

const Rule kAtomicScales{
    .name = "atomic-with-column-scales",
    .enforcer = Enforcer::Chip,
    .evidence = "M P R",
    .statement = "`atomic` together with a scale for each column. August drops `atomic`, and later releases refuse it.",
    .help = "use a single scale",
    .example = R"(# in a cube section
 halves = pl.make_tensor(pl.make_ptr(p, dtype=pl.DT_FP16), [32, 32], [32, 1])
-scale = tile([1, 32], pl.DT_INT64, pl.MemorySpace.Scaling)
+scale = 0.5
 pl.store(halves, acc, [0, 0], scale=scale, atomic=pl.AtomicType.AtomicAdd))",
    .at_call = [](const Call& call) -> Verdict {
      if (argument(call, "atomic").integer() == 0 || !argument(call, "scale").is(Kind::Tile)) return {};
      return Breach{
          "the device's store with a scale for each column cannot be atomic: August drops `atomic`, and "
          "later releases refuse it"};
    }};

const Rule kReluWithScales{
    .name = "relu-with-column-scales",
    .dialects = kAugust,
    .evidence = "A",
    .statement = "A store with `relu_pre_mode` and a scale for each column.",
    .help = "use a single scale, or apply ReLU afterwards",
    .example = R"(# in a cube section
 halves = pl.make_tensor(pl.make_ptr(p, dtype=pl.DT_FP16), [32, 32], [32, 1])
-scale = tile([1, 32], pl.DT_INT64, pl.MemorySpace.Scaling)
+scale = 0.5
 pl.store(halves, acc, [0, 0], scale=scale, relu_pre_mode=pl.ReluPreMode.NormalRelu))",
    .at_call = [](const Call& call) -> Verdict {
      if (argument(call, "relu_pre_mode").is_none() || !argument(call, "scale").is(Kind::Tile)) return {};
      return Breach{"August's compiler refuses `relu_pre_mode` with a scale for each column"};
    },
};

}  // namespace

Rules load_rules() {
  return {&kLastStride, &kConstantOffset, &kTwoDimensions, &kNzTensor, &kLoadedLayouts, &kLoadedPad, &kPadInL1};
}

Rules store_rules() {
  return Rules{&kLastStride,  &kConstantOffset, &kTwoDimensions, &kNzTensor,
               &kAtomicDType, &kAtomicScales,   &kReluWithScales} +
         fixpipe_rules();
}

}  // namespace tilepipe
