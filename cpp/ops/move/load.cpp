// From global memory to UB and L1.
#include "layout/transfer.h"
#include "ops/move/tensor_window.h"
#include "ops/move/transfer_rules.h"

namespace tilepipe {
namespace {

using namespace param;

enum : uint8_t { kTile, kTensor, kOffsets, kOrder };
constexpr WindowParams kWindow{kTensor, kTile, kOffsets, kOrder};

void verify_load(Call& call) {
  const TileType& tile = call.tile(kTile);
  call.require_core(tile.space == Space::Vec ? CoreKind::Vector : CoreKind::Cube,
                    cat("into ", info_of(tile.space).hardware_name, " runs"));
  require_same_width(call, kTile, kTensor);
  const WindowAxes axes = verify_window(call, kWindow);
  if (tile.space != Space::Vec) return;
  require_whole_units(call, kTile);
  const Layout layout = call[kTensor].type().layout;
  call.require_layout(kTile, axes.transposes() ? transposed(layout) : layout);
}

void run_load(Exec& exec) {
  const Matrix src = exec.read(tensor_window(exec, kWindow));
  copy(exec.access(kTile, {src.rows, src.cols}), src);
}

const Family family([](Registry& registry) {
  auto add = [&](std::string_view name, std::string_view doc, std::string_view offsets, OffsetUnit unit) {
    registry.add({.name = name,
                  .doc = doc,
                  .params = {tile("dst_tile").writes().in({Space::Vec, Space::Mat}), tensor("src_tensor").reads(),
                             integers(offsets), integers("order").keyword().optional()},
                  .pipe = Pipe::MTE2,
                  .flow = Flow::Copy,
                  .cost = Cost::Transfer,
                  .variant = static_cast<int>(unit),
                  .verify = verify_load,
                  .verify_late = [](const Op& op,
                                    const Provenance& provenance) { verify_window_bounds(op, provenance, kWindow); },
                  .run = run_load});
  };
  add("load", "Copies part of a tensor, at offsets in elements, into a tile.", "offsets", OffsetUnit::Elements);
  add("load_tile", "Copies part of a tensor, at offsets in tiles, into a tile.", "tile_offsets", OffsetUnit::Tiles);
});

}  // namespace
}  // namespace tilepipe
