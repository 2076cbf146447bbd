// Matrix products from L0A and L0B into L0C. The valid shape of `lhs` gives m and k, and that of `rhs` gives n.
#include "simd/matmul.h"

#include <algorithm>

#include "ir/geometry.h"
#include "ir/provenance.h"
#include "layout/transfer.h"
#include "ops/cube/matmul_rules.h"
#include "ops/cube/phase.h"
#include "ops/cube/product.h"
#include "support/integers.h"

namespace tilepipe {
namespace {

using namespace param;
using simd::kScaleGroup;

// Where each form has its operands. -1 for those that it lacks.
struct Form {
  int dst, old_sums, lhs, rhs, lhs_scales, rhs_scales, bias, phase;
  bool is_mx() const { return lhs_scales >= 0; }
};
constexpr std::array<Form, 4> kForms{{
    {0, -1, 1, 2, -1, -1, 3, 4},
    {0, 1, 2, 3, -1, -1, -1, 4},
    {0, -1, 1, 2, 3, 4, 5, 6},
    {0, 1, 2, 3, 4, 5, -1, 6},
}};

const Form& form_of(const Op& op) { return kForms.at(op.def->variant); }

constexpr DTypeSet kFloat8{DType::FP8E4M3FN, DType::FP8E5M2};
constexpr DTypeSet kFloat4{DType::FP4E2M1, DType::FP4E1M2};
constexpr DTypeSet kInputs = kFloats | kFloat8 | DType::HF8 | DType::Int8;
constexpr DTypeSet kSums{DType::FP32, DType::Int32};

constexpr int64_t kTargetAlignment = 1024;
constexpr int64_t kMaxExtent = 4095;
// A matmul of at least this many fractals finishes before the next one reaches the same part of L0C.
constexpr int64_t kOrderedFractals = 10;
// Scales lie in pairs of groups.
constexpr int64_t kMxDepthUnit = 2 * kScaleGroup;
// The cube finds the scales of an operand at its address divided by this.
constexpr int64_t kBytesPerScaleByte = 16;

void verify_scales(const Call& call, const Form& form) {
  const Shape2 lhs = call.tile(form.lhs).shape;
  const Shape2 rhs = call.tile(form.rhs).shape;
  if (lhs.cols != rhs.rows || lhs.cols % kMxDepthUnit != 0) {
    call.fail(Code::ShapeMismatch, cat("needs one inner extent that is a multiple of ", kMxDepthUnit,
                                       ", but multiplies ", lhs.text(), " by ", rhs.text()));
  }
  auto require_shape = [&](int scales, Shape2 wanted) {
    if (call.tile(scales).shape == wanted) return;
    call.fail(Code::ShapeMismatch, cat("needs ", call.name(scales), " to be ", wanted.text(), ", one scale to each ",
                                       kScaleGroup, " elements along K, not ", call.tile(scales).shape.text()));
  };
  require_shape(form.lhs_scales, {lhs.rows, lhs.cols / kScaleGroup});
  require_shape(form.rhs_scales, {rhs.rows / kScaleGroup, rhs.cols});
}

void verify_matmul(Call& call) {
  const Form& form = form_of(call.op);
  auto both_in = [&](DTypeSet set) { return set.has(call[form.lhs].dtype()) && set.has(call[form.rhs].dtype()); };
  if (!both_in(kFloat8) && !both_in(kFloat4)) call.require_same_dtype(form.lhs, form.rhs);
  call.require_dtype(form.dst, call[form.lhs].dtype() == DType::Int8 ? DType::Int32 : DType::FP32);
  verify_phase(call, form.phase, form.dst);
  if (form.is_mx()) verify_scales(call, form);
  if (form.old_sums >= 0) {
    call.require_same_dtype(form.dst, form.old_sums);
    if (call.tile(form.dst).shape != call.tile(form.old_sums).shape) {
      call.fail(Code::ShapeMismatch,
                cat("needs ", call.name(form.dst), " and ", call.name(form.old_sums), " to have one shape"));
    }
    verify_phase(call, form.phase, form.old_sums);
  }
  if (form.bias >= 0 && !call[form.bias].is_none()) {
    call.require_same_dtype(form.dst, form.bias);
    if (call.tile(form.bias).shape.rows != 1)
      call.fail(Code::ShapeMismatch, cat("needs a bias of one row, not ", call.tile(form.bias).shape.text()));
  }
}

std::string inner_extents_text(Shape2 lhs, Shape2 rhs) {
  return cat("multiplies ", lhs.text(), " by ", rhs.text(), ", whose inner extents differ");
}

// Empty if the valid shapes can be multiplied.
std::string shape_problem(const Op& op, Shape2 lhs, Shape2 rhs) {
  const Form& form = form_of(op);
  const Shape2 room = op.args[form.dst].tile().shape;
  if (lhs.cols > op.args[form.rhs].tile().shape.rows) return inner_extents_text(lhs, rhs);
  if (lhs.rows > room.rows || rhs.cols > room.cols)
    return cat("gives a result of ", Shape2{lhs.rows, rhs.cols}.text(), ", but the accumulator is ", room.text());
  if (form.bias >= 0 && !op.args[form.bias].is_none() && op.args[form.bias].tile().shape.cols < rhs.cols)
    return cat("gives ", rhs.cols, " columns, but the bias has ", op.args[form.bias].tile().shape.cols);
  if (form.is_mx() && lhs.cols % kMxDepthUnit != 0)
    return cat("needs an inner extent that is a multiple of ", kMxDepthUnit, ", not ", lhs.cols);
  return std::max({lhs.rows, lhs.cols, rhs.cols}) > kMaxExtent ? cat("needs extents of at most ", kMaxExtent) : "";
}

void verify_shapes(const Op& op, const Provenance& provenance) {
  const Form& form = form_of(op);
  const auto lhs = provenance.valid_shape(op.args[form.lhs].value());
  const auto rhs = provenance.valid_shape(op.args[form.rhs].value());
  if (!lhs || !rhs) return;
  // A tail along k needs to be declared only on the left.
  const bool is_tail =
      lhs->cols < rhs->rows && op.args[form.lhs].tile().shape.cols == op.args[form.rhs].tile().shape.rows;
  const std::string problem =
      lhs->cols == rhs->rows || is_tail ? shape_problem(op, *lhs, *rhs) : inner_extents_text(*lhs, *rhs);
  if (!problem.empty()) refuse(op.location, Code::ShapeMismatch, cat("`", op.short_name(), "` ", problem));
}

// The cube takes no pitch: it finds its operands packed to the extents of the product, whatever their tiles declare.
Matrix packed(Exec& exec, int param, Shape2 extent) {
  const Matrix declared = exec.matrix(param);
  TileType type = exec[param].tile();
  type.compact = Compact::Normal;
  Matrix result = tile_geometry(type, extent).resized(extent.rows, extent.cols);
  result.address = declared.address;
  result.origin = declared.index(0, 0);
  result.memory = declared.memory;
  result.declaration = declared.declaration;
  return result;
}

Matrix read_packed(Exec& exec, int param, Shape2 extent) { return exec.read_part(param, packed(exec, param, extent)); }

Matrix read_scales(Exec& exec, int param, int operand, Shape2 extent) {
  Matrix scales = packed(exec, param, extent);
  const int64_t bound = exec.tile(operand).address / kBytesPerScaleByte;
  if (scales.address != bound) {
    exec.report(Severity::Error, Code::InvalidArgument,
                cat(exec.name(param), " is at ", hex(scales.address), ", but the cube reads the scales of ",
                    exec.name(operand), " at ", hex(bound)),
                "place each scale tile at the address of its operand, shifted right by 4");
    scales.address = bound;
  }
  return exec.read_part(param, scales);
}

Shape2 result_shape(Exec& exec) {
  const Form& form = form_of(exec.op());
  const Shape2 lhs = exec.tile(form.lhs).valid;
  const Shape2 rhs = exec.tile(form.rhs).valid;
  const std::string problem = shape_problem(exec.op(), lhs, rhs);
  if (!problem.empty()) exec.fault(Code::ShapeMismatch, cat("`", exec.op().short_name(), "` ", problem));
  return {lhs.rows, rhs.cols};
}

// What the sums start from. Empty for zero.
Matrix read_start(Exec& exec, const Form& form, Shape2 shape) {
  if (form.old_sums >= 0) {
    const Matrix old_sums = read_packed(exec, form.old_sums, shape);
    if (exec.module().dialect == Dialect::Latest && old_sums.address != exec.tile(form.dst).address) {
      exec.report(Severity::Error, Code::InvalidArgument,
                  cat("`", exec.op().short_name(), "` accumulates in place, but ", exec.name(form.old_sums), " is not ",
                      exec.name(form.dst)),
                  cat("pass one tile as both; ", kOlderDialect));
    }
    return old_sums;
  }
  if (!exec.has(form.bias)) return {};
  Matrix bias = exec.access(form.bias, {1, shape.cols}).resized(shape.rows, shape.cols);
  bias.row.stride = 0;
  return bias;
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
    exec.report(Severity::Warning, Code::Misaligned,
                cat(exec.name(form.dst), " is at ", hex(address),
                    ", but the target of a matmul must be at a multiple of ", kTargetAlignment));
  }
  const Matrix dst = packed(exec, form.dst, shape);
  take_phase(exec, form.phase, dst);
  if (dst.empty() || k == 0) return;
  if (const Shape2 rhs = exec.tile(form.rhs).valid; k > rhs.rows) {
    exec.report(Severity::Warning, Code::ShapeMismatch,
                cat("`", exec.op().short_name(), "` ", inner_extents_text({shape.rows, k}, rhs)),
                "the left operand's valid shape gives k");
  }
  if (ceil_div(shape.rows, kFractalRows) * ceil_div(shape.cols, kFractalRows) >= kOrderedFractals)
    exec.keeps_order = true;

  Product product{.a = read_packed(exec, form.lhs, {shape.rows, k}), .b = read_packed(exec, form.rhs, {k, shape.cols})};
  if (form.is_mx()) {
    product.a_scales = read_scales(exec, form.lhs_scales, form.lhs, {shape.rows, k / kScaleGroup});
    product.b_scales = read_scales(exec, form.rhs_scales, form.rhs, {k / kScaleGroup, shape.cols});
  }
  const Matrix start = read_start(exec, form, shape);
  product.c = exec.write_part(form.dst, dst);
  product.accumulate = !start.empty();
  if (product.accumulate && start.at(0, 0) != product.c.at(0, 0)) copy(product.c, start);
  multiply(product, exec.control);
}

const Family family([](Registry& registry) {
  const Param dst = tile("dst_tile").writes().in(Space::Acc).of(kSums).by_position();
  const Param old_sums = tile("acc_tile").reads().in(Space::Acc).of(kSums).by_position();
  const Param lhs = tile("lhs_tile").reads().in(Space::Left).of(kInputs).by_position();
  const Param rhs = tile("rhs_tile").reads().in(Space::Right).of(kInputs).by_position();
  const Param mx_lhs = lhs.of(kFloat8 | kFloat4);
  const Param mx_rhs = rhs.of(kFloat8 | kFloat4);
  const Param lhs_scales = tile("scale_a").reads().in(Space::ScaleLeft).of(DType::FP8E8M0);
  const Param rhs_scales = tile("scale_b").reads().in(Space::ScaleRight).of(DType::FP8E8M0);
  const Param bias = tile("bias_tile").reads().in(Space::Bias).of(kSums).optional();
  auto add = [&](std::string_view name, std::string_view doc, int form, std::vector<Param> params) {
    params.push_back(matmul_phase_param());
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
                  .run = run_matmul,
                  .rules = matmul_rules(kForms.at(form).old_sums >= 0, kForms.at(form).is_mx())});
  };
  add("matmul", "Multiplies two matrices, and adds a bias to each row if one is given.", 0,
      {dst, lhs, rhs, bias.positional()});
  add("matmul_acc", "Multiplies two matrices and adds the result to an accumulator.", 1, {dst, old_sums, lhs, rhs});
  add("matmul_mx", "Multiplies two matrices that have a scale for each 32 elements along K, with an optional bias.", 2,
      {dst, mx_lhs, mx_rhs, lhs_scales, rhs_scales, bias.only_in(kToday)});
  add("matmul_mx_acc", "Multiplies two matrices with MX scales and adds the result to an accumulator.", 3,
      {dst, old_sums, mx_lhs, mx_rhs, lhs_scales, rhs_scales});
});

}  // namespace
}  // namespace tilepipe
