#include "simd/kernels/rows.h"

namespace tilepipe::simd {
namespace {

// One bit for each lane of the result of a vector comparison.
template <class Mask>
inline uint64_t lane_bits(Mask mask) {
  constexpr int size = sizeof(mask[0]);
#ifdef __AVX512F__
  if constexpr (size == 1) return _mm512_movepi8_mask(as<__m512i>(mask));
  if constexpr (size == 2) return _mm512_movepi16_mask(as<__m512i>(mask));
  if constexpr (size == 4) return _mm512_movepi32_mask(as<__m512i>(mask));
  if constexpr (size == 8) return _mm512_movepi64_mask(as<__m512i>(mask));
#else
#ifdef __AVX2__
  if constexpr (size == 4) return _mm256_movemask_ps(as<__m256>(mask));
#endif
  uint64_t bits = 0;
  for (int i = 0; i < kVectorBytes / size; ++i) bits |= static_cast<uint64_t>(mask[i] & 1) << i;
  return bits;
#endif
}

template <class V>
inline V blend(uint64_t bits, V set, V clear) {
  constexpr int size = sizeof(set[0]);
#ifdef __AVX512F__
  const auto ones = as<__m512i>(set);
  const auto zeros = as<__m512i>(clear);
  if constexpr (size == 1) return as<V>(_mm512_mask_blend_epi8(bits, zeros, ones));
  if constexpr (size == 2) return as<V>(_mm512_mask_blend_epi16(bits, zeros, ones));
  if constexpr (size == 4) return as<V>(_mm512_mask_blend_epi32(bits, zeros, ones));
  if constexpr (size == 8) return as<V>(_mm512_mask_blend_epi64(bits, zeros, ones));
#else
  V picks{};
  for (int i = 0; i < kVectorBytes / size; ++i) picks[i] = bits >> i & 1;
  return picks != 0 ? set : clear;
#endif
}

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
  static void of(const Rows& problem, Relation relation) {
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
        less |= lane_bits(a < b) << i;
        equal |= lane_bits(a == b) << i;
        greater |= lane_bits(a > b) << i;
      }
      const uint64_t holds = (relation.less ? less : 0) | (relation.equal ? equal : 0) |
                             (relation.greater ? greater : 0) | (relation.unordered ? ~(less | equal | greater) : 0);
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

CompareKernel find_compare(DType dtype) {
  return first_of(for_floats<CompareKernel, Compare>(dtype), for_signed<CompareKernel, Compare>(dtype),
                  for_bits<CompareKernel, Compare>(dtype));
}

}  // namespace

template <>
const MaskKernels& table_for<MaskKernels, kTarget>() {
  static constexpr MaskKernels kTable{.compare = find_compare, .select = for_bits<RowKernel, Select>};
  return kTable;
}

}  // namespace tilepipe::simd
