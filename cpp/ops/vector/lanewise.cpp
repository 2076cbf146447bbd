#include "ops/vector/lanewise.h"

#include "layout/transfer.h"
#include "machine/exec.h"
#include "simd/dispatch.h"

namespace tilepipe {
namespace {

// For what has no kernel: remainders of floats, and saturation.
void compute_singly(Lanewise operation, const Matrix& out, const Matrix& a, const Matrix& b) {
  const DType dtype = out.dtype;
  if (operation == Lanewise::Rem) operation = Lanewise::FloorMod;
  thread_local AlignedBuffer buffer;
  const Matrix results = scratch_matrix(buffer, dtype, out.rows, out.cols);
  for (int64_t r = 0; r < out.rows; ++r) {
    for (int64_t c = 0; c < out.cols; ++c)
      results.set(r, c, compute_lane(operation, dtype, a.get(r, c), b.get(r, c), 0, true));
  }
  copy(out, results);
}

// Not an error, as kernels also compute on padding that they never use.
void check_divisors(Exec& exec, simd::Rows problem, DType dtype) {
  problem.sources[0] = problem.sources[1];
  if (!simd::kernels<simd::ElementwiseKernels>().has_zero(problem, dtype)) return;
  exec.report(Severity::Warning, Code::DivisionByZero, cat("`", exec.op().short_name(), "` divides an integer by zero"),
              "the device's result is not defined; here every bit of it is set");
}

// Null where it must be computed singly.
simd::RowKernel kernel_for(const Exec& exec, Lanewise operation, DType dtype) {
  if (is_integer(dtype) && exec.control.has(Control::kIntegersSaturate) && lanewise::kSaturating.has(operation))
    return nullptr;
  return simd::kernels<simd::ElementwiseKernels>().lanewise(operation, dtype);
}

}  // namespace

Matrix broadcast(Matrix source, const Matrix& like) {
  if (source.rows != like.rows) source.row.stride = 0;
  if (source.cols != like.cols) source.col.stride = 0;
  source.rows = like.rows;
  source.cols = like.cols;
  return source;
}

simd::Rows rows_of(const Matrix& out, std::initializer_list<Matrix> sources) {
  thread_local std::array<AlignedBuffer, simd::kMaxSources> buffers;
  simd::Rows problem{out.at(0, 0), out.pitch(), out.rows, out.cols};
  int index = 0;
  for (const Matrix& matrix : sources) {
    simd::Source source{matrix.at(0, 0), matrix.pitch(), matrix.col.stride == 0};
    const bool in_place = source.data == problem.dst && source.pitch == problem.dst_pitch && !source.broadcast &&
                          matrix.dtype == out.dtype && matrix.cols == out.cols;
    if (!in_place && may_overlap(matrix, out)) {
      const Matrix stage = scratch_matrix(buffers.at(index), matrix.dtype, matrix.rows, matrix.cols);
      copy(stage, matrix);
      source = {stage.data, stage.pitch()};
    }
    problem.sources[index++] = source;
  }
  return problem;
}

void compute(Exec& exec, Lanewise operation, const Matrix& out, std::initializer_list<Matrix> sources) {
  if (out.empty()) return;
  const simd::RowKernel kernel = kernel_for(exec, operation, out.dtype);
  if (kernel == nullptr) {
    compute_singly(operation, out, *sources.begin(), *(sources.end() - 1));
    return;
  }
  simd::Rows problem = rows_of(out, sources);
  join_rows(problem, sources.size(), bytes_of(out.dtype, out.cols));
  if (lanewise::kDivisions.has(operation) && is_integer(out.dtype)) check_divisors(exec, problem, out.dtype);
  kernel(problem);
}

Matrix fold_columns(Exec& exec, Lanewise operation, const Matrix& src) {
  thread_local AlignedBuffer buffer;
  // Sums that saturate depend on their order.
  if (kernel_for(exec, operation, src.dtype) == nullptr || !src.has_plain_rows()) {
    const Matrix columns = scratch_matrix(buffer, src.dtype, src.cols, src.rows);
    copy(columns, src.transposed());
    return fold_rows(exec, operation, columns).transposed();
  }
  const Matrix totals = scratch_matrix(buffer, src.dtype, src.rows, 1);
  simd::kernels<simd::ReduceKernels>().each_row(
      operation, src.dtype)({totals.data, totals.pitch(), src.rows, src.cols, {{src.at(0, 0), src.pitch()}}});
  return totals;
}

Matrix fold_rows(Exec& exec, Lanewise operation, const Matrix& src) {
  thread_local AlignedBuffer buffer;
  const Matrix total = scratch_matrix(buffer, src.dtype, 1, src.cols);
  copy(total, src.resized(1, src.cols));
  if (const simd::RowKernel kernel = kernel_for(exec, operation, src.dtype); kernel != nullptr && src.rows > 1) {
    kernel({total.data, 0, src.rows - 1, src.cols, {{total.data, 0}, {src.at(1, 0), src.pitch()}}});
    return total;
  }
  for (int64_t r = 1; r < src.rows; ++r) compute(exec, operation, total, {total, src.window(r, 0, 1, src.cols)});
  return total;
}

}  // namespace tilepipe
