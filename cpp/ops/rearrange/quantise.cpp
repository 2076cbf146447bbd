// Conversion between FP32 and small integers, with a scale and a zero point for each row.
#include <cmath>

#include "layout/transfer.h"
#include "ops/rearrange/common.h"
#include "ops/vector/rules.h"

namespace tilepipe::rearrange {
namespace {

using namespace param;

enum : uint8_t { kOut, kSrc, kScale, kOffset, kMode };

enum class Quant : uint8_t { Symmetric, Asymmetric };
const EnumDef kQuantMode{"QuantMode", {"SYM", "ASYM"}};

thread_local AlignedBuffer stage_buffer;

void verify_operands(Call& call) {
  for (const int index : {kOut, kSrc}) call.require_layout(index, Layout::ND);
  for (const int index : {kScale, kOffset}) {
    if (!call[index].is_none()) call.require_layout(index, {Layout::ND, Layout::DN});
  }
}

void verify_quant(Call& call) {
  const bool has_offset = call[kMode].as<Quant>() == Quant::Asymmetric;
  if (has_offset && call[kOffset].is_none()) call.fail(Code::InvalidArgument, "with QuantMode.ASYM needs `offset`");
  if (!has_offset) call.op.args[kOffset] = {};
  call.require_dtype(kOut, has_offset ? DType::UInt8 : DType::Int8);
  verify_operands(call);
}

// Writes `formula(element, scale, offset)`, computed in FP32, for each valid element of the result.
template <class Formula>
void transform_rows(Exec& exec, Formula formula) {
  overwrite_mask(exec);
  const Shape2 extent = exec.tile(kOut).valid;
  if (extent.rows == 0 || extent.cols == 0) return;
  const Matrix src = access_covered(exec, kSrc, extent);
  const Matrix scales = access_covered(exec, kScale, {extent.rows, 1});
  const Matrix offsets = exec.has(kOffset) ? access_covered(exec, kOffset, {extent.rows, 1}) : Matrix{};
  const Matrix out = exec.access(kOut);
  const Matrix stage = scratch_matrix(stage_buffer, DType::FP32, extent.rows, extent.cols);
  convert(stage, src);
  for (int64_t r = 0; r < extent.rows; ++r) {
    const auto scale = element<float>(scales.at(r, 0), 0);
    const float offset = offsets.empty() ? 0 : element<float>(offsets.at(r, 0), 0);
    auto* row = reinterpret_cast<float*>(stage.at(r, 0));
    for (int64_t c = 0; c < extent.cols; ++c) row[c] = formula(row[c], scale, offset);
  }
  convert(out, stage);
}

void run_quant(Exec& exec) {
  if (exec.has(kOffset)) {
    transform_rows(exec, [](float x, float scale, float offset) { return std::rint(x * scale) + offset; });
  } else {
    transform_rows(exec, [](float x, float scale, float /*offset*/) { return x * scale; });
  }
}

void run_dequant(Exec& exec) {
  transform_rows(exec, [](float x, float scale, float offset) { return (x - offset) * scale; });
}

const Family family([](Registry& registry) {
  auto input = [](std::string_view name) { return ub_tile(name, DType::FP32).reads(); };
  add_tile_operation(registry,
                     {.name = "quant",
                      .doc = "Multiplies each row by its scale, rounds to even, adds its offset and saturates.",
                      .params = {ub_tile("out", {DType::Int8, DType::UInt8}).writes(), input("src"), input("scale"),
                                 input("offset").keyword().optional(),
                                 choice("mode", kQuantMode).keyword().defaults_to(Quant::Symmetric)},
                      .flow = Flow::Lanewise,
                      .cost = Cost::Vector,
                      .verify = verify_quant,
                      .run = run_quant,
                      .rules = {&kScaleColumn}});
  add_tile_operation(
      registry, {.name = "dequant",
                 .doc = "Subtracts each row's offset and multiplies by its scale.",
                 .params = {ub_tile("out", DType::FP32).writes(), ub_tile("src", {DType::Int8, DType::Int16}).reads(),
                            input("scale"), input("offset")},
                 .flow = Flow::Lanewise,
                 .cost = Cost::Vector,
                 .verify = verify_operands,
                 .run = run_dequant});
});

}  // namespace
}  // namespace tilepipe::rearrange
