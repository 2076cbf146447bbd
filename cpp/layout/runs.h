// Describes an irregular set of bytes by few strided spans, for operations whose addresses are data.
#pragma once

#include <vector>

#include "layout/span.h"

namespace tilepipe {

// Adds a run that lies above all that `spans` holds and does not touch it. Evenly spaced runs share a span.
inline void append_run(std::vector<Span>& spans, int64_t offset, int64_t length) {
  if (!spans.empty() && spans.back().length == length) {
    Span& last = spans.back();
    if (last.count == 1) last.stride = offset - last.offset;
    if (offset == last.offset + last.count * last.stride) {
      ++last.count;
      return;
    }
  }
  spans.push_back(Span::range(offset, length));
}

// Bytes as a matrix, of words where they are aligned.
inline Matrix matrix_of(const Span& span, int memory, int declaration) {
  const int width = (span.offset | span.length | span.stride) % 4 == 0 ? 4 : 1;
  return {.address = span.offset,
          .rows = span.count,
          .cols = span.length / width,
          .row = {span.stride / width},
          .dtype = width == 4 ? DType::UInt32 : DType::UInt8,
          .memory = memory,
          .declaration = declaration};
}

// The part of a row of adjacent elements that a span, counted in those elements, selects.
inline Matrix part_of(Matrix row, const Span& span) {
  row.origin += span.offset;
  row.rows = span.count;
  row.cols = span.length;
  row.row = {span.stride};
  return row;
}

}  // namespace tilepipe
