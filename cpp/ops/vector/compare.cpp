// Comparisons, which write a mask of one bit for each element, and `select`, which reads one. Each row of a mask
// starts a row of its tile.
#include "ops/vector/operands.h"
#include "ops/vector/rules.h"
#include "simd/dispatch.h"

namespace tilepipe {
namespace {

Shape2 mask_extent(Shape2 extent) { return {extent.rows, (extent.cols + 7) / 8}; }

namespace compare {

enum : uint8_t { kOut, kLhs, kRhs };

void verify(Call& call) {
  call.require_layout(kOut, Layout::ND);
  for (const int index : {kLhs, kRhs}) require_like(call, index, kLhs);
}

void run(Exec& exec) {
  overwrite_mask(exec);
  const Shape2 extent = exec.tile(kLhs).valid;
  uint64_t scalar = 0;
  const Matrix lhs = exec.access(kLhs);
  const Matrix rhs = read_operand(exec, kRhs, extent, scalar);
  const Matrix mask = exec.access(kOut, mask_extent(extent));
  if (mask.empty()) return;
  exec.carry(mask, lhs, Flow::ToBits);
  if (!exec[kRhs].is_scalar()) exec.carry(mask, rhs, Flow::ToBits);
  simd::Rows problem = rows_of(mask, {lhs, rhs});
  problem.cols = extent.cols;
  simd::kernels<simd::MaskKernels>().compare(lhs.dtype)(problem, operation_of(exec.op()));
}

}  // namespace compare

namespace choose {

enum : uint8_t { kOut, kMask, kLhs, kRhs };

void verify(Call& call) {
  call.require_layout(kMask, Layout::ND);
  if (call[kRhs].is_scalar()) call.require_dtype(kOut, kArithmetic - DType::BF16);
  for (const int index : {kOut, kLhs, kRhs}) require_like(call, index, kOut);
}

// Only the elements that the mask picks from a source pass undefined data on.
void carry_picked(Exec& exec, const Matrix& out, const Matrix& source, const Matrix& mask, bool picking_bit) {
  if (!exec.is_followed(source)) return;
  for (int64_t r = 0; r < out.rows; ++r) {
    const std::byte* bits = mask.at(r, 0);
    auto is_picked = [&](int64_t c) { return ((std::to_integer<int>(bits[c / 8]) >> c % 8 & 1) != 0) == picking_bit; };
    for (int64_t c = 0; c < out.cols; ++c) {
      const int64_t first = c;
      while (c < out.cols && is_picked(c)) ++c;
      if (c > first) exec.carry(out.window(r, first, 1, c - first), source.window(r, first, 1, c - first), Flow::Copy);
    }
  }
}

void run(Exec& exec) {
  overwrite_mask(exec);
  const Shape2 extent = exec.tile(kOut).valid;
  uint64_t scalar = 0;
  const Matrix mask = exec.access(kMask, mask_extent(extent));
  const Matrix lhs = read_tile(exec, kLhs, extent);
  const Matrix rhs = read_operand(exec, kRhs, extent, scalar);
  const Matrix out = exec.access(kOut);
  if (out.empty()) return;
  carry_picked(exec, out, lhs, mask, true);
  if (!exec[kRhs].is_scalar()) carry_picked(exec, out, rhs, mask, false);
  exec.carry(out, mask, Flow::FromBits);
  simd::kernels<simd::MaskKernels>().select(out.dtype)(rows_of(out, {lhs, rhs, mask}));
}

}  // namespace choose

// The language exports these two, though no operation takes them.
const EnumDef kExportedCompareMode{"CompareMode", {"EQ", "NE", "LT", "LE", "GT", "GE"}};
const EnumDef kExportedReduceMode{"ReduceMode", {"SUM", "MAX", "MIN"}};

const Family family([](Registry& registry) {
  registry.add(kExportedCompareMode);
  registry.add(kExportedReduceMode);
  const Param lhs = ub_tile("lhs", kArithmetic).reads();
  const Param rhs = ub_tile("rhs", kArithmetic).reads().or_else(kNumber);
  auto add_comparison = [&](std::string_view name, Lanewise comparison, std::string_view doc) {
    add_tile_operation(registry, {.name = name,
                                  .doc = doc,
                                  .params = {ub_tile("out", DType::UInt8).writes(), lhs, rhs},
                                  .flow = Flow::Custom,
                                  .variant = variant_of(comparison),
                                  .verify = compare::verify,
                                  .run = compare::run,
                                  .rules = {&kNoColumnOperand}});
  };
  add_comparison("eq", Lanewise::Eq, "Sets a mask bit where `lhs` equals `rhs`.");
  add_comparison("ne", Lanewise::Ne, "Sets a mask bit where `lhs` differs from `rhs`.");
  add_comparison("lt", Lanewise::Lt, "Sets a mask bit where `lhs` is below `rhs`.");
  add_comparison("le", Lanewise::Le, "Sets a mask bit where `lhs` is at most `rhs`.");
  add_comparison("gt", Lanewise::Gt, "Sets a mask bit where `lhs` is above `rhs`.");
  add_comparison("ge", Lanewise::Ge, "Sets a mask bit where `lhs` is at least `rhs`.");
  add_tile_operation(registry, {.name = "select",
                                .doc = "Takes `lhs` where the mask bit is set, and `rhs` elsewhere.",
                                .params = {ub_tile("out", kArithmetic).writes(), ub_tile("mask", DType::UInt8).reads(),
                                           lhs, rhs, workspace()},
                                .flow = Flow::Custom,
                                .cost = Cost::Select,
                                .verify = choose::verify,
                                .run = choose::run,
                                .rules = {&kNoColumnOperand, &kOneTileType, &kResultOverMask, &kScratchOverSource}});
});

}  // namespace
}  // namespace tilepipe
