// Converts a matrix on the SIMD kernels where they serve, and else element by element.
#include "simd/convert.h"

#include <limits>
#include <mutex>
#include <vector>

#include "layout/nibbles.h"
#include "layout/paired_runs.h"
#include "layout/transfer.h"
#include "simd/dispatch.h"

namespace tilepipe {
namespace {

bool is_tiny_float(DType dtype) { return is_float(dtype) && bits_of(dtype) <= 8; }

// Made on first use.
template <class Entry>
class Table {
 public:
  const Entry* get(DType from, DType to, ConvertMode mode) {
    std::call_once(made_, [&] {
      const size_t count = size_t{1} << bits_of(from);
      entries_.resize(count + 3);
      for (size_t bits = 0; bits < count; ++bits)
        entries_[bits] = static_cast<Entry>(convert_bits(bits, from, to, mode));
    });
    return entries_.data();
  }

 private:
  std::once_flag made_;
  std::vector<Entry> entries_;
};

const void* widening_table(DType from) {
  static std::array<Table<uint32_t>, kDTypeCount> tables;
  return tables.at(static_cast<int>(from)).get(from, DType::FP32, {});
}

const void* narrowing_table(DType to, ConvertMode mode) {
  constexpr int kRoundings = static_cast<int>(Rounding::Odd) + 1;
  constexpr int kOverflows = static_cast<int>(Overflow::Wrap) + 1;
  static std::array<Table<uint8_t>, size_t{kDTypeCount} * kRoundings * kOverflows> tables;
  const int kind = static_cast<int>(to) * kRoundings + static_cast<int>(mode.rounding);
  return tables.at(kind * kOverflows + static_cast<int>(mode.overflow)).get(DType::BF16, to, mode);
}

simd::Conversion conversion_to(DType to, ConvertMode mode) {
  simd::Conversion how{mode.rounding, mode.saturates_floats(), mode.overflow != Overflow::Saturate};
  if (is_integer(to)) {
    const bool keeps_all = mode.overflow == Overflow::Wrap || bits_of(to) == 64;
    how.highest =
        keeps_all ? std::numeric_limits<int64_t>::max() : (int64_t{1} << (bits_of(to) - (is_signed(to) ? 1 : 0))) - 1;
    how.lowest = keeps_all || is_signed(to) ? -how.highest - 1 : 0;
  }
  return how;
}

// The kernels give a 4-bit element a byte of its own.
void run_kernel(simd::ConvertKernel kernel, const Matrix& dst, const Matrix& src, const simd::Conversion& how) {
  if (bits_of(dst.dtype) != 4 && bits_of(src.dtype) != 4) {
    for_each_runs(dst, src,
                  [&](std::byte* to, const std::byte* from, const simd::Runs& runs) { kernel(to, from, runs, how); });
    return;
  }
  thread_local AlignedBuffer buffer;
  if (bits_of(src.dtype) == 4) {
    run_kernel(kernel, dst, unpack_nibbles(src, buffer), how);
  } else {
    const Matrix bytes = nibble_scratch(buffer, dst.rows, dst.cols);
    run_kernel(kernel, bytes, src, how);
    pack_nibbles(dst, bytes);
  }
}

// Returns false if no kernel serves the pair in this mode. The rows of both must be made of runs.
bool convert_on_kernels(const Matrix& dst, const Matrix& src, ConvertMode mode) {
  const auto& kernels = simd::kernels<simd::ConvertKernels>();
  const bool integers = is_integer(src.dtype) && is_integer(dst.dtype);
  const DType hub = integers ? DType::Int64 : DType::FP32;
  simd::Conversion leaving = conversion_to(dst.dtype, mode);
  if (const simd::ConvertKernel direct = kernels.between_integers(src.dtype, dst.dtype)) {
    run_kernel(direct, dst, src, leaving);
    return true;
  }
  const simd::ConvertKernel enter = integers ? kernels.to_int64(src.dtype) : kernels.to_f32(src.dtype);
  const simd::ConvertKernel leave = integers ? kernels.from_int64(dst.dtype) : kernels.from_f32(dst.dtype, leaving);
  if ((enter == nullptr && src.dtype != hub) || (leave == nullptr && dst.dtype != hub)) return false;
  if (is_float(src.dtype) && is_integer(dst.dtype) && mode.overflow == Overflow::Wrap) return false;
  if (is_float(src.dtype) && dst.dtype == hub && mode.saturates_floats()) return false;

  // Rounding to odd on the way makes two roundings equal one.
  simd::Conversion entering{dst.dtype == hub ? mode.rounding : Rounding::Odd};
  if (is_tiny_float(src.dtype)) entering.table = widening_table(src.dtype);
  if (is_tiny_float(dst.dtype)) leaving.table = narrowing_table(dst.dtype, mode);
  if (src.dtype == hub) {
    run_kernel(leave, dst, src, leaving);
  } else if (dst.dtype == hub) {
    run_kernel(enter, dst, src, entering);
  } else {
    thread_local AlignedBuffer buffer;
    const Matrix between = scratch_matrix(buffer, hub, dst.rows, dst.cols);
    run_kernel(enter, between, src, entering);
    run_kernel(leave, dst, between, leaving);
  }
  return true;
}

}  // namespace

void convert(const Matrix& dst, const Matrix& src, ConvertMode mode) {
  if (dst.empty()) return;
  if (dst.dtype == src.dtype) {
    copy(dst, src);
    return;
  }
  if (!runs_along_rows(dst) && dst.row.stride == 1) {
    convert(dst.transposed(), src.transposed(), mode);
    return;
  }
  Matrix from = src;
  if (may_overlap(dst, src) || !runs_along_rows(src)) {
    thread_local AlignedBuffer buffer;
    from = scratch_matrix(buffer, src.dtype, src.rows, src.cols);
    copy(from, src);
  }
  if (runs_along_rows(dst) && convert_on_kernels(dst, from, mode)) return;
  for (int64_t r = 0; r < dst.rows; ++r) {
    for (int64_t c = 0; c < dst.cols; ++c) dst.set(r, c, convert_bits(from.get(r, c), from.dtype, dst.dtype, mode));
  }
}

}  // namespace tilepipe
