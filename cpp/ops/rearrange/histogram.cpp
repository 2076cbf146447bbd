// Counts one byte of each element, for radix sorts.
#include <numeric>

#include "layout/transfer.h"
#include "ops/rearrange/common.h"

namespace tilepipe::rearrange {
namespace {

enum : uint8_t { kDst, kSrc, kIdx, kIsMsb };

constexpr int64_t kBins = 256;

void verify_histogram(Call& call) {
  for (const int index : {kDst, kSrc}) call.require_layout(index, Layout::ND);
  if (const Shape2 shape = call.tile(kDst).shape; shape.cols < kBins)
    call.fail(Code::ShapeMismatch, cat("needs 256 columns in ", call.name(kDst), ", not the shape ", shape.text()));
  const Shape2 filter = call.tile(kIdx).shape;
  if (call[kSrc].dtype() == DType::UInt16) {
    call.require_layout(kIdx, Layout::DN);
    if (filter.cols != 1)
      call.fail(Code::ShapeMismatch, cat("of UINT16 needs one column in ", call.name(kIdx), ", not ", filter.text()));
  } else if (call[kIsMsb].known_integer() == 0) {
    call.require_layout(kIdx, Layout::ND);
    if (filter.rows != 3)
      call.fail(Code::ShapeMismatch, cat("of UINT32 needs three rows in ", call.name(kIdx), ", not ", filter.text()));
  }
}

void run_histogram(Exec& exec) {
  overwrite_mask(exec);
  const Matrix src = exec.access(kSrc);
  const bool is_short = src.dtype == DType::UInt16;
  const bool filters = exec.integer(kIsMsb) == 0;
  const Matrix filter = filters ? exec.access(kIdx, {is_short ? src.rows : 3, 1}) : Matrix{};
  const Matrix dst = exec.access(kDst, {src.rows, kBins});
  if (dst.empty()) return;

  std::vector<uint32_t> counts(src.rows * kBins);
  for (int64_t r = 0; r < src.rows; ++r) {
    // The bytes above the lowest, which an element must have to count.
    uint64_t prefix = 0;
    if (filters)
      prefix = is_short ? filter.get(r, 0) : filter.get(0, 0) << 16 | filter.get(1, 0) << 8 | filter.get(2, 0);
    uint32_t* bins = &counts[r * kBins];
    for (int64_t c = 0; c < src.cols; ++c) {
      const uint32_t value = is_short ? element<uint16_t>(src.at(r, 0), c) : element<uint32_t>(src.at(r, 0), c);
      if (!filters) ++bins[value >> (is_short ? 8 : 24)];
      if (filters && value >> 8 == prefix) ++bins[value & 0xFF];
    }
    taint(exec, dst.window(r, 0, 1, kBins), src.window(r, 0, 1, src.cols));
    if (filters) taint(exec, dst.window(r, 0, 1, kBins), is_short ? filter.window(r, 0, 1, 1) : filter);
    std::partial_sum(bins, bins + kBins, bins);
  }
  copy(dst, Matrix::dense(counts.data(), DType::UInt32, src.rows, kBins));
}

const Family family([](Registry& registry) {
  add_tile_operation(
      registry,
      {.name = "histogram",
       .doc = "Gives each row's cumulative counts of the highest byte, or of the lowest byte of the elements "
              "whose other bytes `idx` names.",
       .params = {ub_tile("dst", DType::UInt32).writes(), ub_tile("src", {DType::UInt16, DType::UInt32}).reads(),
                  ub_tile("idx", DType::UInt8).reads(), param::flag("is_msb").keyword()},
       .flow = Flow::Custom,
       .cost = Cost::Indexed,
       .verify = verify_histogram,
       .run = run_histogram});
});

}  // namespace
}  // namespace tilepipe::rearrange
