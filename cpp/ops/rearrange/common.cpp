#include "ops/rearrange/common.h"

#include "layout/transfer.h"

namespace tilepipe::rearrange {

void require_row_major(const Call& call) {
  for (int i = 0; i < std::ssize(call.op.args); ++i) {
    if (call[i].is(Kind::Tile) && call.op.def->params[i].role != Role::Scratch) call.require_layout(i, Layout::ND);
  }
}

void require_same_width(const Call& call, int first, int second) {
  if (bits_of(call[first].dtype()) == bits_of(call[second].dtype())) return;
  call.fail(Code::DTypeMismatch, cat("needs elements of one width, but ", call.name(first), " is ", call[first].dtype(),
                                     " and ", call.name(second), " is ", call[second].dtype()));
}

Matrix access_covered(Exec& exec, int param, Shape2 extent) {
  const Shape2 valid = exec.tile(param).valid;
  if (extent.rows > 0 && extent.cols > 0 && (valid.rows < extent.rows || valid.cols < extent.cols)) {
    exec.fault(Code::ShapeMismatch, cat("`", exec.op().short_name(), "` needs ", extent.text(), " elements of ",
                                        exec.name(param), ", whose valid shape is ", valid.text()));
  }
  return exec.access(param, extent);
}

Shape2 room_of(Exec& exec, int param) {
  const Shape2 shape = exec[param].tile().shape;
  const TileValue& value = exec.tile(param);
  return {shape.rows - value.first_row, shape.cols - value.first_col};
}

Matrix flat_storage(Exec& exec, int param) {
  const Shape2 shape = exec[param].tile().shape;
  Matrix flat = exec.matrix(param);
  flat.rows = 1;
  flat.cols = shape.rows * shape.cols - flat.origin;
  flat.row = {flat.cols};
  flat.col = {1};
  return flat;
}

void taint(Exec& exec, const Matrix& dst, const Matrix& src) {
  if (!src.empty()) exec.carry(dst, src, Flow::Custom);
}

Matrix staged(const Matrix& source, AlignedBuffer& buffer) {
  const Matrix stage = scratch_matrix(buffer, source.dtype, source.rows, source.cols);
  if (!source.empty()) copy(stage, source);
  return stage;
}

}  // namespace tilepipe::rearrange
