// Reads back a tile's valid shape.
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

const Family family(kOutsideVectorFunctions, [](Registry& registry) {
  registry.add({.name = "tile.valid_shape",
                .doc = "Its valid rows and columns, as they are now.",
                .params = {param::tile("tile")},
                .is_property = true,
                .verify =
                    [](Call& call) {
                      for (int axis = 0; axis < 2; ++axis) call.returns(Type::scalar(DType::Int64));
                    },
                .decode = always<read_valid_shape>});
});

}  // namespace
}  // namespace tilepipe
