#include "simd/transfer.h"

#include "simd/kernels/runs.h"

namespace tilepipe::simd {
namespace {

// Fractal layouts are made of runs this long.
constexpr int64_t kUnitBytes = 32;

template <int64_t bytes>
[[gnu::always_inline]] inline void copy_fixed(std::byte* to, const std::byte* from) {
  using V = Vector<uint8_t, (bytes < kVectorBytes ? bytes : kVectorBytes)>;
#pragma GCC unroll 16
  for (int64_t i = 0; i < bytes; i += sizeof(V)) store(to + i, load<V>(from + i));
}

[[gnu::always_inline]] inline void prefetch(const std::byte* first, int64_t bytes) {
  for (int64_t i = 0; i < bytes; i += kCacheLineBytes) __builtin_prefetch(first + i);
}

// The bytes from which the CPU is asked for lines ahead. Nearer ones would arrive too late.
constexpr int64_t kBytesAhead = 2048;

// With `fetches`, the source is probably not in the CPU's caches, and so are its next bytes or rows.
template <bool fetches>
void copy(std::byte* dst, const std::byte* src, const Runs& given) {
  const Runs runs = given;
  if (runs.length == kUnitBytes) {
    const bool has_rows = fetches && runs.src_inner_step == kUnitBytes;
    const int64_t ahead = has_rows ? kBytesAhead / (runs.inner * kUnitBytes) + 1 : runs.outer;
    for (int64_t row = 0; row < runs.outer; ++row, dst += runs.dst_outer_step, src += runs.src_outer_step) {
      if (row + ahead < runs.outer) prefetch(src + ahead * runs.src_outer_step, runs.inner * kUnitBytes);
#pragma GCC unroll 2
      for (int64_t i = 0; i < runs.inner; ++i)
        copy_fixed<kUnitBytes>(dst + i * runs.dst_inner_step, src + i * runs.src_inner_step);
    }
    return;
  }
  constexpr int64_t kStretch = 256;
  const int64_t rows_ahead = fetches && runs.inner > 1 && runs.length <= kBytesAhead ? kBytesAhead / runs.length : 0;
  for (int64_t outer = 0; outer < runs.outer; ++outer, dst += runs.dst_outer_step, src += runs.src_outer_step) {
    for (int64_t row = 0; row < runs.inner; ++row) {
      std::byte* to = dst + row * runs.dst_inner_step;
      const std::byte* from = src + row * runs.src_inner_step;
      if (rows_ahead > 0 && row + rows_ahead < runs.inner)
        prefetch(from + rows_ahead * runs.src_inner_step, runs.length);
      int64_t left = runs.length;
      for (; left >= kStretch; left -= kStretch, to += kStretch, from += kStretch) {
        if (fetches && left > kBytesAhead) prefetch(from + kBytesAhead, kStretch);
        copy_fixed<kStretch>(to, from);
      }
      for (; left >= kVectorBytes; left -= kVectorBytes, to += kVectorBytes, from += kVectorBytes)
        copy_fixed<kVectorBytes>(to, from);
      if (left > 0) store_part(to, load_part<Vector<uint8_t>>(from, left), left);
    }
  }
}

void stream(std::byte* dst, const std::byte* src, const Runs& runs) {
#ifdef __AVX2__
  const int64_t length = runs.length;
  for_each_run(dst, src, runs, [&](std::byte* to, const std::byte* from) {
    for (int64_t i = 0; i < length; i += kVectorBytes) {
#ifdef __AVX512F__
      _mm512_stream_si512(reinterpret_cast<__m512i*>(to + i), load<__m512i>(from + i));
#else
      _mm256_stream_si256(reinterpret_cast<__m256i*>(to + i), load<__m256i>(from + i));
#endif
    }
  });
  // Locks do not order these stores.
  _mm_sfence();
#else
  copy<false>(dst, src, runs);
#endif
}

template <int first, class V>
inline V zip(V a, V b) {
  constexpr int n = sizeof(V) / sizeof(a[0]);
  constexpr int i = first;
  if constexpr (n == 2) {
    return __builtin_shufflevector(a, b, i, i + n);
  } else if constexpr (n == 4) {
    return __builtin_shufflevector(a, b, i, i + n, i + 1, i + 1 + n);
  } else if constexpr (n == 8) {
    return __builtin_shufflevector(a, b, i, i + n, i + 1, i + 1 + n, i + 2, i + 2 + n, i + 3, i + 3 + n);
  } else {
    return __builtin_shufflevector(a, b, i, i + n, i + 1, i + 1 + n, i + 2, i + 2 + n, i + 3, i + 3 + n, i + 4,
                                   i + 4 + n, i + 5, i + 5 + n, i + 6, i + 6 + n, i + 7, i + 7 + n);
  }
}

// Zipping the upper half of the rows with the lower, log2(n) times, transposes an n x n square.
template <class T>
inline void transpose_square(std::byte* dst, int64_t dst_pitch, const std::byte* src, int64_t src_pitch) {
  constexpr int n = 16 / sizeof(T);
  using Row = Vector<T, n>;
  Row rows[n];
#pragma GCC unroll 16
  for (int i = 0; i < n; ++i) rows[i] = load<Row>(src + i * src_pitch);
#pragma GCC unroll 4
  for (int round = 1; round < n; round *= 2) {
    Row zipped[n];
#pragma GCC unroll 8
    for (int i = 0; i < n / 2; ++i) {
      zipped[2 * i] = zip<0>(rows[i], rows[i + n / 2]);
      zipped[2 * i + 1] = zip<n / 2>(rows[i], rows[i + n / 2]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < n; ++i) rows[i] = zipped[i];
  }
#pragma GCC unroll 16
  for (int i = 0; i < n; ++i) store(dst + i * dst_pitch, rows[i]);
}

#ifdef __AVX2__
// The same for two such squares, one above the other. Each half of a vector is zipped by itself.
template <class T>
inline void transpose_two_squares(std::byte* dst, int64_t dst_pitch, const std::byte* src, int64_t src_pitch) {
  constexpr int n = 16 / sizeof(T);
  __m256i rows[n];
#pragma GCC unroll 16
  for (int i = 0; i < n; ++i)
    rows[i] = _mm256_set_m128i(load<__m128i>(src + (i + n) * src_pitch), load<__m128i>(src + i * src_pitch));
#pragma GCC unroll 4
  for (int round = 1; round < n; round *= 2) {
    __m256i zipped[n];
#pragma GCC unroll 8
    for (int i = 0; i < n / 2; ++i) {
      const __m256i a = rows[i], b = rows[i + n / 2];
      zipped[2 * i] =
          n == 16 ? _mm256_unpacklo_epi8(a, b) : (n == 8 ? _mm256_unpacklo_epi16(a, b) : _mm256_unpacklo_epi32(a, b));
      zipped[2 * i + 1] =
          n == 16 ? _mm256_unpackhi_epi8(a, b) : (n == 8 ? _mm256_unpackhi_epi16(a, b) : _mm256_unpackhi_epi32(a, b));
    }
#pragma GCC unroll 16
    for (int i = 0; i < n; ++i) rows[i] = zipped[i];
  }
#pragma GCC unroll 16
  for (int i = 0; i < n; ++i) store(dst + i * dst_pitch, rows[i]);
}
#endif

template <class T>
void transpose(std::byte* dst, int64_t dst_pitch, const std::byte* src, int64_t src_pitch, int64_t rows, int64_t cols) {
  constexpr int64_t size = sizeof(T);
  constexpr int64_t n = 16 / size;
  const int64_t square_rows = rows / n * n;
  const int64_t square_cols = cols / n * n;
  int64_t r = 0;
#ifdef __AVX2__
  for (; size < 8 && r + 2 * n <= rows; r += 2 * n) {
    for (int64_t c = 0; c < square_cols; c += n)
      transpose_two_squares<T>(dst + c * dst_pitch + r * size, dst_pitch, src + r * src_pitch + c * size, src_pitch);
  }
#endif
  for (; r < square_rows; r += n) {
    for (int64_t c = 0; c < square_cols; c += n) {
      transpose_square<T>(dst + c * dst_pitch + r * size, dst_pitch, src + r * src_pitch + c * size, src_pitch);
    }
  }
  for (r = square_cols == cols ? square_rows : 0; r < rows; ++r) {
    for (int64_t c = r < square_rows ? square_cols : 0; c < cols; ++c) {
      store(dst + c * dst_pitch + r * size, load<T>(src + r * src_pitch + c * size));
    }
  }
}

// The state is 256 bytes on every target, which keeps several multiplies in flight. Each step is a bijection of its
// lane, so that a change to one word always shows.
uint64_t fingerprint(const std::byte* data, int64_t length, int64_t count, int64_t step) {
  constexpr int kStateBytes = 256;
  constexpr int kVectors = kStateBytes / kVectorBytes;
  U32 state[kVectors] = {};
  auto absorb = [](U32& lanes, U32 words) {
    lanes = (lanes ^ words) * 0x9E3779B1U;
    lanes ^= lanes >> 15;
  };
  for (int64_t run = 0; run < count; ++run) {
    const std::byte* from = data + run * step;
    int64_t left = length;
    for (; left >= kStateBytes; left -= kStateBytes, from += kStateBytes) {
#pragma GCC unroll 16
      for (int i = 0; i < kVectors; ++i) absorb(state[i], load<U32>(from + i * kVectorBytes));
    }
    if (left == 0) continue;
#pragma GCC unroll 16
    for (int i = 0; i < kVectors; ++i) {
      const int64_t bytes = left - i * kVectorBytes;
      if (bytes >= kVectorBytes) {
        absorb(state[i], load<U32>(from + i * kVectorBytes));
      } else {
        absorb(state[i], bytes > 0 ? load_part<U32>(from + i * kVectorBytes, bytes) : U32{});
      }
    }
  }
  // The vectors are folded in one fixed order of their 64-byte parts, whatever their width.
  constexpr int kFolded = 64 / kVectorBytes;
  std::byte words[64];
#pragma GCC unroll 4
  for (int i = 0; i < kFolded; ++i) {
#pragma GCC unroll 4
    for (int part = 1; part < kVectors / kFolded; ++part) absorb(state[i], state[i + part * kFolded] * (2U * part + 1));
    store(words + i * kVectorBytes, state[i]);
  }
  uint64_t hash = 0;
#pragma GCC unroll 8
  for (int i = 0; i < 8; ++i) {
    const uint64_t mixed = (load<uint64_t>(words + 8 * i) + i) * (0x9E3779B97F4A7C15U + 2 * static_cast<uint64_t>(i));
    hash += mixed ^ mixed >> 29;
  }
  return hash;
}

}  // namespace

template <>
const TransferKernels& table_for<TransferKernels, kTarget>() {
  static constexpr TransferKernels kTable{
      .copy = copy<false>,
      .fetch = copy<true>,
      .stream = stream,
      .transpose = {transpose<uint8_t>, transpose<uint16_t>, transpose<uint32_t>, transpose<uint64_t>},
      .fingerprint = fingerprint,
  };
  return kTable;
}

}  // namespace tilepipe::simd
