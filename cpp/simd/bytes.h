// Kernels on runs of unsigned bytes, such as marks of undefined data.
#pragma once

#include <cstdint>

namespace tilepipe::simd {

struct ByteKernels {
  // Replaces each byte by the larger of it and its partner in `others`.
  void (*raise)(uint8_t* bytes, const uint8_t* others, int64_t count);
  // 0 if there are none.
  uint8_t (*highest)(const uint8_t* bytes, int64_t count);
  // Sets `bits` in each byte that is not 0.
  void (*flag_nonzero)(uint8_t* bytes, uint8_t bits, int64_t count);
  void (*replace)(uint8_t* bytes, uint8_t from, uint8_t to, int64_t count);
};

}  // namespace tilepipe::simd
