#include "simd/kernels/rows.h"

namespace tilepipe::simd {
namespace {

// The columns that one word of a mask stands for.
constexpr int64_t kWordBits = 64;
using Word = Vector<uint64_t, 1>;

// Calls visit(reader, reader, row, first column, columns) for each word of the mask.
template <class Lanes, class Visit>
inline void for_each_word(const Rows& rows, Visit visit) {
  typename Lanes::Stored repeated[2];
  for (int64_t row = 0; row < rows.rows; ++row) {
    RowReader<Lanes> a(rows.sources[0], row, repeated[0]);
    RowReader<Lanes> b(rows.sources[1], row, repeated[1]);
    for (int64_t col = 0; col < rows.cols; col += kWordBits) {
      visit(a, b, row, col, rows.cols - col < kWordBits ? rows.cols - col : kWordBits);
    }
  }
}

struct Compare {
  template <class Lanes>
  static void of(const Rows& problem, Lanewise comparison) {
    constexpr int64_t size = sizeof(typename Lanes::Element);
    constexpr int64_t lanes = sizeof(typename Lanes::Stored) / size;
    const Rows rows = problem;
    for_each_word<Lanes>(rows, [&](auto& lhs, auto& rhs, int64_t row, int64_t col, int64_t count) {
      uint64_t less = 0;
      uint64_t equal = 0;
      uint64_t greater = 0;
      for (int64_t i = 0; i < count; i += lanes) {
        const int64_t left = count - i;
        const auto a = Lanes::widen(left >= lanes ? lhs.whole() : lhs.part(left * size));
        const auto b = Lanes::widen(left >= lanes ? rhs.whole() : rhs.part(left * size));
        less |= true_lanes(a < b) << i;
        equal |= true_lanes(a == b) << i;
        greater |= true_lanes(a > b) << i;
      }
      const uint64_t holds = lanewise::holds(comparison, less, equal, greater);
      store_part(rows.dst + row * rows.dst_pitch + col / 8, Word{holds & (~uint64_t{0} >> (kWordBits - count))},
                 (count + 7) / 8);
    });
  }
};

struct Select {
  template <class Lanes>
  static void of(const Rows& problem) {
    constexpr int64_t size = sizeof(typename Lanes::Element);
    constexpr int64_t lanes = sizeof(typename Lanes::Stored) / size;
    const Rows rows = problem;
    const Source mask = rows.sources[2];
    for_each_word<Lanes>(rows, [&](auto& set, auto& clear, int64_t row, int64_t col, int64_t count) {
      const uint64_t bits = load_part<Word>(mask.data + row * mask.pitch + col / 8, (count + 7) / 8)[0];
      std::byte* out = rows.dst + row * rows.dst_pitch + col * size;
      int64_t i = 0;
      for (; i + lanes <= count; i += lanes) store(out + i * size, blend(bits >> i, set.whole(), clear.whole()));
      if (const int64_t rest = (count - i) * size; rest > 0)
        store_part(out + i * size, blend(bits >> i, set.part(rest), clear.part(rest)), rest);
    });
  }
};

}  // namespace

template <>
const MaskKernels& table_for<MaskKernels, kTarget>() {
  static constexpr MaskKernels kTable{.compare = for_numbers<CompareKernel, Compare>,
                                      .select = for_bits<RowKernel, Select>};
  return kTable;
}

}  // namespace tilepipe::simd
