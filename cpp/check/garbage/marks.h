// A copy of the marks of one matrix, with the ways in which operations spread them.
#pragma once

#include <span>
#include <vector>

#include "check/garbage/shadow.h"

namespace tilepipe {

class Marks {
 public:
  // Every element gets `mark`. Elements have `width` marks, one for each byte.
  Marks(int64_t rows, int64_t cols, int64_t width, Mark mark = 0);
  // `shadow` is a matrix whose data are marks.
  static Marks load(const Matrix& shadow);
  void store(const Matrix& shadow) const;

  int64_t rows() const { return rows_; }
  int64_t cols() const { return cols_; }
  // The highest mark of an element's bytes.
  Mark at(int64_t row, int64_t col) const;
  void set(int64_t row, int64_t col, Mark mark);
  Mark highest() const;
  bool has_fresh() const;

  std::span<Mark> bytes() { return marks_; }
  void replace_fresh(Mark origin);
  void note_arithmetic();
  // Adds the marks of `other`, which has this shape, or one row or column that is repeated.
  void merge(const Marks& other);
  Marks window(int64_t first_row, int64_t first_col, int64_t rows, int64_t cols) const;
  Marks transposed() const;
  // A column with a mark for each row, and a row with one for each column.
  Marks by_row() const;
  Marks by_column() const;

 private:
  Matrix as_matrix(DType dtype) const;

  int64_t rows_, cols_, width_;
  // Row by row.
  std::vector<Mark> marks_;
};

}  // namespace tilepipe
