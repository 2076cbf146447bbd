// Matrix products from L0A and L0B into L0C. The valid shape of `lhs` gives m and k, and that of `rhs` gives n.
#include <algorithm>

#include "ir/provenance.h"
#include "layout/transfer.h"
#include "ops/cube/phase.h"
#include "ops/cube/product.h"
#include "support/integers.h"

namespace tilepipe {
namespace {

using namespace param;

// Where each form has its operands. -1 for those that it lacks.
struct Form {
  int dst, old_sums, lhs, rhs, bias, phase;
};
constexpr std::array<Form, 2> kForms{{{0, -1, 1, 2, 3, 4}, {0, 1, 2, 3, -1, 4}}};

const Form& form_of(const Op& op) { return kForms.at(op.def->variant); }

constexpr DTypeSet kFloat8{DType::FP8E4M3FN, DType::FP8E5M2};
constexpr DTypeSet kInputs = kFloats | kFloat8 | DType::HF8 | DType::Int8;
constexpr DTypeSet kSums{DType::FP32, DType::Int32};

constexpr int64_t kTargetAlignment = 1024;
constexpr int64_t kMaxExtent = 4095;
// A matmul of at least this many fractals finishes before the next one reaches the same part of L0C.
constexpr int64_t kOrderedFractals = 10;

void verify_matmul(Call& call) {
  const Form& form = form_of(call.op);
  if (!kFloat8.has(call[form.lhs].dtype()) || !kFloat8.has(call[form.rhs].dtype()))
    call.require_same_dtype(form.lhs, form.rhs);
  call.require_dtype(form.dst, call[form.lhs].dtype() == DType::Int8 ? DType::Int32 : DType::FP32);
  verify_phase(call, form.phase, form.dst);
  if (form.old_sums >= 0) {
    call.require_same_dtype(form.dst, form.old_sums);
    if (call.tile(form.dst).shape != call.tile(form.old_sums).shape) {
      call.fail("shape-mismatch",
                cat("needs ", call.name(form.dst), " and ", call.name(form.old_sums), " to have one shape"));
    }
    verify_phase(call, form.phase, form.old_sums);
  }
  if (form.bias >= 0 && !call[form.bias].is_none()) {
    call.require_same_dtype(form.dst, form.bias);
    if (call.tile(form.bias).shape.rows != 1)
      call.fail("shape-mismatch", cat("needs a bias of one row, not ", call.tile(form.bias).shape.text()));
  }
}

// Empty if the valid shapes fit each other.
std::string shape_problem(Shape2 lhs, Shape2 rhs, Shape2 rhs_room, Shape2 dst_room) {
  if (lhs.cols > rhs_room.rows)
    return cat("multiplies ", lhs.text(), " by ", rhs.text(), ", whose inner extents differ");
  if (lhs.rows > dst_room.rows || rhs.cols > dst_room.cols) {
    return cat("gives a result of ", Shape2{lhs.rows, rhs.cols}.text(), ", but the accumulator is ", dst_room.text());
  }
  return std::max({lhs.rows, lhs.cols, rhs.cols}) > kMaxExtent ? cat("needs extents of at most ", kMaxExtent) : "";
}

void verify_shapes(const Op& op, const Provenance& provenance) {
  const Form& form = form_of(op);
  const auto lhs = provenance.valid_shape(op.args[form.lhs].value());
  const auto rhs = provenance.valid_shape(op.args[form.rhs].value());
  if (!lhs || !rhs) return;
  std::string problem = shape_problem(*lhs, *rhs, *rhs, op.args[form.dst].tile().shape);
  if (lhs->cols != rhs->rows)
    problem = cat("multiplies ", lhs->text(), " by ", rhs->text(), ", whose inner extents differ");
  if (!problem.empty()) refuse(op.location, "shape-mismatch", cat("`", op.short_name(), "` ", problem));
}

// The cube takes no pitch: it finds its operands packed to the extents of the product, whatever their tiles declare.
Matrix packed(Exec& exec, int param, Shape2 extent) {
  TileType type = exec[param].tile();
  TileValue value = exec.tile(param);
  value.valid = extent;
  type.compact = Compact::Normal;
  if (!value.is_view) value.packed = extent;
  return exec.matrix(type, value);
}

Matrix checked(Exec& exec, int param, Shape2 extent) {
  const Matrix actual = packed(exec, param, extent);
  const Matrix declared = exec.matrix(param);
  if (!actual.empty() &&
      actual.index(extent.rows - 1, extent.cols - 1) != declared.index(extent.rows - 1, extent.cols - 1)) {
    exec.report(
        Severity::Error, "pitch-mismatch",
        cat("`", exec.op().short_name(), "` lays out ", exec.name(param), " packed to ", extent.text(),
            ", but other operations step through it by ",
            (exec[param].tile().compact == Compact::Off ? exec[param].tile().shape : exec.tile(param).packed).text()),
        cat("declare the tile (", line_text(exec.module().declarations[actual.declaration].location),
            ") with compact=1, and give it the valid shape ", extent.text()));
  }
  return actual;
}

Shape2 result_shape(Exec& exec) {
  const Form& form = form_of(exec.op());
  const Shape2 lhs = exec.tile(form.lhs).valid;
  const Shape2 rhs = exec.tile(form.rhs).valid;
  const std::string problem = shape_problem(lhs, rhs, exec[form.rhs].tile().shape, exec[form.dst].tile().shape);
  if (!problem.empty()) exec.fault("shape-mismatch", cat("`", exec.op().short_name(), "` ", problem));
  return {lhs.rows, rhs.cols};
}

bool gate_matmul(Exec& exec, std::string* why_not) {
  const Form& form = form_of(exec.op());
  return !is_phased(exec, form.phase) || phase_allows(exec, packed(exec, form.dst, result_shape(exec)), why_not);
}

void run_matmul(Exec& exec) {
  const Form& form = form_of(exec.op());
  const Shape2 shape = result_shape(exec);
  const int64_t k = exec.tile(form.lhs).valid.cols;
  if (const int64_t address = exec.tile(form.dst).address; address % kTargetAlignment != 0) {
    exec.report(Severity::Warning, "misaligned",
                cat(exec.name(form.dst), " is at ", hex(address),
                    ", but the target of a matmul must be at a multiple of ", kTargetAlignment));
  }
  Matrix dst = checked(exec, form.dst, shape);
  take_phase(exec, form.phase, dst);
  if (dst.empty() || k == 0) return;
  if (ceil_div(shape.rows, kFractalRows) * ceil_div(shape.cols, kFractalRows) >= kOrderedFractals) exec.keep_order();

  const Matrix lhs = exec.read(checked(exec, form.lhs, {shape.rows, k}));
  const Matrix rhs = exec.read(checked(exec, form.rhs, {k, shape.cols}));
  Matrix start;
  if (form.old_sums >= 0) start = exec.read(packed(exec, form.old_sums, shape));
  if (form.bias >= 0 && exec.has(form.bias)) {
    start = exec.access(form.bias, {1, shape.cols}).resized(shape.rows, shape.cols);
    start.row.stride = 0;
  }
  dst = exec.write(dst);
  if (!start.empty() && start.at(0, 0) != dst.at(0, 0)) copy(dst, start);
  multiply(dst, lhs, rhs, !start.empty());
}

const Family family([](Registry& registry) {
  const Param dst = tile("dst_tile").writes().in(Space::Acc).of(kSums);
  const Param lhs = tile("lhs_tile").reads().in(Space::Left).of(kInputs);
  const Param rhs = tile("rhs_tile").reads().in(Space::Right).of(kInputs);
  auto add = [&](std::string_view name, std::string_view doc, int form, std::vector<Param> params) {
    registry.add({.name = name,
                  .doc = doc,
                  .params = std::move(params),
                  .cores = CoreKind::Cube,
                  .pipe = Pipe::M,
                  .flow = Flow::Matmul,
                  .cost = Cost::Matmul,
                  .variant = form,
                  .verify = verify_matmul,
                  .verify_late = verify_shapes,
                  .gate = gate_matmul,
                  .run = run_matmul});
  };
  add("matmul", "Multiplies two matrices, and adds a bias to each row if one is given.", 0,
      {dst, lhs, rhs, tile("bias_tile").reads().in(Space::Bias).optional().positional(), matmul_phase_param()});
  add("matmul_acc", "Multiplies two matrices and adds the result to an accumulator.", 1,
      {dst, tile("acc_tile").reads().in(Space::Acc), lhs, rhs, matmul_phase_param()});
});

}  // namespace
}  // namespace tilepipe
