// Reads back a tile's valid shape.
#include "engines/simt/thread.h"
#include "ir/builder.h"
#include "machine/exec.h"

namespace tilepipe {
namespace {

const Instruction* read_valid_shape(Frame& frame, const Instruction* instruction) {
  const TileValue& tile = frame.tiles[static_cast<int32_t>(frame.slots[instruction->slot[2]])];
  if (tile.declaration < 0)
    halt_at(frame, instruction, Code::UndefinedName, "this tile has not been assigned on the path that led here");
  frame.slots[instruction->slot[0]] = tile.valid.rows;
  frame.slots[instruction->slot[1]] = tile.valid.cols;
  return instruction + 1;
}

void verify_valid_shape(Call& call) {
  const DType dtype = call.builder.scope == Scope::SimtFunction ? DType::UInt32 : DType::Int64;
  for (int axis = 0; axis < 2; ++axis) call.returns(Type::scalar(dtype));
}

std::optional<Operand> of_convolution_tile(Call& call) {
  if (!call[0].is_convolution_tile()) return std::nullopt;
  return call.builder.call("ir.valid_shape", {call[0]});
}

const Family family(kOutsideVectorFunctions, [](Registry& registry) {
  registry.add({.name = "tile.valid_shape",
                .doc = "Its valid extents, as they are now.",
                .params = {param::tile("tile")},
                .is_property = true,
                .delegate = of_convolution_tile,
                .verify = verify_valid_shape,
                .decode = always<read_valid_shape>,
                .decode_crowd = always<simt::run_once_if_uniform>});
});

}  // namespace
}  // namespace tilepipe
