#include "ops/move/fixpipe.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "layout/transfer.h"
#include "ops/cube/phase.h"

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
    call.fail("dtype-mismatch", cat("needs a scale tile of INT64, not ", table.dtype), help);
  }
  if (table.shape.rows != 1 || table.shape.cols % kFractalRows != 0 || table.shape.cols > kMaxScaleColumns) {
    call.fail("shape-mismatch", cat("needs a scale tile of shape [1, N], with N a multiple of 16 and at most ",
                                    kMaxScaleColumns, ", not ", table.shape.text()));
  }
  if (is_phased) call.fail("invalid-argument", "has a scale tile, which cannot be combined with phase");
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
  return param::tile("scale").reads().in(Space::Scaling).or_else({Accept::Float, Accept::Integer}).keyword().optional();
}

void verify_fixpipe(Call& call, const FixpipeParams& params) {
  const Operand& scale = call[params.scale];
  const bool is_phased = verify_phase(call, params.phase, params.src);
  if (call.tile(params.src).space != Space::Acc) {
    if (call[params.relu].integer() == 0 && scale.is_none() && !is_phased) return;
    call.fail("invalid-argument",
              cat("takes `relu_pre_mode`, `scale` and `phase` only for a source in L0C, and ", call.name(params.src),
                  " is in ", info_of(call.tile(params.src).space).hardware_name));
  }
  call.require_dtype(params.src, {DType::FP32, DType::Int32});
  const DType source = call[params.src].dtype();
  const DType target = call[params.dst].dtype();
  if (const DTypeSet allowed = allowed_targets(source, !scale.is_none()); !allowed.has(target)) {
    call.fail("dtype-mismatch", cat(scale.is_none() ? "without" : "with", " `scale` turns ", source, " into ",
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
    : relu_(exec[params.relu].integer() != 0), scales_(exec.has(params.scale)) {
  if (exec[params.scale].is(Kind::Tile)) {
    column_words_ = exec.access(params.scale, {1, cols});
  } else if (scales_) {
    // An integer holds the bits of the FP32 factor.
    common_word_ = static_cast<uint32_t>(exec.bits(params.scale));
  }
}

void Fixpipe::apply(const Matrix& dst, const Matrix& src, int64_t first_col) const {
  if (dst.empty()) return;
  const ConvertMode mode{dst.dtype == DType::HF8 ? Rounding::NearestAway : Rounding::NearestEven};
  if (!relu_ && !scales_) {
    convert(dst, src, mode);
    return;
  }
  thread_local AlignedBuffer buffer;
  const Matrix stage = scratch_matrix(buffer, scales_ ? DType::FP32 : src.dtype, src.rows, src.cols);
  convert(stage, src);
  if (relu_) {
    // As integers, the floats that ReLU clears are the negative ones that are not NaN.
    const int32_t lowest_kept = stage.dtype == DType::FP32 ? static_cast<int32_t>(0xFF800001) : 0;
    auto* words = reinterpret_cast<int32_t*>(stage.data);
    for (int64_t i = 0; i < src.rows * src.cols; ++i) words[i] = words[i] < lowest_kept ? 0 : words[i];
  }
  if (scales_) {
    std::vector<uint64_t> words(src.cols, common_word_);
    for (int64_t col = 0; col < src.cols && !column_words_.empty(); ++col)
      words[col] = column_words_.get(0, first_col + col);
    auto* values = reinterpret_cast<float*>(stage.data);
    for (int64_t row = 0; row < src.rows; ++row, values += src.cols) {
      for (int64_t col = 0; col < src.cols; ++col) {
        values[col] *= factor_of(words[col]);
        if (is_integer(dst.dtype) && offset_of(words[col]) != 0)
          values[col] = std::nearbyint(values[col]) + offset_of(words[col]);
      }
    }
  }
  convert(dst, stage, mode);
}

}  // namespace tilepipe
