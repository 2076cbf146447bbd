#include "ops/storage/tile_rules.h"

#include <algorithm>
#include <bit>
#include <set>

#include "support/integers.h"

namespace tilepipe {
namespace {

const TileType& made_by(const Call& call) { return call.op.results[0]->type.tile; }

// The instruction library counts a 4-bit element as a byte here.
int64_t per_block(DType dtype) { return kUnitBytes / bytes_of(dtype); }

Breach enlarge(const TileType& type, Shape2 unit, std::string message) {
  const Shape2 larger{round_up(type.shape.rows, unit.rows), round_up(type.shape.cols, unit.cols)};
  return {std::move(message),
          cat("declare it as ", larger.text(), ", then call pl.set_validshape(tile, ", type.shape.text(), ")")};
}

const Rule kWholeBlocks{
    .name = "whole-blocks",
    .enforcer = Enforcer::Build,
    .evidence = "I RR",
    .statement =
        "A tile without fractals whose rows are not whole 32-byte blocks. For a DN tile or a single column, "
        "its columns.",
    .help = "declare it larger, then call pl.set_validshape",
    .example = R"(-c = tile([8, 4], pl.DT_FP32)
+c = tile([8, 8], pl.DT_FP32)
+pl.set_validshape(c, [8, 4])
 pl.expands(c, 0.0))",
    .at_call = [](const Call& call) -> Verdict {
      const TileType& type = made_by(call);
      if (type.is_fractal()) return {};
      const bool by_columns = type.layout == Layout::DN || type.shape.cols == 1;
      const int64_t length = by_columns ? type.shape.rows : type.shape.cols;
      const int64_t unit = per_block(type.dtype);
      if (length % unit == 0) return {};
      return enlarge(type, by_columns ? Shape2{unit, 1} : Shape2{1, unit},
                     cat("a ", by_columns ? "column" : "row", " of this tile has ", bytes_of(type.dtype, length),
                         " bytes, and the device's build needs a multiple of ", kUnitBytes));
    }};

const Rule kWholeFractals{
    .name = "whole-fractals",
    .enforcer = Enforcer::Build,
    .evidence = "I RR",
    .statement =
        "A fractal tile whose columns are not whole fractals. Outside UB the same holds for its rows, unless "
        "it has only one.",
    .help = "declare it larger, then call pl.set_validshape",
    .example = R"(# in a cube section
-c = tile([32, 24], pl.DT_FP32, Acc, pl.NZ, 0x1000)
+c = tile([32, 32], pl.DT_FP32, Acc, pl.NZ, 0x1000)
+pl.set_validshape(c, [32, 24]))",
    .at_call = [](const Call& call) -> Verdict {
      const TileType& type = made_by(call);
      if (!type.is_fractal()) return {};
      const bool of_scales = type.fractal == kUnitBytes;
      Shape2 fractal{kFractalRows, of_scales ? 2 : type.space == Space::Acc ? kFractalRows : per_block(type.dtype)};
      if (type.layout == Layout::ZN || type.layout == Layout::NN) fractal = fractal.transposed();
      const bool rows_are_free = type.space == Space::Vec || of_scales || type.shape.rows == 1;
      const Shape2 unit{rows_are_free ? 1 : fractal.rows, fractal.cols};
      if (type.shape.rows % unit.rows == 0 && type.shape.cols % unit.cols == 0) return {};
      return enlarge(
          type, unit,
          cat("this tile is ", type.shape.text(), ", and the device's build needs whole fractals of ", fractal.text()));
    }};

const Rule kLeftLayout{
    .name = "left-layout",
    .evidence = "A",
    .statement = "A tile of L0A with the layout ZZ, which belongs to older chips.",
    .help = "leave `layout` out, or write pl.NZ",
    .example = R"(# in a cube section
-c = tile([32, 32], pl.DT_FP16, pl.MemorySpace.Left, pl.ZZ, 0x1000)
+c = tile([32, 32], pl.DT_FP16, pl.MemorySpace.Left, pl.NZ, 0x1000))",
    .at_call = [](const Call& call) -> Verdict {
      if (made_by(call).space != Space::Left || made_by(call).layout != Layout::ZZ) return {};
      return Breach{"the Ascend 950's compiler refuses the layout ZZ in L0A"};
    },
};

const Rule kPlainRowInL1{
    .name = "plain-row-in-l1",
    .dialects = kAugust,
    .evidence = "A",
    .statement = "A tile of L1 with the layout ND, unless its elements have 64 bits.",
    .help = "leave `layout` out",
    .example = R"(# in a cube section
-c = tile([1, 32], pl.DT_FP32, Mat, pl.ND)
+c = tile([1, 32], pl.DT_FP32, Mat, pl.NZ))",
    .at_call = [](const Call& call) -> Verdict {
      const TileType& type = made_by(call);
      if (type.space != Space::Mat || type.layout != Layout::ND || bits_of(type.dtype) == 64) return {};
      return Breach{cat("August's compiler has no ND tile of ", type.dtype, " in L1")};
    },
};

std::span<const Declaration> slots_of(const Call& call) {
  const std::vector<Declaration>& all = call.builder.module().declarations;
  return std::span(all).last(call.op.results[0]->type.shape[0]);
}

const Rule kEvenMutexIds{
    .name = "even-mutex-ids",
    .evidence = "A",
    .statement = "A group whose tiles have different numbers of mutex ids.",
    .help = "give each tile the same number of ids",
    .example = R"( kind = pl.TileType(shape=[8, 8], dtype=pl.DT_FP32)
-group = pl.make_tile_group(type=kind, addrs=0, mutex_ids=[[0, 1], [2]])
+group = pl.make_tile_group(type=kind, addrs=0, mutex_ids=[[0, 1], [2, 3]]))",
    .at_call = [](const Call& call) -> Verdict {
      std::set<int> counts;
      for (const Declaration& slot : slots_of(call)) counts.insert(std::popcount(slot.mutexes));
      if (counts.size() == 1) return {};
      return Breach{cat("the tiles of this group have from ", *counts.begin(), " to ", *counts.rbegin(),
                        " mutex ids, and the device's compiler needs one number for all")};
    }};

const Rule kChosenMutexIds{
    .name = "automatic-mutex-ids",
    .dialects = kAugust,
    .evidence = "A",
    .statement = "`mutex_ids=\"auto\"`, which came later.",
    .help = "list the ids",
    .example = R"( kind = pl.TileType(shape=[8, 8], dtype=pl.DT_FP32)
-group = pl.make_tile_group(type=kind, addrs=0, mutex_ids="auto", depth=2)
+group = pl.make_tile_group(type=kind, addrs=0, mutex_ids=[0, 1]))",
    .at_call = [](const Call& call) -> Verdict {
      if (argument(call, "mutex_ids").tag() != Operand::Tag::String) return {};
      return Breach{"August's compiler does not choose mutex ids"};
    },
};

const Rule kIdsNeedAutoMutex{
    .name = "mutex-ids-need-auto-mutex",
    .dialects = kToday,
    .evidence = "M",
    .statement = "`mutex_ids` in a kernel with `auto_mutex=False`.",
    .help = "give `depth` in their place, and lock with pl.system.mutex_lock",
    .example = R"(# on the host
 @pl.jit(auto_mutex=False)
 def kernel(n: pl.DT_INT64):
-    group = pl.make_tile_group(type=pl.TileType(shape=[8, 8], dtype=pl.DT_FP32), addrs=0, mutex_ids=[0, 1])
+    group = pl.make_tile_group(type=pl.TileType(shape=[8, 8], dtype=pl.DT_FP32), addrs=0, depth=2)
 kernel[None, 1](1))",
    .at_call = [](const Call& call) -> Verdict {
      if (call.builder.module().auto_mutex || slots_of(call)[0].mutexes == 0) return {};
      return Breach{"today's compiler takes `mutex_ids` only with auto_mutex=True"};
    },
};

const Rule kSomeEventIds{
    .name = "empty-event-ids",
    .dialects = kToday,
    .evidence = "P",
    .statement = "An empty list for `fwd_ids` or `bwd_ids`.",
    .help = "leave it out, or give one id, or one for each slot",
    .example = R"( kind = pl.TileType(shape=[8, 8], dtype=pl.DT_FP32)
-group = pl.make_tile_group(type=kind, addrs=0, mutex_ids=[0, 1], bwd_ids=[])
+group = pl.make_tile_group(type=kind, addrs=0, mutex_ids=[0, 1]))",
    .at_call = [](const Call& call) -> Verdict {
      for (const std::string_view name : {"fwd_ids", "bwd_ids"}) {
        const Operand& ids = argument(call, name);
        if (ids.is_list() && ids.items().empty()) return Breach{cat("today's compiler refuses an empty `", name, "`")};
      }
      return {};
    },
};

const Rule kMergedMutexIds{
    .name = "merged-mutex-ids",
    .evidence = "A",
    .statement = "A name that holds tiles with different numbers of mutex ids on different paths.",
    .help = "give the tiles the same number of ids, or use each in its own branch",
    .example = R"( kind = pl.TileType(shape=[8, 8], dtype=pl.DT_FP32)
 one = pl.make_tile_group(type=kind, addrs=0, mutex_ids=[[0, 1]])
-other = pl.make_tile_group(type=kind, addrs=256, mutex_ids=[2])
+other = pl.make_tile_group(type=kind, addrs=256, mutex_ids=[[2, 3]])
 c = one.current() if n > 0 else other.current()
 pl.expands(c, 0.0))",
    .in_function = [](const Op& op, const Survey& survey) -> Verdict {
      Value chosen = op.results.empty() ? op.args[0].value() : op.results[0];
      if (chosen->type.kind != Kind::Tile || !survey.module.auto_mutex) return {};
      std::set<int> counts;
      for (const int index : survey.provenance.declarations(chosen))
        counts.insert(std::popcount(survey.module.declarations[index].mutexes));
      counts.erase(0);
      if (counts.size() < 2) return {};
      return Breach{cat("this tile has ", *counts.begin(), " mutex ids on one path and ", *counts.rbegin(),
                        " on another, which the device's compiler cannot merge")};
    }};

const Rule kFixedValidShape{
    .name = "fixed-valid-shape",
    .enforcer = Enforcer::Build,
    .evidence = "M I R",
    .statement = "`set_validshape` on a tile whose type fixes `valid_shape`.",
    .help = "leave `valid_shape` out of its TileType, or write valid_shape=[-1, -1]",
    .example = R"(-c = pl.make_tile(pl.TileType(shape=[8, 8], dtype=pl.DT_FP32, valid_shape=[4, 8]), addr=0)
+c = pl.make_tile(pl.TileType(shape=[8, 8], dtype=pl.DT_FP32, valid_shape=[-1, -1]), addr=0)
 pl.set_validshape(c, [n, 8]))",
    .at_call = [](const Call& call) -> Verdict {
      if (!call.tile(0).fixes_valid) return {};
      return Breach{cat("the type of ", call.name(0), " fixes its valid shape at ", call.tile(0).valid.text(),
                        ", so the device's build cannot change it")};
    }};

const Rule kEmptyValidShape{
    .name = "constant-empty-valid-shape",
    .dialects = kToday,
    .evidence = "M",
    .statement = "`set_validshape` with the constant 0.",
    .help = "skip the work with an `if`",
    .example = R"(-pl.set_validshape(a, [0, 64])
+pl.set_validshape(a, [n - 1, 64]))",
    .at_call = [](const Call& call) -> Verdict {
      if (std::ranges::none_of(call[1].items(), [](const Operand& extent) { return extent.known_integer() == 0; }))
        return {};
      return Breach{"the device's compiler needs each constant of a valid shape to be positive"};
    }};

const Rule kSlicedTile{
    .name = "sliced-tile",
    .dialects = kAugust,
    .evidence = "A",
    .statement = "A slice of a tile that has fractals or is not in UB.",
    .help = "give an offset to pl.move or pl.insert",
    .example = R"(# in a cube section
 c = tile([64, 32], pl.DT_FP16, Mat, pl.NZ)
-pl.move(left, c[32:64, :])
+pl.move(left, c, [32, 0]))",
    .at_call = [](const Call& call) -> Verdict {
      const TileType& type = call.tile(0);
      if (type.space == Space::Vec && !type.is_fractal()) return {};
      return Breach{cat("August's compiler slices only ND and DN tiles of UB, not ", call[0].describe())};
    }};

// As far as the lines before this one in its block tell.
Shape2 latest_valid_shape(const Call& call) {
  const std::vector<Op>& earlier = call.builder.region->ops;
  const auto setter = std::find_if(earlier.rbegin(), earlier.rend(), [&](const Op& op) {
    return op.has(Trait::Reshapes) && op.args[0].value() == call[0].value();
  });
  const TileType& type = call.tile(0);
  if (setter == earlier.rend()) return type.valid;
  const std::vector<Operand>& extents = setter->args[1].items();
  return {extents[0].known_integer().value_or(type.shape.rows), extents[1].known_integer().value_or(type.shape.cols)};
}

const Rule kSliceStart{
    .name = "slice-starts-inside",
    .evidence = "A",
    .statement = "A slice with a constant start past the tile's constant valid shape.",
    .help = "leave the slice out with a compile-time `if`",
    .example = R"( pl.set_validshape(a, [4, 64])
-c = a[8:, :]
+c = a[2:, :])",
    .at_call = [](const Call& call) -> Verdict {
      const Shape2 valid = latest_valid_shape(call);
      auto start = [&](int axis) { return call[1].items()[axis].items()[0].known_integer().value_or(0); };
      if (start(0) <= valid.rows && start(1) <= valid.cols) return {};
      return Breach{cat("the device's compiler refuses a slice from ", Shape2{start(0), start(1)}.text(),
                        " of a tile whose valid shape is ", valid.text())};
    }};

const Rule kRotatingView{
    .name = "view-of-rotating-slot",
    .enforcer = Enforcer::Chip,
    .dialects = kToday,
    .is_about_later_form = true,
    .evidence = "RR",
    .statement =
        "`reinterpret` of a tile whose address is known only while running, such as a group's `next()`. The "
        "device views the group's first slot, with no message.",
    .help = "reinterpret the group, then take the slot from the result",
    .example =
        R"( group = pl.make_tile_group(type=pl.TileType(shape=[8, 8], dtype=pl.DT_FP32), addrs=0, mutex_ids=[0, 1])
 for i in pl.range(2):
-    bits = pl.reinterpret(group.next(), dtype=pl.DT_INT32, shape=[8, 8])
+    bits = pl.reinterpret(group, dtype=pl.DT_INT32, shape=[8, 8]).next())",
    .in_function = [](const Op& op, const Survey& survey) -> Verdict {
      if (!op.args[0].is(Kind::Tile) || !rotates(op.args[0].value(), survey)) return {};
      return Breach{cat(op.args[0].name_or("this tile"),
                        " is chosen while running, but the device binds the view to one address: it always views the "
                        "first slot")};
    }};

}  // namespace

bool rotates(Value tile, const Survey& survey) {
  std::set<int64_t> addresses;
  for (const int index : survey.provenance.declarations(tile))
    addresses.insert(survey.module.declarations[index].address);
  if (addresses.size() < 2) return false;
  const Op* source = survey.definition(tile);
  if (source == nullptr) return true;
  if (source->args[0].is(Kind::Group) && source->args.size() == 2) return !source->args[1].known_integer();
  // A copy, a slice or another view lies where its tile does.
  return !source->args[0].is(Kind::Tile) || rotates(source->args[0].value(), survey);
}

Rules make_tile_rules() { return {&kWholeBlocks, &kWholeFractals, &kLeftLayout, &kPlainRowInL1}; }

Rules make_group_rules() {
  Rules rules = make_tile_rules();
  rules.insert(rules.end(), {&kEvenMutexIds, &kChosenMutexIds, &kIdsNeedAutoMutex, &kSomeEventIds});
  return rules;
}

Rules set_valid_shape_rules() { return {&kFixedValidShape, &kEmptyValidShape}; }
Rules slice_rules() { return {&kSlicedTile, &kSliceStart}; }
Rules reinterpret_rules() { return {&kWholeBlocks, &kWholeFractals, &kRotatingView}; }
Rules assignment_rules() { return {&kMergedMutexIds}; }

}  // namespace tilepipe
