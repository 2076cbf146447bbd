#include "inspect/history/places.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <numeric>
#include <utility>

#include "numerics/convert.h"

namespace tilepipe::inspect {
namespace {

// Undoes Matrix::index(). Each axis has one or two strides, and a larger stride steps over all that the smaller reach.
std::optional<Shape2> row_and_column(const Matrix& matrix, int64_t element) {
  struct Level {
    int64_t stride, weight;
    int64_t Shape2::* axis;
  };
  std::array<Level, 4> levels{};
  size_t count = 0;
  auto add = [&](const Axis& axis, int64_t extent, int64_t Shape2::* member) {
    const bool has_blocks = axis.block > 0 && extent > axis.block;
    if (extent > 1) levels[count++] = {axis.stride, 1, member};
    if (has_blocks) levels[count++] = {axis.block_stride, axis.block, member};
  };
  add(matrix.row, matrix.rows, &Shape2::rows);
  add(matrix.col, matrix.cols, &Shape2::cols);
  Shape2 place;
  for (; count > 0; --count) {
    const auto widest = std::max_element(levels.begin(), levels.begin() + count,
                                         [](const Level& a, const Level& b) { return a.stride < b.stride; });
    if (widest->stride > 0) {
      place.*widest->axis += element / widest->stride * widest->weight;
      element %= widest->stride;
    }
    *widest = levels[count - 1];
  }
  if (element != 0) return std::nullopt;
  return place;
}

}  // namespace

Number::Class Number::classify() const {
  if (!is_float(dtype) || bits_of(dtype) < 8) return Class::Finite;
  const double value = dtype == DType::FP32 ? float_of(bits) : to_double(bits, dtype);
  if (std::isnan(value)) return Class::NaN;
  return std::isinf(value) ? Class::Infinite : Class::Finite;
}

std::string Number::text() const {
  if (dtype == DType::Bool) return bits != 0 ? "True" : "False";
  if (is_signed(dtype)) return std::to_string(static_cast<int64_t>(extend(bits, dtype)));
  if (!is_float(dtype) || dtype == DType::HF4) return std::to_string(extend(bits, dtype));
  if (classify() == Class::NaN) return "nan";
  std::array<char, 32> digits{};
  std::snprintf(digits.data(), digits.size(), "%.*g", dtype == DType::FP32 ? 7 : 5, to_double(bits, dtype));
  return digits.data();
}

Span Cells::hull() const {
  const int64_t begin = bit_at(0, 0) / 8;
  return Span::range(begin, (bit_at(matrix.rows - 1, matrix.cols - 1) + bits() + 7) / 8 - begin);
}

std::optional<Index> HostArray::index_of(int64_t byte) const {
  Index index{.rank = static_cast<int>(shape.size())};
  byte -= start;
  unsigned open = 0;
  for (int axis = 0; axis < index.rank; ++axis) {
    if (shape[axis] == 0) return std::nullopt;
    if (strides[axis] < 0) byte -= strides[axis] * (shape[axis] - 1);
    if (shape[axis] > 1 && strides[axis] != 0) open |= 1U << axis;
  }
  if (byte < 0) return std::nullopt;
  while (open != 0) {
    int widest = std::countr_zero(open);
    for (int axis = widest + 1; axis < index.rank; ++axis) {
      if ((open >> axis & 1) != 0 && std::abs(strides[axis]) > std::abs(strides[widest])) widest = axis;
    }
    open &= ~(1U << widest);
    const int64_t steps = std::min(byte / std::abs(strides[widest]), shape[widest] - 1);
    byte -= steps * std::abs(strides[widest]);
    index.at[widest] = strides[widest] > 0 ? steps : shape[widest] - 1 - steps;
  }
  if (byte >= element_bytes) return std::nullopt;
  if (strip == 0) return index;
  int64_t &row = index.at[index.rank - 2], &col = index.at[index.rank - 1];
  const int64_t element = row * shape.back() + col, rows = shape[index.rank - 2];
  row = element / strip % rows;
  col = element / strip / rows * strip + element % strip;
  return index;
}

int64_t HostArray::byte_of(std::vector<int64_t> index) const {
  if (strip > 0) {
    int64_t &row = index[index.size() - 2], &col = index.back();
    col = (col / strip * shape[index.size() - 2] + std::exchange(row, 0)) * strip + col % strip;
  }
  return std::inner_product(index.begin(), index.end(), strides.begin(), start);
}

int64_t HostArray::number_of(const Index& index) const {
  int64_t number = 0;
  for (int axis = 0; axis < index.rank; ++axis) number = number * shape[axis] + index.at[axis];
  return number;
}

std::optional<Index> Buffer::index_of(int64_t bit) const {
  const Matrix& matrix = whole.matrix;
  bit -= matrix.address * 8;
  if (bit < 0) return std::nullopt;
  if (array != nullptr) return array->index_of(bit / 8);
  const int64_t element = bit / whole.bits();
  if (declaration < 0) return Index{{element / matrix.col.stride}, 1};
  const std::optional<Shape2> place = row_and_column(matrix, element);
  if (!place) return std::nullopt;
  return Index{{place->rows - corner.rows, place->cols - corner.cols}, 2};
}

void Box::add(const Index& index) {
  if (std::exchange(is_empty_, false)) first_ = low_ = high_ = index;
  for (int axis = 0; axis < first_.rank; ++axis) {
    const int64_t at = index.at[axis];
    low_.at[axis] = std::min(low_.at[axis], at);
    high_.at[axis] = std::max(high_.at[axis], at);
    if (step_.at[axis] != 1) step_.at[axis] = std::gcd(step_.at[axis], at - first_.at[axis]);
  }
}

int64_t Box::volume() const {
  int64_t count = 1;
  for (int axis = 0; axis < first_.rank; ++axis)
    count *= step_.at[axis] == 0 ? 1 : (high_.at[axis] - low_.at[axis]) / step_.at[axis] + 1;
  return count;
}

std::string Box::text() const {
  if (is_empty_) return {};
  std::vector<std::string> axes;
  for (int axis = 0; axis < first_.rank; ++axis) {
    const int64_t step = step_.at[axis];
    axes.push_back(cat(low_.at[axis], step > 0 ? cat(":", high_.at[axis] + 1) : "", step > 1 ? cat(":", step) : ""));
  }
  return cat("[", join(axes, ", "), "]");
}

}  // namespace tilepipe::inspect
