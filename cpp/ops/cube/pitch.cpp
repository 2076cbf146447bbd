#include "ops/cube/pitch.h"

#include <algorithm>

#include "machine/block.h"

namespace tilepipe {
namespace {

constexpr SpaceSet kLogged{Space::Left, Space::Right, Space::Acc, Space::ScaleLeft, Space::ScaleRight};

bool is_logged(const Exec& exec, int param) { return exec.block().checks() && kLogged.has(exec[param].tile().space); }

PitchLog::Use use_of(Exec& exec, int param, const Matrix& part, Shape2 offset) {
  const TileValue& value = exec.tile(param);
  return {part, {value.first_row + offset.rows, value.first_col + offset.cols}, exec[param].tile().shape, exec.event};
}

// "48 rows"
std::string pitch_text(const Matrix& part) {
  const bool by_columns = part.col.block_stride > part.row.block_stride;
  const Axis& outer = by_columns ? part.col : part.row;
  const int64_t width = part.col.stride == 1 ? part.col.block : part.row.block;
  const int64_t across = part.row.block != 0 && part.col.block != 0 ? outer.block : width;
  return cat(outer.block_stride / std::max<int64_t>(across, 1), by_columns ? " rows" : " columns");
}

Finding describe(Exec& exec, int param, const PitchLog::Use& write, const PitchLog::Use& read) {
  const Declaration& declaration = exec.module().declarations[read.part.declaration];
  const Shape2 product =
      write.event.pipe == Pipe::M ? Shape2{write.part.rows, write.part.cols} : Shape2{read.part.rows, read.part.cols};
  const bool is_declared_wrongly = exec[param].tile().compact != Compact::Normal && write.event.pipe != read.event.pipe;
  return {.message = cat(exec.name(param), " was written by `", write.event.site->op->short_name(),
                         "` with a pitch of ", pitch_text(write.part), ", but `", exec.op().short_name(),
                         "` reads it with a pitch of ", pitch_text(read.part)),
          .help = is_declared_wrongly
                      ? cat("declare the tile (", line_text(declaration.location),
                            ") with compact=1, and give it the valid shape ", product.text())
                      : cat("the pitch of this tile (", line_text(declaration.location),
                            ") follows valid shapes: give both operations the same, such as ", product.text()),
          .places = {read.event.place("read"), write.event.place("write")},
          .notes = {"a matmul packs its operands and its result to the extents of the product, rounded up to 16"}};
}

}  // namespace

Matrix read_with_pitch(Exec& exec, int param, const Matrix& part, Shape2 offset) {
  if (!part.empty() && is_logged(exec, param)) {
    const PitchLog::Use read = use_of(exec, param, part, offset);
    if (const PitchLog::Use* write = exec.block().pitches.find_mismatch(read)) {
      exec.block().findings.report(Code::PitchMismatch, Severity::Error, read.event, write->event,
                                   [&] { return describe(exec, param, *write, read); });
    }
  }
  return exec.read(part);
}

Matrix write_with_pitch(Exec& exec, int param, const Matrix& part) {
  const Matrix written = exec.write(part);
  if (!part.empty() && is_logged(exec, param)) exec.block().pitches.record(use_of(exec, param, part, {}));
  return written;
}

}  // namespace tilepipe
