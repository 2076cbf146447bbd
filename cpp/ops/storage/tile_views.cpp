
#include <algorithm>

#include "ir/builder.h"
#include "ir/geometry.h"
#include "machine/exec.h"
#include "ops/storage/tile_rules.h"

namespace tilepipe {
namespace {

using namespace param;

// Leaves the second argument as the four bounds: first row, end of rows, first column, end of columns.
void verify_slice(Call& call) {
  const std::vector<Operand>& slices = call[1].items();
  auto is_slice = [](const Operand& item) { return item.tag() == Operand::Tag::Slice; };
  if (slices.size() != 2 || !std::ranges::all_of(slices, is_slice))
    call.fail(Code::InvalidArgument, "needs a range of rows and a range of columns", "write tile[r0:r1, c0:c1]");
  const TileType& type = call.tile(0);
  std::vector<Operand> bounds;
  for (int axis = 0; axis < 2; ++axis) {
    const std::vector<Operand>& parts = slices[axis].items();
    const int64_t extent = axis == 0 ? type.shape.rows : type.shape.cols;
    if (!parts[2].is_none() && parts[2].known_integer() != 1) call.fail(Code::Unsupported, "cannot have a step");
    const Operand first = parts[0].is_none() ? Operand(0) : parts[0];
    const Operand end = parts[1].is_none() ? Operand(extent) : parts[1];
    for (const Operand& bound : {first, end}) {
      if (!bound.is_integer()) call.fail(Code::TypeMismatch, cat("needs integers as bounds, not ", bound.describe()));
      if (bound.known_integer().value_or(0) < 0)
        call.fail(Code::OutOfBounds, cat("takes no negative bound, and has ", bound.describe()));
      bounds.push_back(bound);
    }
  }
  call.op.args[1] = bounds;
  TileType part = type;
  part.fixes_valid = false;
  call.returns(Type::of_tile(part));
}

void check_fractal_start(Exec& exec, const TileValue& slice) {
  const TileType& type = exec[0].tile();
  if (!type.is_fractal() || type.space == Space::Vec) return;
  const Matrix geometry = tile_geometry(type, type.shape);
  const Shape2 unit{geometry.row.block != 0 ? geometry.row.block : kFractalRows,
                    geometry.col.block != 0 ? geometry.col.block : kFractalRows};
  if (slice.first_row % unit.rows == 0 && slice.first_col % unit.cols == 0) return;
  exec.report(Severity::Error, Code::Misaligned,
              cat("this slice starts at ", Shape2{slice.first_row, slice.first_col}.text(), " of ", exec.name(0),
                  ", whose fractals are ", unit.text()));
}

void run_slice(Exec& exec) {
  TileValue slice = exec.tile(0);
  const Shape2 shape = exec[0].tile().shape;
  auto cut = [&](int axis, int64_t extent, int32_t& corner, int64_t& valid) {
    const int64_t room = extent - corner;
    const int64_t first = exec.integer(1, 2 * axis);
    const int64_t end = exec.integer(1, 2 * axis + 1);
    if (first < 0 || end < first || first > room) {
      exec.report(Severity::Error, Code::OutOfBounds,
                  cat("the slice ", first, ":", end, " does not lie within the ", room,
                      axis == 0 ? " rows of " : " columns of ", exec.name(0)));
      valid = 0;
      return;
    }
    corner += static_cast<int32_t>(first);
    valid = std::max<int64_t>(std::min(end, valid) - first, 0);
  };
  cut(0, shape.rows, slice.first_row, slice.valid.rows);
  cut(1, shape.cols, slice.first_col, slice.valid.cols);
  if (slice.valid.rows * slice.valid.cols > 0) check_fractal_start(exec, slice);
  slice.depth = 0;
  slice.is_view = true;
  exec.values.tiles[exec.site.descriptor] = slice;
  exec.set_result(exec.site.descriptor);
}

enum : uint8_t { kTile, kDType, kShape, kLayout };

void verify_reinterpret(Call& call) {
  const TileType& old = call.tile(kTile);
  if (call[kDType].is_none() && call[kShape].is_none() && call[kLayout].is_none())
    call.fail(Code::InvalidArgument, "needs a new `dtype`, `shape` or `layout`");
  if (!call[kDType].is_none() && call[kShape].is_none())
    call.fail(Code::InvalidArgument, "needs `shape` along with `dtype`");
  const Operand shape = call[kShape].is_none() ? std::vector<Operand>{old.shape.rows, old.shape.cols} : call[kShape];
  const Operand layout =
      call[kLayout].is_none() ? Operand::of_enum(layout_enum(), static_cast<int>(old.layout)) : call[kLayout];
  Keywords options{{"target_memory", Operand::of_enum(space_enum(), static_cast<int>(old.space))},
                   {"layout", layout},
                   {"pad", static_cast<int>(old.pad)}};
  if (old.is_fractal()) options.emplace_back("compact", static_cast<int>(old.compact));
  const TileType type =
      call.builder.call("ir.TileType", {shape, call[kDType].is_none() ? old.dtype : call[kDType]}, options).tile();
  if (tile_extent(type) > tile_extent(old)) {
    call.fail(Code::OutOfBounds,
              cat("needs ", tile_extent(type), " bytes, but ", call.name(kTile), " has ", tile_extent(old)));
  }
  if (call[kTile].is(Kind::Tile)) {
    call.returns(Type::of_tile(type));
    return;
  }
  const int64_t depth = call[kTile].type().shape[0];
  if (depth == kDynamic)
    call.fail(Code::Unsupported, "of a group whose depth is chosen while running is not supported");
  call.returns(Type::group(type, depth));
}

void run_reinterpret(Exec& exec) {
  const Type& type = exec.op().results[0]->type;
  const TileValue* old = &exec.tile(kTile);
  const bool is_group = type.kind == Kind::Group;
  const int32_t first = exec.site.descriptor;
  for (int i = 0; i < (is_group ? old->depth : 1); ++i) {
    TileValue alias = old[i];
    if (alias.is_slice()) {
      const Matrix part = exec.matrix(exec[kTile].tile(), alias);
      alias.address += bytes_of(part.dtype, part.index(0, 0));
      alias.first_row = alias.first_col = 0;
      alias.depth = 1;
      if (alias.address % info_of(type.tile.space).alignment != 0)
        exec.report(Severity::Error, Code::Misaligned,
                    cat("no tile can start where this slice does, at ", hex(alias.address)));
    }
    alias.valid = alias.packed = type.tile.shape;
    alias.is_view = !is_group;
    exec.values.tiles[first + i] = alias;
  }
  exec.set_result(is_group ? group_slot(first, cursor_owner_of(exec.bits(kTile))) : first);
}

const Family family([](Registry& registry) {
  registry.add({.name = "ir.slice",
                .params = {tile("tile").in({Space::Vec, Space::Mat, Space::Acc}), {"bounds", Kind::List}},
                .scopes = kOutsideVectorFunctions,
                .verify = verify_slice,
                .run = run_slice,
                .rules = slice_rules()});
  registry.add(
      {.name = "reinterpret",
       .doc = "A tile or a group of another type on the same bytes, with the same mutex ids and cursor.",
       .params = {tile("tile").or_else(Kind::Group).by_position(), dtype("dtype").keyword().optional(),
                  integers("shape").keyword().optional(), choice("layout", layout_enum()).keyword().optional()},
       .verify = verify_reinterpret,
       .run = run_reinterpret,
       .rules = reinterpret_rules()});
});

}  // namespace
}  // namespace tilepipe
