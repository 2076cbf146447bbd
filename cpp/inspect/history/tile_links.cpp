#include "inspect/history/tile_links.h"

#include <algorithm>

#include "inspect/history/structure.h"
#include "ir/geometry.h"

namespace tilepipe::inspect {
namespace {

// The bytes of a mask as its bits, `cols` in each row.
Cells as_bits(Cells bytes, int64_t cols) {
  bytes.matrix.origin *= 8;
  bytes.matrix.row.stride *= 8;
  bytes.matrix.cols = cols;
  bytes.are_bits = true;
  return bytes;
}

class Linker {
 public:
  Linker(Operation& operation, Exec& exec, Journal& journal) : operation_(operation), exec_(exec), journal_(journal) {}

  void run(const ToldFlow& told) {
    const Flow flow = exec_.op().def->flow;
    std::vector<Matrix> reads, writes;
    for (const auto& [matrix, mode] : told.accesses) {
      (mode == Mode::Read ? reads : writes).push_back(matrix);
      if (mode != Mode::Read) operation_.targets.push_back({cells_of(matrix), buffer_of(matrix, true)});
    }
    if (operation_.buffers[0].declaration >= 0) operation_.written_tile = 0;
    for (const auto& [matrix, mode] : told.accesses) {
      if (mode != Mode::Atomic) continue;
      converts_ = true;
      link(matrix, matrix, Flow::Lanewise);
    }
    for (size_t part = 0; flow != Flow::None && flow != Flow::Custom && part < writes.size(); ++part) {
      for (const Matrix& source : reads) link_part(writes[part], source, flow, writes.size() == 2 ? part : -1);
    }
    for (const ToldFlow::Carry& carry : told.carries) {
      if (!carry.dst.empty() && !carry.src.empty()) link(carry.dst, carry.src, carry.flow, carry.steers);
    }
    if (flow == Flow::Custom) operation_.if_unlinked = "is padding";
    if (told.has_junk) operation_.if_unlinked = "is padding, whose value the device does not promise";
  }

 private:
  Cells cells_of(const Matrix& matrix) { return journal_.cells_of(exec_.event.block, matrix); }

  // The operand that reaches the matrix. Two operands may be views of one declaration.
  Buffer find_buffer(const Matrix& matrix, bool is_written) {
    const int32_t memory = journal_.memory_of(exec_.event.block, matrix.memory);
    const Op& op = exec_.op();
    Buffer found = journal_.declared(matrix.declaration, nullptr, memory);
    int best = -1;
    for (int param = 0; matrix.memory < kOnChipMemories && param < std::ssize(op.args); ++param) {
      int item = 0;
      for_each_leaf(op.args[param], [&](const Operand& leaf) {
        if (!leaf.is(Kind::Tile)) return;
        const TileValue& tile = exec_.values.tiles[static_cast<int32_t>(exec_.bits(param, item++))];
        const Matrix own = exec_.matrix(leaf.tile(), tile);
        const int fit = (op.def->params[param].may_write() == is_written ? 1 : 0) +
                        (own.address == matrix.address && own.index(0, 0) == matrix.index(0, 0) ? 2 : 0);
        if (tile.declaration != matrix.declaration || fit <= best) return;
        best = fit;
        found = journal_.declared(matrix.declaration, &leaf.tile(), memory);
        if (!leaf.value()->name.empty()) found.name = name_in_source(*leaf.value());
        Matrix& whole = found.whole.matrix;
        // The cube packs its operands to their extents, whatever their tiles declare.
        const bool is_packed = op.def->flow == Flow::Matmul && leaf.tile().is_fractal();
        const Matrix geometry = is_packed ? matrix : tile_geometry(leaf.tile(), tile.packed);
        const bool is_compact = leaf.tile().compact != Compact::Off && leaf.tile().space != Space::Mat;
        const Shape2 extent = is_compact && leaf.tile().is_fractal() ? tile.packed : leaf.tile().shape;
        whole = geometry.resized(is_packed ? matrix.rows : extent.rows, is_packed ? matrix.cols : extent.cols);
        whole.address = is_packed ? matrix.address + bytes_of(matrix.dtype, matrix.origin) : tile.address;
        whole.memory = memory;
        if (!is_packed) found.corner = {tile.first_row, tile.first_col};
      });
    }
    return found;
  }

  int buffer_of(const Matrix& matrix, bool is_written) {
    // An operation that carries single elements has thousands of sources in one tile.
    const bool is_piece = exec_.op().def->flow == Flow::Custom;
    const auto key =
        std::tuple(matrix.memory, matrix.declaration, matrix.address, is_piece ? 0 : matrix.origin, is_written);
    const auto [entry, is_new] = buffers_.try_emplace(key, operation_.buffers.size());
    if (is_new) operation_.buffers.push_back(find_buffer(matrix, is_written));
    return entry->second;
  }

  // `part` is 0 or 1 where the two vector cores each get a part of the source.
  void link_part(const Matrix& dst, const Matrix& src, Flow flow, int64_t part) {
    if (part < 0 || flow != Flow::Copy || src.rows < dst.rows || src.cols < dst.cols) return link(dst, src, flow);
    const Shape2 corner = part == 0 ? Shape2{} : Shape2{src.rows - dst.rows, src.cols - dst.cols};
    link(dst, src.window(corner.rows, corner.cols, dst.rows, dst.cols), flow);
  }

  void link(const Matrix& dst, const Matrix& src, Flow flow, bool steers = false) {
    Link link{cells_of(dst), cells_of(src), buffer_of(src, false)};
    if (flow == Flow::ToBits) link.dst = as_bits(link.dst, src.cols);
    if (flow == Flow::FromBits) {
      link.src = as_bits(link.src, dst.cols);
      operation_.scalar_fills = true;
    }
    const Matrix &to = link.dst.matrix, &from = link.src.matrix;
    const Space space = space_of_memory(src.memory);
    const bool is_left = flow == Flow::Matmul && (space == Space::Left || space == Space::ScaleLeft);
    const bool is_right = flow == Flow::Matmul && (space == Space::Right || space == Space::ScaleRight);
    link.same_row = flow != Flow::Custom && !is_right && to.rows == from.rows;
    link.same_col = flow != Flow::Custom && !is_left && to.cols == from.cols;
    const bool copies = flow == Flow::Copy && link.dst.bits() == link.src.bits() && !converts_;
    if (copies) link.kind = Link::Kind::BitForBit;
    if (steers || flow == Flow::FromBits) link.kind = Link::Kind::Steers;
    const bool pairs_elements = flow != Flow::Reduce && !is_left && !is_right;
    const bool takes_many = (!link.same_row && from.rows > 1) || (!link.same_col && from.cols > 1);
    if (pairs_elements && takes_many && !steers) operation_.is_coarse = true;
    if (link.kind == Link::Kind::Whole && flow != Flow::Custom) operation_.computes = true;
    operation_.links.push_back(link);
  }

  Operation& operation_;
  Exec& exec_;
  Journal& journal_;
  // Whether a copy may change its values on the way, as the fixpipe and an atomic store do.
  bool converts_ = exec_.event.pipe == Pipe::FIX;
  std::map<std::tuple<int32_t, int32_t, int64_t, int64_t, bool>, int> buffers_;
};

}  // namespace

void link_tiles(Operation& operation, const ToldFlow& flow, Exec& exec, Journal& journal) {
  Linker(operation, exec, journal).run(flow);
}

}  // namespace tilepipe::inspect
