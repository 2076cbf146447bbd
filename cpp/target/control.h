// A core's control register and matmul modes. An operation uses them as they were when it was issued.
#pragma once

#include <cstdint>
#include <optional>

#include "numerics/convert.h"

namespace tilepipe {

struct Control {
  // Three bits: the dtype with which every store to global memory is atomic, or 0. Two bits: add, max or min.
  static constexpr int kAtomicType = 6, kAtomicOperation = 9;
  // Matmuls convert FP8E4M3FN inputs to HF8.
  static constexpr int kMatmulInHf8 = 45;
  // Floats keep infinities and NaN when converted.
  static constexpr int kFloatsPass = 48;
  // NaN survives a saturating conversion to an 8-bit float.
  static constexpr int kFloat8KeepsNaN = 50;
  static constexpr int kIntegersSaturate = 53;
  // Conversions to integers keep the low bits.
  static constexpr int kCastsWrap = 59;
  // These bits decide, and not each instruction's `saturate`.
  static constexpr int kGlobalSaturation = 60;

  // The documented reset value, but with kFloatsPass set, as boards are reported to have it at kernel entry.
  uint64_t bits = 0x1001000000000008;
  // How FP32 matmul inputs are rounded to 10 fraction bits, if they are.
  bool hf32 = false;
  Rounding hf32_rounding = Rounding::NearestEven;

  bool has(int bit) const { return (bits >> bit & 1) != 0; }
  // For a conversion to `to`, whose instruction may ask for saturation or for none.
  Overflow overflow(DType to, std::optional<bool> asked = std::nullopt) const {
    const bool saturates = asked && !has(kGlobalSaturation) ? *asked : !has(is_float(to) ? kFloatsPass : kCastsWrap);
    if (!is_float(to)) return saturates ? Overflow::Default : Overflow::Wrap;
    if (!saturates) return Overflow::Default;
    return bits_of(to) == 8 && has(kFloat8KeepsNaN) ? Overflow::SaturateKeepingNaN : Overflow::Saturate;
  }
};

}  // namespace tilepipe
