// From global memory to UB and L1.
#include <algorithm>
#include <cstring>

#include "ir/geometry.h"
#include "layout/transfer.h"
#include "ops/convolution/convolution.h"
#include "ops/move/padding.h"
#include "ops/move/plain.h"
#include "ops/move/rules.h"
#include "ops/move/tensor_window.h"
#include "ops/move/transfer_rules.h"
#include "support/integers.h"

namespace tilepipe {
namespace {

using namespace param;

enum : uint8_t { kTile, kTensor, kOffsets, kOrder };
constexpr WindowParams kWindow{kTensor, kTile, kOffsets, kOrder};

// They change no result.
const EnumDef kCacheHint{
    "TLoadL2Hint",
    {"NormalFirstVictim", "NormalLastVictim", "NormalPersistent", "NotAllocKeep", "NotAllocClean", "NotAllocDrop"}};

constexpr DTypeSet kLoadable = kArithmetic | DTypeSet{DType::FP8E8M0, DType::FP8E4M3FN, DType::FP8E5M2,
                                                      DType::HF8,     DType::FP4E2M1,   DType::FP4E1M2};

void verify_load(Call& call) {
  note_cache_hint(call);
  const TileType& tile = call.tile(kTile);
  call.require_core(tile.space == Space::Vec ? CoreKind::Vector : CoreKind::Cube,
                    cat("into ", info_of(tile.space).hardware_name, " runs"));
  require_same_width(call, kTile, kTensor);
  if (holds_mx_scales(tile)) call.require_same_dtype(kTile, kTensor);
  const WindowAxes axes = verify_window(call, kWindow);
  const Layout layout = call[kTensor].type().layout;
  require_whole_units(call, kTile);
  // Only the way into L1 can make fractals, and nothing takes them apart.
  if (tile.space == Space::Vec || layout == Layout::NZ)
    call.require_layout(kTile, axes.transposes() ? transposed(layout) : layout);
}

// Whether a load fills the tile column by column.
bool runs_down_columns(const TileType& tile) {
  // Scales are completed across their rows, and not along their groups.
  if (holds_mx_scales(tile)) return tile.layout == Layout::ZZ;
  if (!tile.is_fractal() && (tile.shape.rows == 1 || tile.shape.cols == 1)) return tile.shape.rows > 1;
  return tile.layout == Layout::DN || tile.layout == Layout::ZN;
}

// The hardware writes whole 32-byte blocks, and whole boxes of 16 scales.
Shape2 written_extent(Exec& exec, Shape2 loaded) {
  const TileType& tile = exec[kTile].tile();
  const TileValue& value = exec.tile(kTile);
  const int64_t unit = holds_mx_scales(tile) ? kFractalRows : unit_elements(tile.dtype);
  if (runs_down_columns(tile)) return {completed(loaded.rows, value.first_row, unit, tile.shape.rows), loaded.cols};
  return {loaded.rows, completed(loaded.cols, value.first_col, unit, tile.shape.cols)};
}

// What boards are reported to do in UB when there is no pad value.
void repeat_first_elements(const Matrix& lines, int64_t length) {
  const int64_t size = bytes_of(lines.dtype);
  const int64_t loaded = bytes_of(lines.dtype, length);
  const int64_t rest = bytes_of(lines.dtype, lines.cols) - loaded;
  const uint64_t element_mask = ~uint64_t{0} >> (64 - 8 * size);
  // Multiplying by this repeats an element through a word.
  const uint64_t repeater = ~uint64_t{0} / element_mask;
  for (int64_t line = 0; line < lines.rows; ++line) {
    std::byte* start = lines.at(line, 0);
    uint64_t first = 0;
    std::memcpy(&first, start, size);
    std::array<uint64_t, kUnitBytes / 8> block{};
    block.fill(first * repeater);
    std::memcpy(start + loaded, block.data(), rest);
  }
}

void complete_blocks(Exec& exec, const Matrix& written, const Matrix& loaded) {
  if (loaded.rows == written.rows && loaded.cols == written.cols) return;
  const TileType& tile = exec[kTile].tile();
  const Matrix lines = runs_down_columns(tile) ? written.transposed() : written;
  const int64_t length = runs_down_columns(tile) ? loaded.rows : loaded.cols;
  const Matrix rest = lines.window(0, length, lines.rows, lines.cols - length);
  if (tile.space == Space::Vec && tile.pad == Pad::None) {
    repeat_first_elements(lines, length);
    const Matrix sources = runs_down_columns(tile) ? loaded.transposed() : loaded;
    for (int64_t col = 0; col < std::min<int64_t>(length, bits_of(tile.dtype) == 4 ? 2 : 1); ++col)
      exec.depend(rest, sources.window(0, col, sources.rows, 1), Flow::Lanewise);
    // Marks are for whole bytes, and the last loaded element may share its own.
    const int64_t shared = bits_of(tile.dtype) == 4 ? length % 2 : 0;
    exec.leave_junk(rest.window(0, shared, rest.rows, rest.cols - shared));
  } else {
    fill(rest, tile.is_fractal() ? 0 : padding_of(tile));
  }
}

// Two axes of the tensor make the rows of an NZ tile, or the columns of a ZN tile.
void load_merging(Exec& exec, const Matrix& window, WindowAxes axes) {
  const TensorValue& tensor = exec.tensor(kTensor);
  const int64_t inner = tensor.shape[axes.merged];
  const bool flips = axes.transposes();
  const Matrix outer = flips ? window.transposed() : window;
  const Shape2 valid = exec.tile(kTile).valid;
  const int64_t rows = std::min(flips ? valid.cols : valid.rows, saturating_mul(outer.rows, inner));
  std::vector<Matrix> pieces;
  for (int64_t index = 0; index < outer.rows; ++index) {
    Matrix piece = outer.window(index, 0, std::min(inner, rows - index * inner), outer.cols);
    piece.row = {tensor.stride[axes.merged]};
    pieces.push_back(exec.read(piece));
  }
  const Shape2 loaded = flips ? Shape2{outer.cols, rows} : Shape2{rows, outer.cols};
  const Matrix written = exec.access(kTile, written_extent(exec, loaded));
  const Matrix dst = flips ? written.transposed() : written;
  for (int64_t row = 0; const Matrix& piece : pieces) {
    copy(dst.window(row, 0, piece.rows, piece.cols), piece);
    exec.carry(dst.window(row, 0, piece.rows, piece.cols), piece, Flow::Copy);
    row += piece.rows;
  }
  complete_blocks(exec, written, written.resized(loaded.rows, loaded.cols));
}

void run_load(Exec& exec) {
  Matrix window = tensor_window(exec, kWindow);
  if (window.empty()) return;
  check_start(exec, kTile, exec.matrix(kTile));
  if (const WindowAxes axes = axes_of(exec.op(), kWindow); axes.merged >= 0) {
    load_merging(exec, window, axes);
    return;
  }
  const Shape2 extent = written_extent(exec, {window.rows, window.cols});
  // Column blocks of an NZ tensor come whole, with the padding that they hold.
  if (exec[kTensor].type().layout == Layout::NZ) window = window.resized(extent.rows, extent.cols);
  const Matrix src = exec.read(window);
  const Matrix written = exec.access(kTile, extent);
  fetch(written.resized(src.rows, src.cols), src);
  exec.carry(written.resized(src.rows, src.cols), src, Flow::Copy);
  complete_blocks(exec, written, src);
}

const Family family([](Registry& registry) {
  auto add = [&](std::string_view name, std::string_view doc, std::string_view offsets, OffsetUnit unit) {
    registry.add({.name = name,
                  .doc = doc,
                  .params = {tile("dst_tile").writes().in({Space::Vec, Space::Mat}).by_position().in_august(kLoadable),
                             tensor("src_tensor").reads().by_position().in_august(kLoadable), integers(offsets),
                             integers("order").keyword().optional(),
                             choice("l2_cache_mode", kCacheHint).keyword().optional().only_in(kToday)},
                  .pipe = Pipe::MTE2,
                  .flow = Flow::Custom,
                  .cost = Cost::Transfer,
                  .variant = static_cast<int>(unit),
                  .delegate = unit == OffsetUnit::Elements ? convolution::delegate_load : nullptr,
                  .verify = verify_load,
                  .verify_late = [](const Op& op,
                                    const Provenance& provenance) { verify_window_bounds(op, provenance, kWindow); },
                  .decode = [](const Op& op) { return decode_transfer(op, kWindow); },
                  .run = run_load,
                  .rules = load_rules()});
  };
  add("load", "Copies part of a tensor, at offsets in elements, into a tile.", "offsets", OffsetUnit::Elements);
  add("load_tile", "Copies part of a tensor, at offsets in tiles, into a tile.", "tile_offsets", OffsetUnit::Tiles);
});

}  // namespace
}  // namespace tilepipe
