#include "ops/move/fixpipe.h"

#include <algorithm>
#include <bit>

#include "ir/geometry.h"
#include "layout/transfer.h"
#include "ops/cube/phase.h"
#include "simd/dispatch.h"
#include "simd/matmul.h"
#include "support/integers.h"

namespace tilepipe {
namespace {

constexpr int64_t kMaxScaleColumns = 512;

DTypeSet allowed_targets(DType source, bool scales) {
  using enum DType;
  if (!scales) return {source, FP16, BF16};
  const DTypeSet common{Int8, UInt8, FP16, BF16};
  return source == FP32 ? common | DTypeSet{HF8, FP8E4M3FN, FP32} : common;
}

void verify_scale_tile(const Call& call, const FixpipeParams& params, bool is_phased) {
  const TileType& table = call.tile(params.scale);
  const char* help = "torch_npu.npu_trans_quant_param turns FP32 scales into the INT64 words that it holds";
  if (table.dtype != DType::Int64 && table.dtype != DType::UInt64) {
    call.fail(Code::DTypeMismatch, cat("needs a scale tile of INT64, not ", table.dtype), help);
  }
  if (table.shape.rows != 1 || table.shape.cols % kFractalRows != 0 || table.shape.cols > kMaxScaleColumns) {
    call.fail(Code::ShapeMismatch, cat("needs a scale tile of shape [1, N], with N a multiple of 16 and at most ",
                                       kMaxScaleColumns, ", not ", table.shape.text()));
  }
  if (is_phased) call.fail(Code::InvalidArgument, "takes a scale tile or `phase`, not both");
}

// A scale word holds an FP32 factor, of which the hardware keeps 10 fraction bits, and in bits 37 to 45 a signed
// offset.
float factor_of(uint64_t word) { return std::bit_cast<float>(static_cast<uint32_t>(word) & 0xFFFFE000U); }
float offset_of(uint64_t word) { return static_cast<float>(static_cast<int64_t>(word << 18) >> 55); }

}  // namespace

Param relu_param() {
  static const EnumDef def{"ReluPreMode", {"NoRelu", "NormalRelu"}};
  return param::choice("relu_pre_mode", def).keyword().optional();
}

Param scale_param() {
  return param::tile("scale").reads().in(Space::Scaling).or_else({Kind::Float, Kind::Integer}).keyword().optional();
}

void verify_fixpipe(Call& call, const FixpipeParams& params) {
  const Operand& scale = call[params.scale];
  const bool is_phased = verify_phase(call, params.phase, params.src);
  if (call.tile(params.src).space != Space::Acc) {
    if (call[params.relu].integer() == 0 && scale.is_none() && !is_phased) return;
    call.fail(Code::InvalidArgument,
              cat("takes `relu_pre_mode`, `scale` and `phase` only for a source in L0C, and ", call.name(params.src),
                  " is in ", info_of(call.tile(params.src).space).hardware_name));
  }
  call.require_dtype(params.src, {DType::FP32, DType::Int32});
  const DType source = call[params.src].dtype();
  const DType target = call[params.dst].dtype();
  if (const DTypeSet allowed = allowed_targets(source, !scale.is_none()); !allowed.has(target)) {
    call.fail(Code::DTypeMismatch, cat(scale.is_none() ? "without" : "with", " `scale` turns ", source, " into ",
                                       allowed.text(), ", not ", target));
  }
  if (scale.is(Kind::Tile)) {
    verify_scale_tile(call, params, is_phased);
  } else if (scale.is_literal()) {
    call.cast(params.scale, DType::FP32);
  } else if (scale.is_value()) {
    call.require_dtype(params.scale, {DType::FP32, DType::Int32, DType::Int64});
  }
}

Fixpipe::Fixpipe(Exec& exec, const FixpipeParams& params, int64_t cols)
    : control_(exec.control), relu_(exec[params.relu].integer() != 0), scales_(exec.has(params.scale)) {
  if (exec[params.scale].is(Kind::Tile)) {
    column_words_ = exec.access(params.scale, {1, cols});
  } else if (scales_) {
    // An integer holds the bits of the FP32 factor.
    common_word_ = static_cast<uint32_t>(exec.bits(params.scale));
  }
}

void Fixpipe::apply(const Matrix& dst, const Matrix& src, int64_t first_col) const {
  if (dst.empty()) return;
  // Integers saturate whatever the control register says.
  const ConvertMode mode{dst.dtype == DType::HF8 ? Rounding::NearestAway : Rounding::NearestEven,
                         is_float(dst.dtype) ? control_.overflow(dst.dtype) : Overflow::Default};
  convert(dst, relu_ || scales_ ? rescaled(src, first_col, is_integer(dst.dtype)) : src, mode);
}

// Works on whole rows of each fractal. The columns beside `src` come along, and are not used.
Matrix Fixpipe::rescaled(const Matrix& src, int64_t first_col, bool adds_offsets) const {
  using simd::kPanelWidth;
  thread_local AlignedBuffer buffer;
  const int64_t margin = src.col.first;
  Matrix stage = nz_matrix(scales_ ? DType::FP32 : src.dtype, {}, kPanelWidth, src.rows);
  stage.data = buffer.reserve(bytes_of(stage.dtype, src.rows * round_up(margin + src.cols, kPanelWidth)));
  std::array<float, kPanelWidth> factors{};
  std::array<float, kPanelWidth> offsets{};
  factors.fill(factor_of(common_word_));
  const bool has_offsets = adds_offsets && !column_words_.empty();
  for (int64_t start = -margin; start < src.cols; start += kPanelWidth) {
    const int64_t end = column_words_.empty() ? 0 : std::min(start + kPanelWidth, src.cols);
    for (int64_t col = std::max<int64_t>(start, 0); col < end; ++col) {
      const uint64_t word = column_words_.get(0, first_col + col);
      factors[col - start] = factor_of(word);
      offsets[col - start] = offset_of(word);
    }
    simd::kernels<simd::MatmulKernels>().rescale({.dst = reinterpret_cast<float*>(stage.at(0, margin + start)),
                                                  .src = src.at(0, start),
                                                  .rows = src.rows,
                                                  .from_integers = src.dtype == DType::Int32,
                                                  .relu = relu_,
                                                  .factors = scales_ ? factors.data() : nullptr,
                                                  .offsets = has_offsets ? offsets.data() : nullptr});
  }
  return stage.window(0, margin, src.rows, src.cols);
}

}  // namespace tilepipe
