// Tile operations that reduce each row or each column. The valid shape of `src` sets the extent.

#include <algorithm>
#include <cstring>
#include <limits>

#include "layout/transfer.h"
#include "ops/vector/operands.h"
#include "ops/vector/rules.h"
#include "simd/dispatch.h"

namespace tilepipe {
namespace {

using enum Lanewise;

enum : uint8_t { kOut, kSrc };

DTypeSet reducible(Lanewise operation, int dim) {
  constexpr DTypeSet kCommon = kHalfAndFloat | DTypeSet{DType::Int16, DType::Int32};
  if (operation == Mul) return dim == kPerRow ? kCommon : kArithmetic - kBytes - kLongs;
  if (dim == kPerColumn) return kArithmetic;
  return operation == Add ? kCommon | kLongs : kArithmetic - kLongs - DType::BF16;
}

void verify_shapes(Call& call, int dim) {
  call.require_layout(kSrc, Layout::ND);
  call.require_layout(kOut, Layout::ND);
  const Shape2 out = dim == kPerRow ? call.tile(kOut).shape : call.tile(kOut).shape.transposed();
  const Shape2 src = dim == kPerRow ? call.tile(kSrc).valid : call.tile(kSrc).valid.transposed();
  if (out.rows > 1 || out.cols == 1 || src.rows == 1) return;
  call.fail(Code::ShapeMismatch,
            cat("gives one result for each ", dim == kPerRow ? "row" : "column", ", but ", call.name(kOut),
                " has shape ", call.tile(kOut).shape.text()),
            "dim=0 reduces each row into a [rows, 1] tile, and dim=1 each column into a [1, columns] tile");
}

void verify_search(Call& call) {
  const int dim = dim_of(call);
  call.require_dtype(kSrc, dim == kPerRow ? kHalfAndFloat : kArithmetic - kLongs);
  verify_shapes(call, dim);
}

struct Reduction {
  Matrix src, out;
};

// With nothing to reduce, `out` is empty.
Reduction access_operands(Exec& exec, int dim) {
  overwrite_mask(exec);
  const Matrix src = exec.access(kSrc);
  if (src.empty()) return {};
  return {src, exec.access(kOut, dim == kPerRow ? Shape2{src.rows, 1} : Shape2{1, src.cols})};
}

Matrix converted(const Matrix& src, DType dtype) {
  if (src.dtype == dtype && src.has_plain_rows()) return src;
  thread_local AlignedBuffer buffer;
  const Matrix result = scratch_matrix(buffer, dtype, src.rows, src.cols);
  convert(result, src);
  return result;
}

Matrix reduce_each_row(Exec& exec, Lanewise operation, const Matrix& src) {
  if (is_integer(src.dtype)) return fold_columns(exec, operation, src);
  thread_local AlignedBuffer buffer;
  const Matrix wide = converted(src, DType::FP32);
  const Matrix results = scratch_matrix(buffer, DType::FP32, src.rows, 1);
  simd::kernels<simd::ReduceKernels>().each_row(
      operation, DType::FP32)({results.data, results.pitch(), src.rows, src.cols, {{wide.at(0, 0), wide.pitch()}}});
  return results;
}

void run_reduction(Exec& exec) {
  const int dim = dim_of(exec.op());
  const auto [src, out] = access_operands(exec, dim);
  if (out.empty()) return;
  const Lanewise operation = operation_of(exec.op());
  convert(out, dim == kPerRow ? reduce_each_row(exec, operation, src) : fold_rows(exec, operation, src));
}

// Orders the bits of FP32 values as the device's maximum and minimum do: NaN wins both, and -0 is below +0.
int64_t rank_of_float(uint32_t bits, int64_t direction) {
  const int64_t magnitude = bits & 0x7FFFFFFF;
  if (magnitude > 0x7F800000) return std::numeric_limits<int64_t>::max();
  return direction * (bits == magnitude ? magnitude : ~magnitude);
}

template <class Element, class Rank>
int64_t first_highest(const Matrix& lines, int64_t line, Rank rank_of) {
  const std::byte* next = lines.at(line, 0);
  int64_t best = std::numeric_limits<int64_t>::min();
  int64_t winner = 0;
  for (int64_t i = 0; i < lines.cols; ++i, next += sizeof(Element)) {
    Element element{};
    std::memcpy(&element, next, sizeof(Element));
    const int64_t rank = rank_of(element);
    winner = rank > best ? i : winner;
    best = std::max(best, rank);
  }
  return winner;
}

void run_search(Exec& exec) {
  const int dim = dim_of(exec.op());
  const auto [src, out] = access_operands(exec, dim);
  if (out.empty()) return;
  const int64_t direction = operation_of(exec.op()) == Max ? 1 : -1;
  const Matrix lines =
      converted(dim == kPerRow ? src : src.transposed(), is_float(src.dtype) ? DType::FP32 : DType::Int64);
  thread_local AlignedBuffer buffer;
  const Matrix winners = scratch_matrix(buffer, out.dtype, lines.rows, 1);
  for (int64_t line = 0; line < lines.rows; ++line) {
    winners.set(
        line, 0,
        is_float(src.dtype)
            ? first_highest<uint32_t>(lines, line, [=](uint32_t bits) { return rank_of_float(bits, direction); })
            : first_highest<int64_t>(lines, line, [=](int64_t value) { return direction * value; }));
  }
  copy(out, dim == kPerRow ? winners : winners.transposed());
}

struct Spellings {
  DimNames names;
  Lanewise operation;
  bool gives_index;
  std::string_view doc;
};

constexpr std::array kReductions{
    Spellings{{"sum", "row_sum", "col_sum"}, Add, false, "Sums each row (dim=0, row_sum) or column (dim=1, col_sum)."},
    Spellings{{"prod", "row_prod", "col_prod"},
              Mul,
              false,
              "Multiplies the elements of each row (dim=0, row_prod) or column (dim=1, col_prod)."},
    Spellings{{"", "row_max", "col_max"}, Max, false, "Takes the largest of each row (row_max) or column (col_max)."},
    Spellings{{"", "row_min", "col_min"}, Min, false, "Takes the smallest of each row (row_min) or column (col_min)."},
    Spellings{{"argmax", "row_argmax", "col_argmax"},
              Max,
              true,
              "Finds the first largest element of each row (dim=0, row_argmax) or column (dim=1, col_argmax)."},
    Spellings{{"argmin", "row_argmin", "col_argmin"},
              Min,
              true,
              "Finds the first smallest element of each row (dim=0, row_argmin) or column (dim=1, col_argmin)."},
};

const Family family([](Registry& registry) {
  for (const Spellings& each : kReductions) {
    const DTypeSet results = each.gives_index ? DTypeSet{DType::Int32, DType::UInt32} : kArithmetic;
    Rules rules{&kNoColumnSource};
    if (!each.gives_index && (each.operation == Max || each.operation == Min)) rules.push_back(&kUnsignedRowExtremes);
    add_along_each_dim(
        registry, each.names,
        {.doc = each.doc,
         .params = {ub_tile("out", results).writes(), ub_tile("src", kArithmetic).reads(),
                    each.gives_index ? workspace().optional().needed_in(kAugust).only_in(kAugust) : workspace()},
         .flow = Flow::Reduce,
         .variant = variant_of(each.operation),
         .verify = each.gives_index ? verify_search : verify_reduction,
         .run = each.gives_index ? run_search : run_reduction,
         .rules = rules});
  }
});

}  // namespace

void verify_reduction(Call& call) {
  const int dim = dim_of(call);
  call.require_same_dtype(kOut, kSrc);
  call.require_dtype(kSrc, reducible(operation_of(call.op), dim));
  verify_shapes(call, dim);
}

}  // namespace tilepipe
