#include "check/garbage/marks.h"

#include <algorithm>
#include <cstring>

#include "layout/transfer.h"
#include "simd/bytes.h"
#include "simd/dispatch.h"

namespace tilepipe {
namespace {

const simd::ByteKernels& kernels() { return simd::kernels<simd::ByteKernels>(); }

void raise(Mark* marks, const Mark* others, int64_t count) { kernels().raise(marks, others, count); }

Mark highest_of(const Mark* marks, int64_t count) { return kernels().highest(marks, count); }

}  // namespace

Marks::Marks(int64_t rows, int64_t cols, int64_t width, Mark mark)
    : rows_(rows), cols_(cols), width_(width), marks_(rows * cols * width, mark) {}

Matrix Marks::as_matrix(DType dtype) const {
  return Matrix::dense(const_cast<Mark*>(marks_.data()), dtype, rows_, cols_);
}

Marks Marks::load(const Matrix& shadow) {
  Marks marks(shadow.rows, shadow.cols, bytes_of(shadow.dtype));
  if (bits_of(shadow.dtype) >= 8) {
    copy(marks.as_matrix(shadow.dtype), shadow);
    return marks;
  }
  for (int64_t row = 0; row < shadow.rows; ++row) {
    for (int64_t col = 0; col < shadow.cols; ++col) marks.set(row, col, static_cast<Mark>(*shadow.at(row, col)));
  }
  return marks;
}

void Marks::store(const Matrix& shadow) const {
  if (bits_of(shadow.dtype) >= 8) {
    copy(shadow, as_matrix(shadow.dtype));
    return;
  }
  for (int64_t row = 0; row < rows_; ++row) {
    for (int64_t col = 0; col < cols_; ++col) *shadow.at(row, col) = std::byte{at(row, col)};
  }
}

Mark Marks::at(int64_t row, int64_t col) const {
  const Mark* first = &marks_[(row * cols_ + col) * width_];
  return *std::max_element(first, first + width_);
}

void Marks::set(int64_t row, int64_t col, Mark mark) {
  std::fill_n(&marks_[(row * cols_ + col) * width_], width_, mark);
}

Mark Marks::highest() const { return highest_of(marks_.data(), std::ssize(marks_)); }

bool Marks::has_fresh() const { return std::memchr(marks_.data(), kFresh, marks_.size()) != nullptr; }

void Marks::replace_fresh(Mark origin) { kernels().replace(marks_.data(), kFresh, origin, std::ssize(marks_)); }

void Marks::note_arithmetic() { kernels().flag_nonzero(marks_.data(), kComputed, std::ssize(marks_)); }

void Marks::merge(const Marks& other) {
  const int64_t pitch = cols_ * width_;
  const bool rows_match = other.cols_ == cols_ && other.width_ == width_;
  std::vector<Mark> line(rows_match ? 0 : pitch);
  for (int64_t row = 0; row < rows_; ++row) {
    const int64_t source = other.rows_ == 1 ? 0 : row;
    if (rows_match) {
      raise(&marks_[row * pitch], &other.marks_[source * pitch], pitch);
      continue;
    }
    if (other.cols_ == 1) {
      if (other.at(source, 0) == 0) continue;
      std::ranges::fill(line, other.at(source, 0));
    } else if (source == row) {
      for (int64_t col = 0; col < cols_; ++col) std::fill_n(&line[col * width_], width_, other.at(source, col));
    }
    raise(&marks_[row * pitch], line.data(), pitch);
  }
}

Marks Marks::window(int64_t first_row, int64_t first_col, int64_t rows, int64_t cols) const {
  Marks part(rows, cols, width_);
  for (int64_t row = 0; row < rows; ++row) {
    std::copy_n(&marks_[((first_row + row) * cols_ + first_col) * width_], cols * width_,
                &part.marks_[row * cols * width_]);
  }
  return part;
}

Marks Marks::transposed() const {
  Marks result(cols_, rows_, width_);
  for (int64_t row = 0; row < rows_; ++row) {
    for (int64_t col = 0; col < cols_; ++col)
      std::copy_n(&marks_[(row * cols_ + col) * width_], width_, &result.marks_[(col * rows_ + row) * width_]);
  }
  return result;
}

Marks Marks::by_row() const {
  Marks column(rows_, 1, 1);
  for (int64_t row = 0; row < rows_; ++row)
    column.marks_[row] = highest_of(&marks_[row * cols_ * width_], cols_ * width_);
  return column;
}

Marks Marks::by_column() const {
  Marks line(1, cols_, width_);
  for (int64_t row = 0; row < rows_; ++row) raise(line.marks_.data(), &marks_[row * cols_ * width_], cols_ * width_);
  for (int64_t col = 0; col < cols_; ++col) line.set(0, col, line.at(0, col));
  return line;
}

}  // namespace tilepipe
