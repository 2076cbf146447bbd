#include "check/pitch.h"

#include <algorithm>
#include <optional>

#include "ir/geometry.h"
#include "machine/block.h"
#include "machine/exec.h"

namespace tilepipe {
namespace {

using Use = Pitches::Use;

bool is_same_tile(const Use& a, const Use& b) {
  // The columns of an accumulator have no part in where its elements lie.
  const bool is_accumulator = space_of_memory(a.part.memory) == Space::Acc;
  return a.part.memory == b.part.memory && a.part.address == b.part.address &&
         (is_accumulator ? a.shape.rows == b.shape.rows : a.shape == b.shape) &&
         bits_of(a.part.dtype) == bits_of(b.part.dtype);
}

// The last element of the tile that both cover. Two pitches are furthest apart there.
std::optional<Shape2> last_in_common(const Use& a, const Use& b) {
  const Shape2 last{std::min(a.corner.rows + a.part.rows, b.corner.rows + b.part.rows) - 1,
                    std::min(a.corner.cols + a.part.cols, b.corner.cols + b.part.cols) - 1};
  if (last.rows < std::max(a.corner.rows, b.corner.rows) || last.cols < std::max(a.corner.cols, b.corner.cols))
    return std::nullopt;
  return last;
}

int64_t index_of(const Use& use, Shape2 element) {
  return use.part.index(element.rows - use.corner.rows, element.cols - use.corner.cols);
}

bool starts_after(const Matrix& a, const Matrix& b) {
  return a.address + bytes_of(a.dtype, a.index(0, 0)) >=
         b.address + bytes_of(b.dtype, b.index(b.rows - 1, b.cols - 1) + 1);
}

// "48 rows"
std::string pitch_text(const Matrix& part) {
  const bool by_columns = part.col.block_stride > part.row.block_stride;
  const Axis& outer = by_columns ? part.col : part.row;
  const int64_t width = part.col.stride == 1 ? part.col.block : part.row.block;
  const int64_t across = part.row.block != 0 && part.col.block != 0 ? outer.block : width;
  return cat(outer.block_stride / std::max<int64_t>(across, 1), by_columns ? " rows" : " columns");
}

Finding describe(Exec& exec, int param, const Use& write, const Use& read) {
  const Declaration& declaration = exec.module().declarations[read.part.declaration];
  const Shape2 product =
      write.event.pipe == Pipe::M ? Shape2{write.part.rows, write.part.cols} : Shape2{read.part.rows, read.part.cols};
  const bool is_declared_wrongly = exec[param].tile().compact != Compact::Normal && write.event.pipe != read.event.pipe;
  std::string help = is_declared_wrongly
                         ? cat("declare the tile (", line_text(declaration.location),
                               ") with compact=1, and give it the valid shape ", product.text())
                         : cat("the pitch of this tile (", line_text(declaration.location),
                               ") follows valid shapes: give both operations the same, such as ", product.text());
  if (exec[param].tile().is_compact_by_default()) help = cat(default_compact_text(declaration), ". Otherwise ", help);
  return {.message = cat(exec.name(param), " was written by `", write.event.site->op->short_name(),
                         "` with a pitch of ", pitch_text(write.part), ", but `", exec.op().short_name(),
                         "` reads it with a pitch of ", pitch_text(read.part)),
          .help = std::move(help),
          .places = {read.event.place("read"), write.event.place("write")},
          .notes = {"a matmul packs its operands and its result to the extents of the product, rounded up to 16"}};
}

// In bytes. 0 if the matrix lies in one block of fractals, so that its pitch does not matter.
int64_t pitch_of(const Matrix& part) {
  auto step = [](const Axis& axis, int64_t extent) { return axis.run(0, extent) < extent ? axis.block_stride : 0; };
  return bytes_of(part.dtype, std::max(step(part.row, part.rows), step(part.col, part.cols)));
}

// A vector function knows no layouts. It counts only if it steps as the tile would without compact=1.
int64_t pitch_of_stores(TileType type, std::span<const Span> spans) {
  for (const Compact other : {Compact::Off, Compact::RowPlusOne}) {
    type.compact = other;
    const int64_t pitch = pitch_of(tile_geometry(type, type.shape));
    if (std::ranges::any_of(spans, [&](const Span& span) { return span.count > 1 && span.stride == pitch; }))
      return pitch;
  }
  return 0;
}

// The argument that is a convolution tile: of `load`, and of `img2col` or `move`.
enum : uint8_t { kLoaded, kUnfolded };

// Whether each element that lies within both shapes has the same place in both.
bool are_packed_alike(const Extents6& a, const Extents6& b) {
  int64_t step_in_a = 1, step_in_b = 1;
  for (int axis = a.rank - 1; axis >= 0; --axis) {
    if (step_in_a != step_in_b && std::min(a[axis], b[axis]) > 1) return false;
    step_in_a *= a[axis];
    step_in_b *= b[axis];
  }
  return true;
}

}  // namespace

void Pitches::accessed(Exec& exec, const MemoryAccess& access) {
  constexpr SpaceSet kPacked{Space::Left, Space::Right, Space::Acc, Space::ScaleLeft, Space::ScaleRight};
  const Space space = space_of_memory(access.matrix.memory);
  if (space == Space::Vec && access.matrix.declaration >= 0) {
    access.mode == Mode::Read ? judge_ub_read(exec, access) : note_ub_write(exec, access);
  } else if (access.param >= 0 && kPacked.has(space)) {
    judge_l0(exec, access);
  } else if (space == Space::Mat && access.matrix.declaration >= 0) {
    access.mode == Mode::Read ? judge_convolution_read(exec, access) : note_l1_write(exec, access);
  }
}

void Pitches::plain_begins(const PlainOperation& operation) {
  if (ub_writes_.empty()) return;
  const std::vector<Declaration>& all = module_->declarations;
  std::erase_if(ub_writes_, [&](const UbWrite& old) {
    return old.memory == operation.target.memory &&
           share_bytes(all[old.declaration], all[operation.target.declaration]);
  });
}

void Pitches::note_l1_write(Exec& exec, const MemoryAccess& access) {
  const std::vector<Declaration>& all = exec.module().declarations;
  const int tile = access.matrix.declaration;
  std::erase_if(convolution_loads_,
                [&](const ConvolutionLoad& old) { return share_bytes(all[old.declaration], all[tile]); });
  if (exec[kLoaded].is_convolution_tile())
    convolution_loads_.push_back({tile, exec.tile(kLoaded).extents, access.event});
}

void Pitches::judge_convolution_read(Exec& exec, const MemoryAccess& access) const {
  const auto load = std::ranges::find(convolution_loads_, access.matrix.declaration, &ConvolutionLoad::declaration);
  if (load == convolution_loads_.end() || !exec.op().has(Trait::Convolves) || !exec[kUnfolded].is_convolution_tile())
    return;
  const Extents6& valid = exec.tile(kUnfolded).extents;
  if (are_packed_alike(load->valid, valid)) return;
  exec.block().findings.report(Code::PitchMismatch, Severity::Warning, access.event, load->event, [&] {
    return Finding{
        .message = cat(exec.name(kUnfolded), " was loaded with the valid shape ", list_text(load->valid.list()),
                       ", but `", exec.op().short_name(), "` reads it as ", list_text(valid.list())),
        .help = "call pl.set_validshape before the load, and keep that shape while the tile is read",
        .places = {access.event.place("read"), load->event.place("write")},
        .notes = {"a convolution tile is taken to be packed to its valid shape"}};
  });
}

void Pitches::note_ub_write(Exec& exec, const MemoryAccess& access) {
  const std::vector<Declaration>& all = exec.module().declarations;
  const Declaration& tile = all[access.matrix.declaration];
  std::erase_if(ub_writes_, [&](const UbWrite& old) {
    const bool is_same_call = old.event.order == exec.event.order && old.event.core == exec.event.core;
    return old.memory == access.matrix.memory && !is_same_call && share_bytes(all[old.declaration], tile);
  });
  if (tile.type.tile.compact != Compact::Normal) return;
  const bool is_own_layout = access.param >= 0 && exec[access.param].tile() == tile.type.tile;
  const int64_t pitch = exec.site.body != nullptr ? pitch_of_stores(tile.type.tile, access.spans)
                        : is_own_layout           ? pitch_of(access.matrix)
                                                  : 0;
  if (pitch == 0) return;
  UbWrite write{access.matrix.memory, access.matrix.declaration, pitch, access.event};
  for (const Span& span : exec.site.body != nullptr ? access.spans : std::span<const Span>()) {
    write.end = std::max(write.end, span.end() - tile.address);
    write.latest_start = std::max(write.latest_start, (span.offset - tile.address) % pitch);
  }
  ub_writes_.push_back(write);
}

// Stores that take the even blocks of a narrowed tile and then the odd ones step by a multiple of the reader's `pitch`.
bool Pitches::are_interleaved(const UbWrite& write, const Declaration& tile, int64_t pitch) const {
  const int64_t packed_bytes = (tile.end - tile.address) / write.pitch * pitch;
  bool starts_between = false;
  for (const UbWrite& each : ub_writes_) {
    if (each.memory != write.memory || each.declaration != write.declaration) continue;
    if (each.end > packed_bytes) return false;
    starts_between = starts_between || each.latest_start >= pitch;
  }
  return starts_between;
}

void Pitches::judge_ub_read(Exec& exec, const MemoryAccess& access) const {
  if (ub_writes_.empty() || access.param < 0) return;
  const std::vector<Declaration>& all = exec.module().declarations;
  const Declaration& tile = all[access.matrix.declaration];
  const int64_t pitch = pitch_of(access.matrix);
  const auto write = std::ranges::find_if(ub_writes_, [&](const UbWrite& each) {
    const Declaration& written = all[each.declaration];
    return each.memory == access.matrix.memory && each.pitch != pitch && written.address == tile.address &&
           written.type.tile == tile.type.tile;
  });
  if (pitch == 0 || write == ub_writes_.end() || exec[access.param].tile() != tile.type.tile) return;
  if (are_interleaved(*write, tile, pitch)) return;
  exec.block().findings.report(Code::PitchMismatch, Severity::Error, access.event, write->event, [&] {
    const std::string lines = tile.type.tile.layout == Layout::NZ ? " rows" : " columns";
    const std::string cure = "use compact=2 for a pitch of the valid rows and one more";
    return Finding{
        .message = cat(exec.name(access.param), " was written with a pitch of ", write->pitch / kUnitBytes, lines,
                       ", but `", exec.op().short_name(), "` reads it with a pitch of ", pitch / kUnitBytes, lines),
        .help = tile.type.tile.is_compact_by_default()
                    ? cat(default_compact_text(tile), ". Otherwise ", cure)
                    : cat("declare the tile (", line_text(tile.location), ") with compact=0, or ", cure),
        .places = {access.event.place("read"), write->event.place("write")},
        .notes = {"with compact=1 the pitch is the valid extent, rounded up to 16"}};
  });
}

void Pitches::judge_l0(Exec& exec, const MemoryAccess& access) {
  const TileValue& tile = exec.tile(access.param);
  const Use use{access.matrix,
                {tile.first_row + access.corner.rows, tile.first_col + access.corner.cols},
                exec[access.param].tile().shape,
                access.event};
  if (access.mode == Mode::Write) {
    std::erase_if(writes_, [&](const Use& old) {
      if (old.part.memory != use.part.memory) return false;
      if (is_same_tile(old, use) && last_in_common(old, use)) return true;
      return !starts_after(old.part, use.part) && !starts_after(use.part, old.part);
    });
    writes_.push_back(use);
    return;
  }
  // Tiles of other shapes on the same bytes are taken to be meant as they are.
  for (const Use& write : writes_) {
    const auto last = is_same_tile(write, use) ? last_in_common(write, use) : std::nullopt;
    if (!last || index_of(write, *last) == index_of(use, *last)) continue;
    exec.block().findings.report(Code::PitchMismatch, Severity::Error, use.event, write.event,
                                 [&] { return describe(exec, access.param, write, use); });
    return;
  }
}

}  // namespace tilepipe
