// Each SIMD target that this machine can run must leave the same bytes as the baseline, and touch no others.
#include <gtest/gtest.h>

#include <bit>
#include <cstring>
#include <functional>
#include <random>

#include "simd/columns.h"
#include "simd/convert.h"
#include "simd/dispatch.h"
#include "simd/elementwise.h"
#include "simd/matmul.h"
#include "simd/transfer.h"

namespace tilepipe::simd {
namespace {

constexpr int64_t kRows = 19, kPitch = 2048, kAreaBytes = kRows * kPitch;
constexpr std::array kWidths{1, 7, 16, 33, 64, 131, 256};

// Four areas: one for the result, then the sources. Special values, ordinary FP32 numbers and random bits take turns.
std::vector<uint32_t> make_memory() {
  constexpr std::array kSpecial{0U,  0x80000000U, 0x7F800000U, 0xFF800000U, 1U,          3U,         0x7C00FC00U,
                                ~0U, 0x00800000U, 0x42B17218U, 0xC2AEAC50U, 0x7F800001U, 0x80007F80U};
  std::mt19937 random(1);
  std::vector<uint32_t> words(kAreaBytes);
  for (size_t i = 0; i < words.size(); ++i) {
    const size_t row = i * 4 / kPitch % kRows;
    words[i] = std::bit_cast<uint32_t>(std::normal_distribution<float>(0, row % 2 == 0 ? 1 : 40)(random));
    if (row % 3 == 0) words[i] = random() % 3 == 0 ? kSpecial.at(random() % kSpecial.size()) : random();
  }
  return words;
}

void expect_same_on_each_target(const std::string& what, const std::function<void(const Rows&)>& run) {
  static const std::vector<uint32_t> kMemory = make_memory();
  const auto* sources = reinterpret_cast<const std::byte*>(kMemory.data()) + kAreaBytes;
  for (const int width : kWidths) {
    std::vector<uint32_t> baseline;
    for (int level = 0; level <= static_cast<int>(best_target()); ++level) {
      force_target(static_cast<Target>(level));
      std::vector<uint32_t> result(kMemory.begin(), kMemory.begin() + kAreaBytes / 4);
      run({reinterpret_cast<std::byte*>(result.data()),
           kPitch,
           kRows,
           width,
           {{sources, kPitch}, {sources + kAreaBytes, kPitch, width % 3 == 1}, {sources + 2 * kAreaBytes, kPitch}}});
      if (level == 0) baseline = result;
      ASSERT_TRUE(result == baseline) << what << " of width " << width << " on " << name_of(active_target());
    }
  }
}

std::vector<DType> arithmetic_dtypes() {
  std::vector<DType> dtypes;
  for (int i = 0; i < kDTypeCount; ++i) {
    if (kArithmetic.has(static_cast<DType>(i))) dtypes.push_back(static_cast<DType>(i));
  }
  return dtypes;
}

TEST(Targets, AgreeOnLanewiseOperations) {
  for (int i = 0; i <= static_cast<int>(Lanewise::MulAdd); ++i) {
    for (const DType dtype : arithmetic_dtypes()) {
      auto kernel = [&] { return kernels<ElementwiseKernels>().lanewise(static_cast<Lanewise>(i), dtype); };
      if (kernel() == nullptr) continue;
      expect_same_on_each_target(cat("operation ", i, " on ", dtype), [&](const Rows& rows) { kernel()(rows); });
    }
  }
}

TEST(Targets, AgreeOnMasks) {
  for (const DType dtype : arithmetic_dtypes()) {
    for (const Lanewise relation : {Lanewise::Lt, Lanewise::Ne, Lanewise::Ge}) {
      expect_same_on_each_target(cat("comparing ", dtype),
                                 [&](const Rows& rows) { kernels<MaskKernels>().compare(dtype)(rows, relation); });
    }
    expect_same_on_each_target(cat("selecting ", dtype),
                               [&](const Rows& rows) { kernels<MaskKernels>().select(dtype)(rows); });
  }
}

TEST(Targets, AgreeOnReductions) {
  for (const Lanewise operation : {Lanewise::Add, Lanewise::Mul, Lanewise::Max, Lanewise::Min}) {
    for (const DType dtype : arithmetic_dtypes()) {
      if (kernels<ReduceKernels>().each_row(operation, dtype) == nullptr) continue;
      expect_same_on_each_target(cat("reduction ", static_cast<int>(operation), " of ", dtype),
                                 [&](const Rows& rows) { kernels<ReduceKernels>().each_row(operation, dtype)(rows); });
    }
  }
}

TEST(Targets, AgreeOnTransfers) {
  auto runs_of = [](const Rows& rows) { return Runs{rows.cols, 2, kPitch / 2, kPitch / 2, kRows, kPitch, kPitch}; };
  expect_same_on_each_target("copy", [&](const Rows& rows) {
    kernels<TransferKernels>().copy(rows.dst, rows.sources[0].data, runs_of(rows));
  });
  expect_same_on_each_target("rounding", [&](const Rows& rows) {
    kernels<ConvertKernels>().round_f32(rows.dst, rows.sources[0].data, runs_of(rows), {Rounding::NearestAway});
  });
  for (int log_size = 0; log_size < 4; ++log_size) {
    expect_same_on_each_target(cat("transpose ", log_size), [&](const Rows& rows) {
      kernels<TransferKernels>().transpose[log_size](rows.dst, kRows << log_size, rows.sources[0].data, kPitch, kRows,
                                                     rows.cols);
    });
  }
  expect_same_on_each_target("fingerprint", [](const Rows& rows) {
    const uint64_t hash = kernels<TransferKernels>().fingerprint(rows.sources[0].data, rows.cols * 3, kRows, kPitch);
    std::memcpy(rows.dst, &hash, sizeof(hash));
  });
}

TEST(Targets, AgreeOnMatmul) {
  constexpr int64_t kLargest = 256;
  std::mt19937 random(2);
  std::vector<float> operands(kLargest * kLargest);
  for (float& value : operands) value = std::normal_distribution<float>()(random);
  for (const bool accumulate : {false, true}) {
    expect_same_on_each_target("matmul", [&](const Rows& rows) {
      auto* c = reinterpret_cast<float*>(rows.dst);
      std::copy_n(operands.begin(), kAreaBytes / 4, c);
      kernels<MatmulKernels>().multiply({.c = c,
                                         .a = operands.data(),
                                         .b = operands.data() + kLargest * kPanelWidth,
                                         .c_step = kRows * kPanelWidth,
                                         .a_step = kRows * kPanelWidth,
                                         .b_step = kLargest * kPanelWidth,
                                         .m = kRows,
                                         .n = 5 * kPanelWidth,
                                         .k = rows.cols,
                                         .accumulate = accumulate});
    });
  }
}

TEST(Targets, AgreeOnMatmulWithScales) {
  constexpr int64_t kDepth = 4 * kScaleGroup, kCols = 3 * kPanelWidth;
  std::mt19937 random(3);
  std::vector<float> operands((kRows + kCols) * kDepth);
  std::vector<uint8_t> scales((kRows + kCols) * kDepth / kScaleGroup);
  std::vector<std::byte> scratch((kRows + kCols) * kScaledScratchBytes);
  for (const uint32_t spread : {4, 16, 256}) {
    for (float& value : operands) value = static_cast<float>(to_double(random() % spread, DType::FP8E5M2));
    for (uint8_t& scale : scales) scale = 127 - spread / 2 + random() % spread;
    expect_same_on_each_target("matmul with scales", [&](const Rows& rows) {
      kernels<ScaledMatmulKernels>().multiply({.c = reinterpret_cast<float*>(rows.dst),
                                               .a = operands.data(),
                                               .b = operands.data() + kRows * kDepth,
                                               .c_step = kRows * kPanelWidth,
                                               .a_step = kRows * kPanelWidth,
                                               .b_step = kDepth * kPanelWidth,
                                               .m = kRows,
                                               .n = kCols,
                                               .k = kDepth,
                                               .accumulate = rows.cols % 2 == 0},
                                              scales.data(), scales.data() + kRows * kDepth / kScaleGroup,
                                              scratch.data());
    });
  }
}

TEST(Targets, AgreeOnColumnsOfThreads) {
  auto compare = [](const std::string& what, DType dtype, const std::function<ColumnKernel()>& kernel) {
    if (kernel() == nullptr) return;
    expect_same_on_each_target(what, [&](const Rows& rows) {
      const auto count = static_cast<int>(rows.cols);
      std::vector<uint64_t> a(count), b(count), result(count);
      kernels<ColumnKernels>().load(a.data(), rows.sources[0].data, dtype, count);
      kernels<ColumnKernels>().load(b.data(), rows.sources[1].data, dtype, count);
      if (kernel()(result.data(), {a.data()}, {b.data(), rows.sources[1].broadcast}, count))
        std::memcpy(rows.dst, result.data(), count * sizeof(uint64_t));
    });
  };
  for (const DType dtype : arithmetic_dtypes()) {
    for (int i = 0; i <= static_cast<int>(Lanewise::MulAdd); ++i) {
      compare(cat("operation ", i, " on ", dtype), dtype,
              [&] { return kernels<ColumnKernels>().operation(static_cast<Lanewise>(i), dtype); });
    }
    for (const DType to : arithmetic_dtypes())
      compare(cat(dtype, " to ", to), dtype, [&] { return kernels<ColumnKernels>().conversion(dtype, to); });
  }
}

}  // namespace
}  // namespace tilepipe::simd
