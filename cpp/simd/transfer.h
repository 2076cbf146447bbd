// Kernels that copy, transpose and fingerprint strided runs of elements.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tilepipe::simd {

inline constexpr int64_t kCacheLineBytes = 64;

// outer * inner runs of `length` adjacent elements each. Steps are in bytes.
struct Runs {
  int64_t length;
  int64_t inner, dst_inner_step, src_inner_step;
  int64_t outer, dst_outer_step, src_outer_step;
};

using RunKernel = void (*)(std::byte* dst, const std::byte* src, const Runs& runs);

// dst[c][r] = src[r][c]. Pitches are in bytes.
using TransposeKernel = void (*)(std::byte* dst, int64_t dst_pitch, const std::byte* src, int64_t src_pitch,
                                 int64_t rows, int64_t cols);

struct TransferKernels {
  // Counts `length` in bytes.
  RunKernel copy;
  // Like `copy`, for a source that is probably not in the caches.
  RunKernel fetch;
  // Like `copy`, but past the caches where the CPU can. Each run must fill whole lines of `dst`.
  RunKernel stream;
  // Indexed by log2 of the element's bytes.
  TransposeKernel transpose[4];

  // A hash of `count` runs of `length` bytes.
  uint64_t (*fingerprint)(const std::byte* data, int64_t length, int64_t count, int64_t step);
};

}  // namespace tilepipe::simd
