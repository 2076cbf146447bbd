#include "ops/move/route.h"

#include "ops/move/transfer_rules.h"

namespace tilepipe::route {

Split split_of(const Op& op) { return op.def->variant == kMove ? op.args[kSplit].as<Split>() : Split::FirstCore; }

bool copies_bytes(const Op& op) {
  const TileType& src = op.args[kSrc].tile();
  return op.pipe == Pipe::MTE3 && op.def->variant == kMove && op.args[kOffset].is_none() && !src.is_fractal() &&
         op.args[kDst].tile().is_fractal();
}

bool flips(const Op& op) {
  const TileType& src = op.args[kSrc].tile();
  return op.pipe == Pipe::MTE3 && src.is_fractal() && op.args[kDst].tile().layout == transposed(src.layout);
}

bool inserts(const Op& op) {
  if (op.def->variant == kInsert) return true;
  if (op.pipe == Pipe::MTE1 || op.args[kDst].tile().space == Space::Scaling || split_of(op) >= Split::ByRows)
    return false;
  const Shape2 dst = flips(op) ? op.args[kDst].tile().shape.transposed() : op.args[kDst].tile().shape;
  const Shape2 src = op.args[kSrc].tile().shape;
  auto is_within = [](Shape2 inner, Shape2 outer) {
    return inner != outer && inner.rows <= outer.rows && inner.cols <= outer.cols;
  };
  const bool has_offset = !op.args[kOffset].is_none();
  return op.pipe == Pipe::MTE3 ? !(has_offset && is_within(dst, src)) : has_offset && is_within(src, dst);
}

}  // namespace tilepipe::route
