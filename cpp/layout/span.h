// Strided byte ranges: what an access touches.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "layout/matrix.h"

namespace tilepipe {

// `count` runs of `length` bytes. Runs do not touch: stride > length, or count is 1 and stride is length.
struct Span {
  int64_t offset = 0;
  int64_t length = 0;
  int64_t stride = 0;
  int64_t count = 1;

  static Span range(int64_t offset, int64_t length) { return {offset, length, length, 1}; }
  // The pitch is at least the length.
  static Span rows(int64_t offset, int64_t length, int64_t pitch, int64_t count) {
    return count == 1 || pitch == length ? range(offset, length * count) : Span{offset, length, pitch, count};
  }
  int64_t end() const { return offset + (count - 1) * stride + length; }
  Span shifted(int64_t by) const { return {offset + by, length, stride, count}; }
  int64_t bytes() const { return length * count; }
  bool operator==(const Span&) const = default;
};

// Appends spans that cover exactly the bytes that hold the matrix's elements.
void append_spans(const Matrix& matrix, std::vector<Span>& spans);

// The lowest range of adjacent bytes that one run of each span has in common.
std::optional<Span> first_overlap(const Span& a, const Span& b);
// Whether there is one.
inline bool overlap(const Span& a, const Span& b) {
  return a.offset < b.end() && b.offset < a.end() && ((a.count | b.count) == 1 || first_overlap(a, b));
}
// Appends every such range.
void append_overlaps(const Span& a, const Span& b, std::vector<Span>& ranges);

}  // namespace tilepipe
