#include "check/garbage/spreading.h"

#include <algorithm>

#include "numerics/convert.h"

namespace tilepipe {
namespace {

// A source of a shape that the rule does not know adds nothing, as a guess could raise a false alarm.
void add_lanes(Marks& result, const Marks& source) {
  if ((source.rows() == result.rows() || source.rows() == 1) && (source.cols() == result.cols() || source.cols() == 1))
    result.merge(source);
}

void add_copy(Marks& result, const Marks& source, bool is_part, bool is_first) {
  const int64_t spare_rows = source.rows() - result.rows();
  const int64_t spare_cols = source.cols() - result.cols();
  if (is_part && spare_rows >= 0 && spare_cols >= 0) {
    result.merge(source.window(is_first ? 0 : spare_rows, is_first ? 0 : spare_cols, result.rows(), result.cols()));
  } else if (spare_rows != 0 && source.rows() == result.cols() && source.cols() == result.rows()) {
    result.merge(source.transposed());
  } else {
    add_lanes(result, source);
  }
}

void add_reduction(Marks& result, const Marks& source) {
  if (result.cols() == 1 && result.rows() == source.rows()) {
    result.merge(source.by_row());
  } else if (result.rows() == 1 && result.cols() == source.cols()) {
    result.merge(source.by_column());
  } else if (result.rows() * result.cols() == 1) {
    result.merge(Marks(1, 1, 1, source.highest()));
  }
}

bool is_zero(const Matrix& factor, int64_t row, int64_t col) {
  return to_double(factor.get(row, col), factor.dtype) == 0;
}

}  // namespace

void spread(Marks& result, Flow flow, const Marks& source, Space space, std::optional<int> part) {
  if (flow == Flow::Copy) {
    add_copy(result, source, part.has_value(), part != 1);
  } else if (flow == Flow::Reduce) {
    add_reduction(result, source);
  } else if (flow == Flow::Matmul && (space == Space::Left || space == Space::ScaleLeft)) {
    add_lanes(result, source.by_row());
  } else if (flow == Flow::Matmul && (space == Space::Right || space == Space::ScaleRight)) {
    add_lanes(result, source.by_column());
  } else if (flow == Flow::Custom) {
    result.merge(Marks(1, 1, 1, source.highest()));
  } else {
    add_lanes(result, source);
  }
}

void drop_zero_products(Marks& marks, const Matrix& other_factor) {
  const bool is_left = space_of_memory(other_factor.memory) == Space::Right;
  const Matrix lines = is_left ? other_factor : other_factor.transposed();
  if (lines.rows != (is_left ? marks.cols() : marks.rows())) return;
  for (int64_t inner = 0; inner < lines.rows; ++inner) {
    int64_t zeros = 0;
    while (zeros < lines.cols && is_zero(lines, inner, zeros)) ++zeros;
    if (zeros < lines.cols) continue;
    for (int64_t outer = 0; outer < (is_left ? marks.rows() : marks.cols()); ++outer) {
      const int64_t row = is_left ? outer : inner, col = is_left ? inner : outer;
      if (!is_float(lines.dtype) || is_stale(marks.at(row, col))) marks.set(row, col, 0);
    }
  }
}

void spread_stale_factor(Marks& result, const Marks& factor, const Matrix& other_factor) {
  // As if the marked factor were the right one.
  const bool is_left = space_of_memory(other_factor.memory) == Space::Right;
  const Matrix weights = is_left ? other_factor.transposed() : other_factor;
  const Marks inner = is_left ? factor.by_column().transposed() : factor.by_row();
  const Marks outer = is_left ? factor.by_row().transposed() : factor.by_column();
  auto meets_a_mark = [&](int64_t row) {
    for (int64_t k = std::min(inner.rows(), weights.cols); k-- > 0;) {
      if (inner.at(k, 0) != 0 && !is_zero(weights, row, k)) return true;
    }
    return false;
  };
  Marks product(weights.rows, outer.cols(), 1);
  for (int64_t row = 0; row < weights.rows; ++row) {
    const bool is_marked = meets_a_mark(row);
    for (int64_t col = 0; is_marked && col < outer.cols(); ++col) product.set(row, col, outer.at(0, col));
  }
  add_lanes(result, is_left ? product.transposed() : product);
}

bool is_masked_out(uint64_t bits, DType dtype) {
  const double value = to_double(bits, dtype);
  // Masks add -10000 or less, and the one before a minimum adds a number near the end of the range.
  return value == 0 || (is_float(dtype) && (value <= -5e3 || value >= (dtype == DType::FP16 ? 6e4 : 1e9)));
}

void drop_masked(Marks& marks, const Matrix& result) {
  const Marks rows = marks.by_row();
  for (int64_t row = 0; row < marks.rows(); ++row) {
    for (int64_t col = 0; rows.at(row, 0) != 0 && col < marks.cols(); ++col) {
      if (is_stale(marks.at(row, col)) && is_masked_out(result.get(row, col), result.dtype)) marks.set(row, col, 0);
    }
  }
}

}  // namespace tilepipe
