// convert_bits against a search through the values of each format, and bulk conversions against convert_bits.
#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <map>
#include <random>

#include "layout/transfer.h"
#include "numerics/convert.h"
#include "simd/dispatch.h"

namespace tilepipe {
namespace {

using enum DType;

constexpr std::array kRoundings{Rounding::NearestEven, Rounding::NearestAway, Rounding::Floor,
                                Rounding::Ceil,        Rounding::TowardZero,  Rounding::Odd};

TEST(Formats, CodesHaveTheirPublishedValues) {
  struct Case {
    DType dtype;
    uint64_t code;
    double value;
  };
  for (const auto& [dtype, code, value] :
       {Case{HF8, 0x08, 1},     {HF8, 0x0F, 1.875},     {HF8, 0x10, 2},          {HF8, 0x18, 0.5},
        {HF8, 0x20, 4},         {HF8, 0x40, 16},        {HF8, 0x60, 256},        {HF8, 0x6E, 0x1p15},
        {HF8, 0x6F, INFINITY},  {HF8, 0x7E, 0x1p-15},   {HF8, 0x07, 0x1p-16},    {HF8, 0x81, -0x1p-22},
        {FP8E8M0, 0, 0x1p-127}, {FP8E8M0, 127, 1},      {FP8E8M0, 254, 0x1p127}, {FP8E4M3FN, 0x7E, 448},
        {FP8E4M3FN, 1, 0x1p-9}, {FP8E5M2, 0x7B, 57344}, {FP4E2M1, 1, 0.5},       {FP4E2M1, 5, 3},
        {FP4E2M1, 15, -6},      {FP4E1M2, 1, 0.25},     {FP4E1M2, 7, 1.75}}) {
    EXPECT_EQ(to_double(code, dtype), value) << name_of(dtype) << " " << code;
    EXPECT_EQ(from_double(value, dtype), code) << name_of(dtype) << " " << value;
  }
  EXPECT_TRUE(std::isnan(to_double(0x80, HF8)));
  EXPECT_TRUE(std::isnan(to_double(0xFF, FP8E8M0)));
}

TEST(Formats, EachModePicksTheRightNeighbour) {
  for (const DType dtype : {FP4E2M1, FP4E1M2, FP8E4M3FN, FP8E5M2, FP8E8M0, HF8, FP16, BF16}) {
    std::map<double, uint64_t> codes;
    for (uint64_t code = 0; code < uint64_t{1} << bits_of(dtype); ++code) {
      if (const double value = to_double(code, dtype); std::isfinite(value)) codes.emplace(value, code);
    }
    for (auto below = codes.begin(), above = std::next(below); above != codes.end(); ++below, ++above) {
      const double low = below->first;
      const double high = above->first;
      const double middle = (low + high) / 2;
      auto rounded = [&](double value, Rounding mode) { return to_double(from_double(value, dtype, {mode}), dtype); };
      SCOPED_TRACE(static_cast<int>(dtype));
      ASSERT_EQ(rounded(std::nextafter(middle, low), Rounding::NearestAway), low);
      ASSERT_EQ(rounded(std::nextafter(middle, high), Rounding::NearestEven), high);
      ASSERT_EQ(rounded(middle, Rounding::NearestAway), middle < 0 ? low : high);
      ASSERT_EQ(rounded(middle, Rounding::Floor), low);
      ASSERT_EQ(rounded(middle, Rounding::Ceil), high);
      ASSERT_EQ(rounded(middle, Rounding::TowardZero), middle < 0 ? high : low);
      // The codes of these two do not count up with the significand.
      if (dtype == HF8 || dtype == FP8E8M0) continue;
      ASSERT_EQ(rounded(middle, Rounding::NearestEven), below->second % 2 == 0 ? low : high);
      ASSERT_EQ(rounded(middle, Rounding::Odd), below->second % 2 == 1 ? low : high);
    }
  }
}

TEST(Formats, OverflowAndNaNFollowTheMode) {
  const ConvertMode saturate{.overflow = Overflow::Saturate};
  EXPECT_EQ(from_double(1e6, FP16), 0x7C00U);
  EXPECT_EQ(from_double(1e6, FP16, {Rounding::TowardZero}), 0x7BFFU);
  EXPECT_EQ(from_double(-INFINITY, FP16, saturate), 0xFBFFU);
  EXPECT_EQ(from_double(464, FP8E4M3FN), 0x7EU);
  EXPECT_EQ(from_double(465, FP8E4M3FN), 0x7FU);
  EXPECT_EQ(from_double(NAN, FP8E4M3FN, saturate), 0U);
  EXPECT_EQ(from_double(NAN, FP8E4M3FN, {.overflow = Overflow::SaturateKeepingNaN}), 0x7FU);
  EXPECT_EQ(from_double(40960, HF8, {Rounding::NearestAway}), 0x6FU);
  EXPECT_EQ(from_double(1e6, HF8, saturate), 0x6EU);
  EXPECT_EQ(from_double(-1e6, FP4E2M1), 15U);
  EXPECT_EQ(from_double(300, UInt8), 255U);
  EXPECT_EQ(from_double(300, UInt8, {.overflow = Overflow::Wrap}), 44U);
  EXPECT_EQ(from_double(NAN, Int32), 0U);
}

// Every value of a type of up to 16 bits, or each `step`th. For a wider one, values at and beside ties of each width.
std::vector<uint64_t> inputs_of(DType dtype, uint64_t step) {
  std::vector<uint64_t> inputs;
  if (bits_of(dtype) <= 16) {
    for (uint64_t bits = 0; bits < uint64_t{1} << bits_of(dtype); bits += bits_of(dtype) == 16 ? step : 1)
      inputs.push_back(bits);
    return inputs;
  }
  std::mt19937_64 random(step);
  for (uint64_t i = 0; i < 65536 / step; ++i) {
    const uint64_t cleared = random() % 32;
    uint64_t bits = (random() >> cleared << cleared) + random() % 3 - 1;
    if (dtype == FP32 && i % 2 == 0) bits = (bits & 0x807FFFFF) | (100 + random() % 62) << 23;
    if (dtype != FP32) bits = static_cast<int64_t>(extend(bits, dtype)) >> (i % 2 * random() % bits_of(dtype));
    inputs.push_back(bits);
  }
  inputs.insert(inputs.end(), {0, 0x80000000, 0x7FFFFFFF, 0x7F800000, 0xFF800000, 0x7F7FFFFF, 0x7F800001, 0x4F000000});
  return inputs;
}

void expect_bulk_equals_scalar(DType from, DType to, ConvertMode mode, const std::vector<uint64_t>& inputs) {
  const auto count = static_cast<int64_t>(inputs.size());
  AlignedBuffer source;
  AlignedBuffer target;
  const Matrix src = scratch_matrix(source, from, 1, count);
  const Matrix dst = scratch_matrix(target, to, 1, count);
  std::vector<uint64_t> expected;
  for (int64_t i = 0; i < count; ++i) {
    src.set(0, i, inputs[i]);
    expected.push_back(convert_bits(inputs[i], from, to, mode));
  }
  for (int level = 0; level <= static_cast<int>(simd::best_target()); ++level) {
    simd::force_target(static_cast<simd::Target>(level));
    fill(dst, 5);
    convert(dst, src, mode);
    for (int64_t i = 0; i < count; ++i) {
      if (dst.get(0, i) == expected[i]) continue;
      FAIL() << cat(from, " ", hex(inputs[i]), " to ", to, " gives ", hex(dst.get(0, i)), ", not ", hex(expected[i]),
                    " in mode ", static_cast<int>(mode.rounding), ", ", static_cast<int>(mode.overflow), " on target ",
                    level);
    }
  }
}

TEST(BulkConversion, EqualsTheScalarOneForEachPairAndModeOnEachTarget) {
  for (int from = 0; from < kDTypeCount; ++from) {
    const auto inputs = inputs_of(static_cast<DType>(from), 251);
    for (int to = 0; to < kDTypeCount; ++to) {
      if (static_cast<DType>(from) == HF4 || static_cast<DType>(to) == HF4) continue;
      for (const Rounding rounding : kRoundings) {
        for (const auto overflow :
             {Overflow::Default, Overflow::Saturate, Overflow::SaturateKeepingNaN, Overflow::Wrap})
          expect_bulk_equals_scalar(static_cast<DType>(from), static_cast<DType>(to), {rounding, overflow}, inputs);
      }
    }
  }
}

TEST(BulkConversion, EqualsTheScalarOneOnEveryShortValue) {
  for (const DType from : {FP16, BF16, Int16, FP32, Int32}) {
    const auto inputs = inputs_of(from, 1);
    for (const DType to : {FP32, FP16, BF16, FP8E4M3FN, HF8, Int8, Int32}) {
      for (const Rounding rounding : kRoundings) expect_bulk_equals_scalar(from, to, {rounding}, inputs);
    }
  }
}

}  // namespace
}  // namespace tilepipe
