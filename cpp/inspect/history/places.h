// Elements as bits of a memory, and the names and indices by which a user knows them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/program.h"
#include "layout/span.h"

namespace tilepipe::inspect {

struct Number {
  // From harmless to worst.
  enum class Class : uint8_t { Finite, Infinite, NaN };

  Slot bits = 0;
  DType dtype = DType::Int64;

  Class classify() const;
  std::string text() const;
};

// A matrix in one of a journal's memories, which its `memory` names. It has no `data`.
struct Cells {
  Matrix matrix;
  // Whether its elements are single bits, as those of a mask are.
  bool are_bits = false;

  int bits() const { return are_bits ? 1 : bits_of(matrix.dtype); }
  DType dtype() const { return are_bits ? DType::Bool : matrix.dtype; }
  // Counted from the start of the memory.
  int64_t bit_at(int64_t row, int64_t col) const { return matrix.address * 8 + matrix.index(row, col) * bits(); }
  // In bytes. The matrix must not be empty.
  Span hull() const;
};

// An index with up to as many axes as a tensor has.
struct Index {
  std::array<int64_t, kMaxRank> at{};
  int rank = 0;

  std::vector<int64_t> list() const { return {at.begin(), at.begin() + rank}; }
};

// An argument as the host indexes it. Strides are in bytes.
struct HostArray {
  std::vector<int64_t> shape, strides;
  int64_t element_bytes = 1;
  // The byte of the argument at which the element with indices of 0 lies.
  int64_t start = 0;
  // If the last two axes are in FRACTAL_NZ order: the columns of each strip. The strides are then those of the rows.
  int64_t strip = 0;

  // Empty for a byte of no element.
  std::optional<Index> index_of(int64_t byte) const;
  int64_t byte_of(std::vector<int64_t> index) const;
  // Row by row.
  int64_t number_of(const Index& index) const;
};

// A tile, a register or an argument, as one operation names it.
struct Buffer {
  std::string_view name;
  // Where its elements lie. A register or an argument has one row.
  Cells whole;
  // For an argument.
  const HostArray* array = nullptr;
  // For a tile, with where its slice starts.
  int32_t declaration = -1;
  Shape2 corner;

  // Of the element that holds that bit of the memory.
  std::optional<Index> index_of(int64_t bit) const;
};

// The smallest evenly spaced block that holds some indices.
class Box {
 public:
  void add(const Index& index);
  bool empty() const { return is_empty_; }
  int64_t volume() const;
  // "[5, 0:256]"
  std::string text() const;

 private:
  bool is_empty_ = true;
  Index first_, low_, high_, step_;
};

}  // namespace tilepipe::inspect
