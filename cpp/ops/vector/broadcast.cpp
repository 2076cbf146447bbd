// Tile operations that repeat a column along each row, or a row along each column. The valid shape of `out` sets the
// extent.
#include "ops/vector/operands.h"
#include "ops/vector/rules.h"

namespace tilepipe {
namespace {

using enum Lanewise;

enum : uint8_t { kOut, kSrc, kScalar };

int repeated_param(const Op& op) { return operation_of(op) == Copy ? kSrc : kScalar; }

void verify_broadcast(Call& call) {
  require_all_alike(call);
  const int repeated = repeated_param(call.op);
  const Shape2 shape = call.tile(repeated).shape;
  const bool per_row = dim_of(call) == kPerRow;
  // A row may be a slice of a larger tile, and a plain copy takes the first column of any tile.
  if (per_row ? shape.cols == 1 || repeated == kSrc : shape.cols > 1 || call.tile(kOut).shape.cols == 1) return;
  call.fail(Code::ShapeMismatch,
            cat("needs one value for each ", per_row ? "row" : "column", ", but ", call.name(repeated), " has shape ",
                shape.text()),
            "dim=0 takes a [rows, 1] tile, and dim=1 a [1, columns] tile");
}

void run_broadcast(Exec& exec) {
  overwrite_mask(exec);
  const Shape2 extent = exec.tile(kOut).valid;
  if (extent.rows == 0 || extent.cols == 0) return;
  const Lanewise operation = operation_of(exec.op());
  const Matrix src = operation == Copy ? Matrix{} : read_tile(exec, kSrc, extent);
  const Matrix line = read_tile(exec, repeated_param(exec.op()),
                                dim_of(exec.op()) == kPerRow ? Shape2{extent.rows, 1} : Shape2{1, extent.cols});
  const Matrix out = exec.access(kOut);
  if (operation == Copy) {
    compute(exec, operation, out, {broadcast(line, out)});
  } else {
    compute(exec, operation, out, {src, broadcast(line, out)});
  }
}

struct Broadcast {
  DimNames names;
  Lanewise operation;
  std::string_view doc;
};

constexpr std::array kBroadcasts{
    Broadcast{{"expand_add", "row_expand_add", "col_expand_add"}, Add, "Adds one value to each row or column."},
    Broadcast{{"expand_sub", "row_expand_sub", "col_expand_sub"}, Sub, "Subtracts one value from each row or column."},
    Broadcast{{"expand_mul", "row_expand_mul", "col_expand_mul"}, Mul, "Multiplies each row or column by one value."},
    Broadcast{{"expand_div", "row_expand_div", "col_expand_div"}, Div, "Divides each row or column by one value."},
    Broadcast{{"expand_max", "row_expand_max", "col_expand_max"}, Max, "Gives each row or column a lower bound."},
    Broadcast{{"expand_min", "row_expand_min", "col_expand_min"}, Min, "Gives each row or column an upper bound."},
    Broadcast{{"expand_expdif", "row_expand_expdif", "col_expand_expdif"},
              ExpDif,
              "Subtracts one value from each row or column, then takes `exp`."},
    Broadcast{{"", "row_expand", "col_expand"}, Copy, "Fills each row or column with one value."},
};

const Family family([](Registry& registry) {
  for (const Broadcast& each : kBroadcasts) {
    const bool copies = each.operation == Copy;
    DTypeSet dtypes = copies ? kArithmetic : kArithmetic - kLongs;
    if (each.operation == ExpDif) dtypes = kHalfAndFloat;
    OpDef def{.doc = each.doc,
              .params = {ub_tile("out", dtypes).writes(), ub_tile("src", dtypes).reads()},
              .flow = copies ? Flow::Copy : Flow::Lanewise,
              .cost = cost_of(each.operation),
              .variant = variant_of(each.operation),
              .verify = verify_broadcast,
              .run = run_broadcast};
    if (!copies) def.params.push_back(ub_tile("scalar", dtypes).reads());
    def.rules = copies ? Rules{&kResultOverVector} : Rules{&kBroadcastExtents, &kResultOverVector};
    add_along_each_dim(registry, each.names, def);
  }
});

}  // namespace
}  // namespace tilepipe
