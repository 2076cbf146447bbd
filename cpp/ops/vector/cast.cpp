// Converts a tile to another dtype. The valid shape of `out` sets the extent.
#include "ops/vector/cast.h"

#include "layout/paired_runs.h"
#include "layout/transfer.h"
#include "ops/vector/operands.h"
#include "ops/vector/rules.h"
#include "simd/convert.h"
#include "simd/dispatch.h"

namespace tilepipe {
namespace {

enum : uint8_t { kOut, kSrc, kMode };

// What the instruction manual lists for the Ascend 950.
DTypeSet targets_of(DType from) {
  using enum DType;
  switch (from) {
    case FP32: return {FP32, FP16, BF16, Int16, Int32, Int64, FP8E4M3FN, FP8E5M2, HF8};
    case FP16: return {FP32, Int32, Int16, Int8, UInt8, HF8};
    case BF16: return {FP32, Int32, FP16, FP4, FP4E1M2, FP4E2M1};
    case Int8: return {FP16, Int16, Int32};
    case UInt8: return {FP16, UInt16};
    case Int16: return {UInt8, FP16, FP32, UInt32, Int32};
    case Int32: return {FP32, Int16, UInt16, Int64, UInt8};
    case UInt32: return {UInt8, UInt16, Int16};
    case Int64: return {FP32, Int32};
    case FP8E4M3FN:
    case FP8E5M2:
    case HF8: return FP32;
    case FP4:
    case FP4E1M2:
    case FP4E2M1: return BF16;
    default: return {};
  }
}

void verify_cast(Call& call) {
  if (call[kMode].is_none()) {
    const bool to_fp8 = DTypeSet{DType::FP8E4M3FN, DType::FP8E5M2}.has(call[kOut].dtype());
    const bool to_even = to_fp8 && call.has_todays_meaning("`cast` to FP8, which rounded ties away from zero");
    call.op.args[kMode] = round_mode_of(to_even ? Rounding::NearestEven : Rounding::NearestAway);
  }
  call.require_layout(kOut, Layout::ND);
  call.require_layout(kSrc, Layout::ND);
  require_convertible(call, kOut, kSrc, kMode);
}

void run_cast(Exec& exec) {
  overwrite_mask(exec);
  const Matrix src = read_tile(exec, kSrc, exec.tile(kOut).valid);
  const Matrix out = exec.access(kOut);
  if (out.empty()) return;
  const Rounding rounding = rounding_of(exec[kMode]).value_or(Rounding::NearestEven);
  // The control register has no say in a conversion that cannot overflow.
  const bool widens = is_float(src.dtype) && out.dtype == DType::FP32;
  convert(out, src, {rounding, widens ? Overflow::Default : exec.control.overflow(out.dtype)});
  if (src.dtype != out.dtype || !rounding_of(exec[kMode])) return;
  for_each_runs(out, out, [&](std::byte* to, const std::byte* from, const simd::Runs& runs) {
    simd::kernels<simd::ConvertKernels>().round_f32(to, from, runs, {rounding});
  });
}

const Family family([](Registry& registry) {
  add_tile_operation(registry, {.name = "cast",
                                .doc = "Converts each element to the dtype of `out`; FP32 to FP32 rounds to integers.",
                                .params = {ub_tile("out").writes(), ub_tile("src").reads(),
                                           param::choice("mode", round_mode_enum()).keyword().optional()},
                                .flow = Flow::Lanewise,
                                .verify = verify_cast,
                                .run = run_cast,
                                .rules = {&kRoundingOfBytes, &kWideningInPlace}});
});

}  // namespace

const EnumDef& round_mode_enum() {
  static const EnumDef kEnum{
      "RoundMode", {"CAST_NONE", "CAST_RINT", "CAST_ROUND", "CAST_FLOOR", "CAST_CEIL", "CAST_TRUNC", "CAST_ODD"}};
  return kEnum;
}

void require_convertible(const Call& call, int out, int src, int mode) {
  const DType from = call[src].dtype();
  const DType to = call[out].dtype();
  if (const DTypeSet targets = targets_of(from); !targets.has(to)) {
    call.fail(Code::DTypeMismatch, cat("cannot convert ", from, " to ", to, " on the device"),
              targets.empty() ? "" : cat(from, " converts to ", targets.text()));
  }
  const bool widens = is_float(from) && is_float(to) && bits_of(to) > bits_of(from);
  if (rounding_of(call[mode]) == Rounding::Odd && !widens && (from != DType::FP32 || to != DType::FP16))
    call.fail(Code::InvalidArgument, cat("has CAST_ODD for FP32 to FP16 only, not for ", from, " to ", to));
}

}  // namespace tilepipe
