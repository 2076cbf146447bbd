// The valid shapes of convolution tiles, and what the operations on such tiles share.
#include <algorithm>

#include "ops/convolution/convolution.h"

namespace tilepipe::convolution {
namespace {

using namespace param;

enum : uint8_t { kTile, kShape };

void verify_set_valid(Call& call) {
  const TileType& type = call.tile(kTile);
  call.require_length(kShape, type.extents.rank);
  if (type.fixes_valid) {
    call.fail(Code::InvalidArgument, cat("cannot change the valid shape that the type of ", call.name(kTile), " names"),
              "leave `valid_shape` out of its TileType, or make every extent -1");
  }
  for (int axis = 0; axis < type.extents.rank; ++axis) {
    const int64_t known = call[kShape].items()[axis].known_integer().value_or(0);
    if (known < 0 || known > type.extents[axis])
      call.fail(Code::OutOfBounds,
                cat("needs extents from 0 to those of ", call.name(kTile), ", which is ", type.shape_text()));
  }
}

void run_set_valid(Exec& exec) {
  TileValue* tiles = &exec.tile(kTile);
  const Extents6& shape = exec[kTile].tile().extents;
  Extents6 valid = shape;
  std::vector<int64_t> wanted;
  for (int axis = 0; axis < shape.rank; ++axis) {
    wanted.push_back(exec.integer(kShape, axis));
    valid.sizes[axis] = static_cast<int32_t>(std::clamp<int64_t>(wanted.back(), 0, shape[axis]));
  }
  if (wanted != valid.list()) {
    exec.report(Severity::Error, Code::OutOfBounds,
                cat("the valid shape ", list_text(wanted), " does not lie within ", exec.name(kTile), ", which is ",
                    list_text(shape.list())));
  }
  for (int i = 0; i < (exec[kTile].is(Kind::Group) ? tiles->depth : 1); ++i) {
    tiles[i].extents = valid;
    tiles[i].valid = tiles[i].packed = valid.flat();
  }
}

void verify_valid_shape(Call& call) {
  for (int axis = 0; axis < call.tile(kTile).extents.rank; ++axis) call.returns(Type::scalar(DType::Int64));
}

void run_valid_shape(Exec& exec) {
  const Extents6& valid = exec.tile(kTile).extents;
  for (int axis = 0; axis < valid.rank; ++axis) exec.set_result(valid[axis], axis);
}

const Family family([](Registry& registry) {
  registry.add({.name = "ir.set_validshape",
                .params = {tile("tile").or_else(Kind::Group), integers("shape")},
                .traits = {Trait::Reshapes, Trait::Convolves},
                .verify = verify_set_valid,
                .run = run_set_valid});
  registry.add({.name = "ir.valid_shape",
                .params = {tile("tile")},
                .traits = Trait::Convolves,
                .verify = verify_valid_shape,
                .run = run_valid_shape});
});

}  // namespace

Extents6 valid_extents(Exec& exec, int param) {
  const TileType& type = exec[param].tile();
  const Extents6& valid = exec.tile(param).extents;
  const bool has_sixteens = kFilterLayouts.has(type.layout);
  const bool is_empty = valid.flat().rows * valid.flat().cols == 0;
  if (is_empty || (valid[-1] == type.extents[-1] && (!has_sixteens || valid[-2] % kFractalRows == 0))) return valid;
  exec.fault(
      Code::Unsupported,
      cat("the valid shape ", list_text(valid.list()), " of ", exec.name(param),
          " cuts into its blocks, which is not supported"),
      "keep C0 and each 16 filters whole; a load gives zeros for the channels and filters past the tensor's end");
}

void refuse_options(const Call& call, int first, std::string_view path) {
  const std::vector<Param>& params = call.op.def->params;
  for (int i = first; i < std::ssize(params); ++i) {
    const bool is_default =
        call[i].is_none() || (call[i].tag() == params[i].fallback_tag && call[i].integer() == params[i].fallback);
    if (!is_default) call.fail(Code::InvalidArgument, cat(path, " takes no `", params[i].name, "`"));
  }
}

}  // namespace tilepipe::convolution
