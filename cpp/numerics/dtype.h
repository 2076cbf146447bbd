// The element types of tensors, tiles and scalars.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "support/enum_set.h"

namespace tilepipe {

enum class DType : uint8_t {
  Bool,
  Int4,
  Int8,
  Int16,
  Int32,
  Int64,
  UInt4,
  UInt8,
  UInt16,
  UInt32,
  UInt64,
  FP4,
  FP4E2M1,
  FP4E1M2,
  HF4,
  FP8E4M3FN,
  FP8E5M2,
  FP8E8M0,
  HF8,
  FP16,
  BF16,
  FP32,
};
constexpr int kDTypeCount = static_cast<int>(DType::FP32) + 1;

// As the language spells it after "DT_".
std::string_view name_of(DType dtype);

using DTypeSet = EnumSet<DType>;

constexpr DTypeSet kSignedIntegers{DType::Int8, DType::Int16, DType::Int32, DType::Int64};
constexpr DTypeSet kUnsignedIntegers{DType::UInt8, DType::UInt16, DType::UInt32, DType::UInt64};
constexpr DTypeSet kIntegers = kSignedIntegers | kUnsignedIntegers;
constexpr DTypeSet kFloats{DType::FP16, DType::BF16, DType::FP32};
constexpr DTypeSet kArithmetic = kIntegers | kFloats;
// What a scalar can be. The other types are for storage and matrix operands only.
constexpr DTypeSet kScalarTypes = kArithmetic | DType::Bool;

constexpr int bits_of(DType dtype) {
  constexpr std::array<uint8_t, kDTypeCount> kBits{8, 4, 8, 16, 32, 64, 4, 8, 16, 32, 64,
                                                   4, 4, 4, 4,  8,  8,  8, 8, 16, 16, 32};
  return kBits[static_cast<int>(dtype)];
}
// The bytes that `count` packed elements take.
constexpr int64_t bytes_of(DType dtype, int64_t count = 1) { return (count * bits_of(dtype) + 7) / 8; }

constexpr bool is_float(DType dtype) { return dtype >= DType::FP4; }
constexpr bool is_signed(DType dtype) { return dtype >= DType::Int4 && dtype <= DType::Int64; }
constexpr bool is_unsigned(DType dtype) { return dtype >= DType::UInt4 && dtype <= DType::UInt64; }
constexpr bool is_integer(DType dtype) { return is_signed(dtype) || is_unsigned(dtype); }

// Gives `visit(zero)`, of the integer type that has the dtype's bytes, and a sign only if that is a signed integer.
template <class Visit>
static auto with_bits_type(DType dtype, Visit visit) {
  const bool has_sign = is_signed(dtype);
  switch (bytes_of(dtype)) {
    case 1: return has_sign ? visit(int8_t{}) : visit(uint8_t{});
    case 2: return has_sign ? visit(int16_t{}) : visit(uint16_t{});
    case 4: return has_sign ? visit(int32_t{}) : visit(uint32_t{});
    default: return has_sign ? visit(int64_t{}) : visit(uint64_t{});
  }
}

// The same with the unsigned type of that many bytes.
template <class Visit>
static auto with_width(int64_t bytes, Visit visit) {
  switch (bytes) {
    case 1: return visit(uint8_t{});
    case 2: return visit(uint16_t{});
    case 4: return visit(uint32_t{});
    default: return visit(uint64_t{});
  }
}

// The type of scalar arithmetic: a float beats an integer, the wider type wins, and a tie goes to the left.
DType promote(DType left, DType right);

}  // namespace tilepipe
