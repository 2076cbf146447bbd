#include "simd/transfer.h"

#include "simd/kernels/lanes.h"

namespace tilepipe::simd {
namespace {

template <class Body>
inline void for_each_run(std::byte* dst, const std::byte* src, Runs runs, Body body) {
  for (int64_t outer = 0; outer < runs.outer; ++outer) {
    std::byte* to = dst + outer * runs.dst_outer_step;
    const std::byte* from = src + outer * runs.src_outer_step;
    for (int64_t inner = 0; inner < runs.inner; ++inner) {
      body(to + inner * runs.dst_inner_step, from + inner * runs.src_inner_step);
    }
  }
}

// Maps each run, one vector of `lanes` elements at a time.
template <class From, class To, int lanes, class Map>
inline void map_runs(std::byte* dst, const std::byte* src, const Runs& runs, Map map) {
  const int64_t whole = runs.length / lanes;
  const int64_t rest = runs.length % lanes;
  if (whole == 1 && rest == 0) {
    for_each_run(dst, src, runs, [&](std::byte* to, const std::byte* from) { store<To>(to, map(load<From>(from))); });
    return;
  }
  for_each_run(dst, src, runs, [&](std::byte* to, const std::byte* from) {
    for (int64_t i = 0; i < whole; ++i, to += sizeof(To), from += sizeof(From)) store<To>(to, map(load<From>(from)));
    if (rest > 0)
      store_part<To>(to, map(load_part<From>(from, rest * sizeof(From) / lanes)), rest * sizeof(To) / lanes);
  });
}

// Copies `count` runs of one V each.
template <class V, int count>
inline void copy_unrolled(std::byte* dst, int64_t dst_step, const std::byte* src, int64_t src_step) {
  V vectors[count];
#pragma GCC unroll 8
  for (int i = 0; i < count; ++i) vectors[i] = load<V>(src + i * src_step);
#pragma GCC unroll 8
  for (int i = 0; i < count; ++i) store(dst + i * dst_step, vectors[i]);
}

// With a load instruction of its own for each line of a row, the CPU's prefetcher can follow the stride from row to
// row. That measured faster than any software prefetch.
template <class V>
inline void copy_vectors(std::byte* dst, int64_t dst_step, const std::byte* src, int64_t src_step, int64_t count) {
  auto take = [&]<int n>() {
    copy_unrolled<V, n>(dst, dst_step, src, src_step);
    dst += n * dst_step;
    src += n * src_step;
  };
  for (; count >= 8; count -= 8) take.template operator()<8>();
  if ((count & 4) != 0) take.template operator()<4>();
  if ((count & 2) != 0) take.template operator()<2>();
  if ((count & 1) != 0) take.template operator()<1>();
}

void copy(std::byte* dst, const std::byte* src, const Runs& given) {
  const Runs runs = given;
  // Fractal layouts are made of 32-byte runs.
  constexpr int kUnit = kVectorBytes < 32 ? kVectorBytes : 32;
  if (runs.length == kUnit) {
    for (int64_t row = 0; row < runs.outer; ++row) {
      copy_vectors<Vector<uint8_t, kUnit>>(dst + row * runs.dst_outer_step, runs.dst_inner_step,
                                           src + row * runs.src_outer_step, runs.src_inner_step, runs.inner);
    }
    return;
  }
  using Bytes = Vector<uint8_t>;
  const int64_t rest = runs.length % kVectorBytes;
  const int64_t whole = runs.length - rest;
  for_each_run(dst, src, runs, [&](std::byte* to, const std::byte* from) {
    copy_vectors<Bytes>(to, kVectorBytes, from, kVectorBytes, whole / kVectorBytes);
    if (rest > 0) store_part(to + whole, load_part<Bytes>(from + whole, rest), rest);
  });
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

template <class T>
void transpose(std::byte* dst, int64_t dst_pitch, const std::byte* src, int64_t src_pitch, int64_t rows, int64_t cols) {
  constexpr int64_t size = sizeof(T);
  constexpr int64_t n = 16 / size;
  const int64_t square_rows = rows / n * n;
  const int64_t square_cols = cols / n * n;
  for (int64_t r = 0; r < square_rows; r += n) {
    for (int64_t c = 0; c < square_cols; c += n) {
      transpose_square<T>(dst + c * dst_pitch + r * size, dst_pitch, src + r * src_pitch + c * size, src_pitch);
    }
  }
  for (int64_t r = square_cols == cols ? square_rows : 0; r < rows; ++r) {
    for (int64_t c = r < square_rows ? square_cols : 0; c < cols; ++c) {
      store(dst + c * dst_pitch + r * size, load<T>(src + r * src_pitch + c * size));
    }
  }
}

template <class Lanes>
void widen(std::byte* dst, const std::byte* src, const Runs& runs) {
  map_runs<Halves, F32, kFloatLanes>(dst, src, runs, [](Halves x) { return canonical(Lanes::widen(x)); });
}

template <class Lanes, bool ties_away>
void narrow(std::byte* dst, const std::byte* src, const Runs& runs) {
  map_runs<F32, Halves, kFloatLanes>(dst, src, runs,
                                     [](F32 x) { return Lanes::narrow(ties_away ? break_ties_away(x) : x); });
}

void bytes_to_f32(std::byte* dst, const std::byte* src, const Runs& runs, const uint32_t* table) {
  const int64_t length = runs.length;
  for_each_run(dst, src, runs, [&](std::byte* to, const std::byte* from) {
    for (int64_t i = 0; i < length; ++i) store(to + 4 * i, table[static_cast<uint8_t>(from[i])]);
  });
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
    for (int64_t left = length; left > 0; left -= kStateBytes, from += kStateBytes) {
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
  }
  uint64_t hash = 0;
  for (int i = 0; i < kStateBytes; i += 8) {
    hash = (hash ^ load<uint64_t>(reinterpret_cast<const std::byte*>(state) + i)) * 0x9E3779B97F4A7C15U;
    hash ^= hash >> 29;
  }
  return hash;
}

}  // namespace

template <>
const TransferKernels& table_for<TransferKernels, kTarget>() {
  static constexpr TransferKernels kTable{
      .copy = copy,
      .transpose = {transpose<uint8_t>, transpose<uint16_t>, transpose<uint32_t>, transpose<uint64_t>},
      .f16_to_f32 = widen<F16Lanes>,
      .bf16_to_f32 = widen<BF16Lanes>,
      .f32_to_f16_even = narrow<F16Lanes, false>,
      .f32_to_f16_away = narrow<F16Lanes, true>,
      .f32_to_bf16_even = narrow<BF16Lanes, false>,
      .f32_to_bf16_away = narrow<BF16Lanes, true>,
      .bytes_to_f32 = bytes_to_f32,
      .fingerprint = fingerprint,
  };
  return kTable;
}

}  // namespace tilepipe::simd
