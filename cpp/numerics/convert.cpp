#include "numerics/convert.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <stdexcept>

namespace tilepipe {
namespace {

// Any value of any dtype, exactly: significand * 2^exponent.
struct Real {
  enum class Class : uint8_t { Finite, Infinite, NaN };
  Class kind = Class::Finite;
  bool negative = false;
  uint64_t significand = 0;
  int exponent = 0;

  int leading_exponent() const { return exponent + static_cast<int>(std::bit_width(significand)) - 1; }
};

constexpr Real kNaN{.kind = Real::Class::NaN};

// Sign, exponent and fraction fields with subnormals. Codes leave out the sign bit.
struct Format {
  int exponent_bits;
  int fraction_bits;
  int bias;
  uint64_t largest;
  bool has_infinity;

  uint64_t sign() const { return uint64_t{1} << (exponent_bits + fraction_bits); }
  bool has_nan() const { return largest != sign() - 1; }
};

constexpr Format kDouble{11, 52, 1023, 0x7FEFFFFFFFFFFFFF, true};

Format format_of(DType dtype) {
  switch (dtype) {
    case DType::FP32: return {8, 23, 127, 0x7F7FFFFF, true};
    case DType::BF16: return {8, 7, 127, 0x7F7F, true};
    case DType::FP16: return {5, 10, 15, 0x7BFF, true};
    case DType::FP8E5M2: return {5, 2, 15, 0x7B, true};
    case DType::FP8E4M3FN: return {4, 3, 7, 0x7E, false};
    case DType::FP4:
    case DType::FP4E2M1: return {2, 1, 1, 7, false};
    case DType::FP4E1M2: return {1, 2, 1, 7, false};
    default: throw std::logic_error(cat(dtype, " has no known encoding"));
  }
}

Real decode_float(uint64_t bits, const Format& format) {
  const bool negative = (bits & format.sign()) != 0;
  const uint64_t code = bits & (format.sign() - 1);
  if (code > format.largest) {
    return format.has_infinity && code == format.largest + 1 ? Real{Real::Class::Infinite, negative} : kNaN;
  }
  const uint64_t hidden = uint64_t{1} << format.fraction_bits;
  const int field = static_cast<int>(code >> format.fraction_bits);
  return {Real::Class::Finite, negative, (code & (hidden - 1)) | (field > 0 ? hidden : 0),
          std::max(field, 1) - format.bias - format.fraction_bits};
}

// HF8 trades fraction bits for range. A prefix after the sign gives the width of the exponent's magnitude, which
// follows its own sign bit and drops its leading one.
constexpr uint64_t kHF8NaN = 0x80, kHF8Infinity = 0x6F, kHF8Largest = 0x6E;
constexpr std::array<uint64_t, 5> kHF8Prefix{0x08, 0x10, 0x20, 0x40, 0x60};
constexpr std::array<int, 5> kHF8FractionBits{3, 3, 3, 2, 1};
constexpr int kHF8LowestNormal = -15, kHF8Lowest = -22;

Real decode_hf8(uint64_t bits) {
  if ((bits & 0xFF) == kHF8NaN) return kNaN;
  const bool negative = (bits & 0x80) != 0;
  const uint64_t code = bits & 0x7F;
  if (code == kHF8Infinity) return {Real::Class::Infinite, negative};
  if (code < kHF8Prefix[0]) {
    return {Real::Class::Finite, negative, code == 0 ? 0U : 1U, static_cast<int>(code) + kHF8Lowest - 1};
  }
  int width = 4;
  while (code < kHF8Prefix[width]) --width;
  const int fraction_bits = kHF8FractionBits[width];
  int exponent = 0;
  if (width > 0) {
    const int field = static_cast<int>((code - kHF8Prefix[width]) >> fraction_bits);
    const int top = 1 << (width - 1);
    exponent = (field & top) != 0 ? -field : field + top;
  }
  const uint64_t hidden = uint64_t{1} << fraction_bits;
  return {Real::Class::Finite, negative, hidden | (code & (hidden - 1)), exponent - fraction_bits};
}

Real decode(uint64_t bits, DType dtype) {
  bits = extend(bits, dtype);
  if (dtype == DType::HF8) return decode_hf8(bits);
  if (dtype == DType::FP8E8M0)
    return bits == 0xFF ? kNaN : Real{.significand = 1, .exponent = static_cast<int>(bits) - 127};
  if (is_float(dtype)) return decode_float(bits, format_of(dtype));
  if (dtype == DType::Bool) return {.significand = bits != 0 ? 1U : 0U};
  const bool negative = is_signed(dtype) && static_cast<int64_t>(bits) < 0;
  return {.negative = negative, .significand = negative ? 0 - bits : bits};
}

// The magnitude in units of 2^unit_exponent, modulo 2^64.
uint64_t round_to_units(const Real& value, int unit_exponent, Rounding rounding) {
  const int shift = unit_exponent - value.exponent;
  if (shift <= 0) return shift > -64 ? value.significand << -shift : 0;
  const uint64_t units = shift < 64 ? value.significand >> shift : 0;
  const uint64_t rest = shift < 64 ? value.significand - (units << shift) : value.significand;
  if (rest == 0) return units;
  const uint64_t half = shift <= 64 ? uint64_t{1} << (shift - 1) : ~uint64_t{0};
  bool up = false;
  switch (rounding) {
    case Rounding::NearestEven: up = rest > half || (rest == half && (units & 1) != 0); break;
    case Rounding::NearestAway: up = rest >= half; break;
    case Rounding::Floor: up = value.negative; break;
    case Rounding::Ceil: up = !value.negative; break;
    case Rounding::TowardZero: break;
    case Rounding::Odd: up = (units & 1) == 0; break;
  }
  return units + (up ? 1 : 0);
}

// Whether a value beyond the largest finite one stops there.
bool stays_finite(const Real& value, ConvertMode mode) {
  if (mode.saturates_floats()) return true;
  if (value.kind == Real::Class::Infinite) return false;
  return mode.rounding == Rounding::TowardZero || mode.rounding == Rounding::Odd ||
         mode.rounding == (value.negative ? Rounding::Ceil : Rounding::Floor);
}

uint64_t encode_float(const Real& value, const Format& format, ConvertMode mode) {
  const uint64_t nan = format.has_nan() && mode.overflow != Overflow::Saturate ? format.sign() - 1 : 0;
  if (value.kind == Real::Class::NaN) return nan;
  const uint64_t sign = value.negative ? format.sign() : 0;
  if (value.kind == Real::Class::Finite) {
    if (value.significand == 0) return sign;
    const int exponent = std::max(value.leading_exponent(), 1 - format.bias);
    // A carry out of the fraction lands in the exponent field, which is where it belongs.
    const uint64_t code = (static_cast<uint64_t>(exponent + format.bias - 1) << format.fraction_bits) +
                          round_to_units(value, exponent - format.fraction_bits, mode.rounding);
    if (code <= format.largest) return sign | code;
  }
  if (stays_finite(value, mode) || !format.has_nan()) return sign | format.largest;
  return format.has_infinity ? sign | (format.largest + 1) : nan;
}

int hf8_width(int exponent) { return static_cast<int>(std::bit_width(static_cast<unsigned>(std::abs(exponent)))); }

uint64_t encode_hf8(const Real& value, ConvertMode mode) {
  if (value.kind == Real::Class::NaN) return mode.overflow == Overflow::Saturate ? 0 : kHF8NaN;
  const uint64_t sign = value.negative ? 0x80 : 0;
  const uint64_t too_large = sign | (stays_finite(value, mode) ? kHF8Largest : kHF8Infinity);
  if (value.kind == Real::Class::Infinite) return too_large;
  if (value.significand == 0) return 0;
  const int leading = std::max(value.leading_exponent(), kHF8Lowest);
  if (leading > 15) return too_large;
  const int unit = leading - (leading < kHF8LowestNormal ? 0 : kHF8FractionBits[hf8_width(leading)]);
  const Real rounded{.significand = round_to_units(value, unit, mode.rounding), .exponent = unit};
  if (rounded.significand == 0) return 0;
  const int exponent = rounded.leading_exponent();
  if (exponent > 15) return too_large;
  if (exponent < kHF8LowestNormal) return sign | static_cast<uint64_t>(exponent - kHF8Lowest + 1);
  const int width = hf8_width(exponent);
  const int fraction_bits = kHF8FractionBits[width];
  const int field = exponent <= 0 ? -exponent : exponent - (1 << (width - 1));
  const uint64_t fraction = round_to_units(rounded, exponent - fraction_bits, mode.rounding) - (1U << fraction_bits);
  const uint64_t code = kHF8Prefix[width] + (static_cast<uint64_t>(field) << fraction_bits) + fraction;
  return code == kHF8Infinity ? too_large : sign | code;
}

// E8M0 is a bare power of two, with no sign and no zero.
uint64_t encode_e8m0(Real value, ConvertMode mode) {
  if (value.kind == Real::Class::NaN) return mode.overflow == Overflow::Saturate ? 0 : 0xFF;
  value.negative = false;
  if (value.kind == Real::Class::Finite) {
    if (value.significand == 0 || value.leading_exponent() < -127) return 0;
    const int exponent = value.leading_exponent();
    const uint64_t code = static_cast<uint64_t>(exponent + 127) + round_to_units(value, exponent, mode.rounding) - 1;
    if (code < 0xFF) return code;
  }
  return stays_finite(value, mode) ? 0xFE : 0xFF;
}

uint64_t encode_integer(const Real& value, DType dtype, ConvertMode mode) {
  if (value.kind == Real::Class::NaN) return 0;
  uint64_t magnitude = round_to_units(value, 0, mode.rounding);
  if (mode.overflow != Overflow::Wrap || value.kind == Real::Class::Infinite) {
    uint64_t limit = ~uint64_t{0} >> (64 - bits_of(dtype) + (is_signed(dtype) ? 1 : 0));
    if (value.negative) limit = is_signed(dtype) ? limit + 1 : 0;
    const bool huge = value.kind == Real::Class::Infinite || (value.significand != 0 && value.leading_exponent() > 63);
    magnitude = huge ? limit : std::min(magnitude, limit);
  }
  return extend(value.negative ? 0 - magnitude : magnitude, dtype);
}

uint64_t encode(const Real& value, DType dtype, ConvertMode mode) {
  if (dtype == DType::Bool) return value.kind != Real::Class::Finite || value.significand != 0 ? 1 : 0;
  if (dtype == DType::HF8) return encode_hf8(value, mode);
  if (dtype == DType::FP8E8M0) return encode_e8m0(value, mode);
  return is_float(dtype) ? encode_float(value, format_of(dtype), mode) : encode_integer(value, dtype, mode);
}

float widen_f16(uint64_t bits) {
  const uint64_t magnitude = bits & 0x7FFF;
  float size = float_of((magnitude << 13) + (magnitude >= 0x7C00 ? 0x70000000 : 0x38000000));
  if (magnitude < 0x400) size = static_cast<float>(static_cast<int>(magnitude)) * 0x1p-24F;
  return (bits & 0x8000) != 0 ? -size : size;
}

}  // namespace

uint64_t convert_bits(uint64_t bits, DType from, DType to, ConvertMode mode) {
  return from == to ? extend(bits, to) : encode(decode(bits, from), to, mode);
}

uint64_t convert_scalar_bits(uint64_t bits, DType from, DType to) {
  if (from == DType::BF16 && to == DType::FP32) return extend(bits, from) << 16;
  if (from == DType::FP16 && to == DType::FP32) return bits_of_float(widen_f16(bits));
  if (to == DType::FP32 && kSignedIntegers.has(from))
    return bits_of_float(static_cast<float>(static_cast<int64_t>(extend(bits, from))));
  if (from == DType::FP32 && (to == DType::Int32 || to == DType::Int64) && std::abs(float_of(bits)) < 0x1p31F)
    return static_cast<int64_t>(float_of(bits));
  return convert_bits(bits, from, to, scalar_conversion(from, to));
}

uint64_t from_double(double value, DType to, ConvertMode mode) {
  if (to == DType::FP32 && mode.rounding == Rounding::NearestEven && !mode.saturates_floats())
    return bits_of_float(static_cast<float>(value));
  return encode(decode_float(std::bit_cast<uint64_t>(value), kDouble), to, mode);
}

double to_double(uint64_t bits, DType from) {
  if (from == DType::FP32) return float_of(bits);
  if (from == DType::FP16 || from == DType::BF16) {
    const float wide = from == DType::FP16 ? widen_f16(bits) : float_of(bits << 16);
    if (!std::isnan(wide)) return wide;
  }
  return std::bit_cast<double>(encode_float(decode(bits, from), kDouble, {}));
}

double whole_number(double value, Rounding rounding) {
  if (!(std::abs(value) < 0x1p24)) return value;
  switch (rounding) {
    case Rounding::NearestEven: return std::rint(value);
    case Rounding::NearestAway: return std::round(value);
    case Rounding::Floor: return std::floor(value);
    case Rounding::Ceil: return std::ceil(value);
    case Rounding::TowardZero: return std::trunc(value);
    default: return std::copysign(to_double(from_double(value, DType::Int64, {rounding}), DType::Int64), value);
  }
}

}  // namespace tilepipe
