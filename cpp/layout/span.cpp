#include "layout/span.h"

#include <algorithm>
#include <array>

#include "support/integers.h"

namespace tilepipe {
namespace {

struct Repeat {
  int64_t count;
  int64_t stride;
};

// A stretch of an axis that is regular: whole blocks, or part of one.
struct Stretch {
  int64_t offset;
  Repeat within, across;
};

int split(const Axis& axis, int64_t extent, std::array<Stretch, 3>& stretches) {
  int used = 0;
  for (int64_t index = 0; index < extent;) {
    const int64_t run = axis.run(index, extent);
    const int64_t blocks = run == axis.block ? (extent - index) / run : 1;
    stretches[used++] = {axis.offset(index), {run, axis.stride}, {blocks, axis.block_stride}};
    index += run * blocks;
  }
  return used;
}

// Appends a run of `length` elements at `offset`, repeated as [begin, end) say, narrowest stride first.
void append_lattice(const Matrix& matrix, int64_t offset, int64_t length, const Repeat* begin, const Repeat* end,
                    std::vector<Span>& spans) {
  const int64_t bits = bits_of(matrix.dtype);
  const int64_t first = offset * bits / 8;
  const int64_t bytes = ceil_div((offset + length) * bits, 8) - first;
  if (begin == end) {
    spans.push_back(Span::range(matrix.address + first, bytes));
  } else if (const Repeat last = end[-1];
             end - begin == 1 && last.stride * bits % 8 == 0 && last.stride * bits / 8 > bytes) {
    spans.push_back({matrix.address + first, bytes, last.stride * bits / 8, last.count});
  } else {
    for (int64_t i = 0; i < last.count; ++i)
      append_lattice(matrix, offset + i * last.stride, length, begin, end - 1, spans);
  }
}

// Calls `visit` with each common range in rising order, until it returns false.
template <class Visit>
void visit_overlaps(const Span& a, const Span& b, Visit visit) {
  const int64_t low = std::max(a.offset, b.offset);
  const int64_t high = std::min(a.end(), b.end());
  if (low >= high) return;
  if (a.stride == b.stride) {
    // Two rectangles in one row-major array: most pairs of tiles end here.
    const int64_t shift = b.offset - a.offset - floor_div(b.offset - a.offset, a.stride) * a.stride;
    if (shift >= a.length && shift + b.length <= a.stride) return;
  }
  auto first_run_past = [](const Span& span, int64_t position) {
    return std::max<int64_t>(0, floor_div(position - span.offset - span.length, span.stride) + 1);
  };
  int64_t i = first_run_past(a, low);
  int64_t j = first_run_past(b, low);
  while (i < a.count && j < b.count) {
    const int64_t a_begin = a.offset + i * a.stride;
    const int64_t b_begin = b.offset + j * b.stride;
    const int64_t begin = std::max(a_begin, b_begin);
    const int64_t end = std::min(a_begin + a.length, b_begin + b.length);
    if (begin < end && !visit(Span::range(begin, end - begin))) return;
    if (a_begin + a.length == end) {
      i = std::max(i + 1, first_run_past(a, b_begin));
    } else {
      j = std::max(j + 1, first_run_past(b, a_begin));
    }
  }
}

}  // namespace

void append_spans(const Matrix& matrix, std::vector<Span>& spans) {
  if (matrix.empty()) return;
  if ((matrix.row.block | matrix.col.block) == 0 && matrix.col.stride == 1 && bits_of(matrix.dtype) >= 8 &&
      (matrix.rows == 1 || matrix.row.stride >= matrix.cols)) {
    const int64_t width = bits_of(matrix.dtype) / 8;
    spans.push_back(
        Span::rows(matrix.address + matrix.origin * width, matrix.cols * width, matrix.pitch(), matrix.rows));
    return;
  }
  std::array<Stretch, 3> rows;
  std::array<Stretch, 3> cols;
  const int row_count = split(matrix.row, matrix.rows, rows);
  const int col_count = split(matrix.col, matrix.cols, cols);
  for (int r = 0; r < row_count; ++r) {
    for (int c = 0; c < col_count; ++c) {
      std::array<Repeat, 4> repeats;
      int used = 0;
      for (const Repeat& repeat : {cols[c].within, rows[r].within, cols[c].across, rows[r].across}) {
        if (repeat.count == 1) continue;
        int place = used++;
        for (; place > 0 && repeats[place - 1].stride > repeat.stride; --place) repeats[place] = repeats[place - 1];
        repeats[place] = repeat;
      }
      int64_t length = 1;
      const Repeat* next = repeats.data();
      const Repeat* end = next + used;
      for (; next != end && next->stride <= length; ++next) length += (next->count - 1) * next->stride;
      append_lattice(matrix, matrix.origin + rows[r].offset + cols[c].offset, length, next, end, spans);
    }
  }
}

std::optional<Span> first_overlap(const Span& a, const Span& b) {
  std::optional<Span> first;
  visit_overlaps(a, b, [&](const Span& range) {
    first = range;
    return false;
  });
  return first;
}

void append_overlaps(const Span& a, const Span& b, std::vector<Span>& ranges) {
  visit_overlaps(a, b, [&](const Span& range) {
    ranges.push_back(range);
    return true;
  });
}

}  // namespace tilepipe
