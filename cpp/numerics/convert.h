// Exact conversion of one value between any two dtypes. The SIMD conversions must equal it bit for bit.
//
// A value travels as its bits in the low end of a uint64_t; results of signed types are sign-extended.
#pragma once

#include <bit>
#include <cstdint>

#include "numerics/dtype.h"

namespace tilepipe {

enum class Rounding : uint8_t { NearestEven, NearestAway, Floor, Ceil, TowardZero, Odd };

enum class Overflow : uint8_t {
  // The state at kernel entry: integers saturate; floats go to infinity, or to NaN where they have none.
  Default,
  // Floats saturate too, and NaN becomes 0.
  Saturate,
  SaturateKeepingNaN,
  // Integers keep their low bits.
  Wrap,
};

struct ConvertMode {
  Rounding rounding = Rounding::NearestEven;
  Overflow overflow = Overflow::Default;

  bool saturates_floats() const { return overflow == Overflow::Saturate || overflow == Overflow::SaturateKeepingNaN; }
};

// How scalar code converts, as in C: floats are cut toward zero to give integers, and integers wrap.
constexpr ConvertMode scalar_conversion(DType from, DType to) {
  if (is_float(to)) return {};
  return {Rounding::TowardZero, is_float(from) ? Overflow::Default : Overflow::Wrap};
}

// HF4 has no published encoding and converts to nothing. A NaN result has every bit set but the sign (HF8: 0x80).
uint64_t convert_bits(uint64_t bits, DType from, DType to, ConvertMode mode = {});
// By scalar_conversion(), except that BF16 becomes FP32 by a shift, which keeps a NaN as it is.
uint64_t convert_scalar_bits(uint64_t bits, DType from, DType to);
uint64_t from_double(double value, DType to, ConvertMode mode = {});
// Exact, except for 64-bit integers beyond 2^53.
double to_double(uint64_t bits, DType from);

inline float float_of(uint64_t bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits)); }
// Of a computed value, so any NaN becomes the device's.
inline uint64_t bits_of_float(float value) {
  return __builtin_isnan(value) ? 0x7FFFFFFF : std::bit_cast<uint32_t>(value);
}

// For a value that FP32 can hold. A zero keeps its sign.
double whole_number(double value, Rounding rounding);

// Drops the bits above the type's width, then extends the sign of a signed type.
constexpr uint64_t extend(uint64_t bits, DType dtype) {
  const int unused = 64 - bits_of(dtype);
  bits <<= unused;
  return is_signed(dtype) ? static_cast<uint64_t>(static_cast<int64_t>(bits) >> unused) : bits >> unused;
}

}  // namespace tilepipe
