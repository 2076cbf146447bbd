#include "ops/cube/matmul_rules.h"

#include "machine/exec.h"

namespace tilepipe {
namespace {

const Rule kOneAccumulatorType{
    .name = "one-accumulator-type",
    .enforcer = Enforcer::Build,
    .evidence = "I",
    .statement = "An accumulating matmul whose two accumulators differ in `valid_shape`, `pad` or `compact`.",
    .help = "make both from one TileType",
    .example = R"(# in a cube section
 other = pl.make_tile(pl.TileType(shape=[32, 32], dtype=pl.DT_FP32, target_memory=Acc, valid_shape=[32, 32]), addr=0)
-pl.matmul_acc(other, acc, left, right)
+pl.matmul_acc(acc, acc, left, right))",
    .at_call = [](const Call& call) -> Verdict {
      if (call.tile(0) == call.tile(1)) return {};
      return Breach{cat("the device's build needs ", call.name(0), " and ", call.name(1), " to have one TileType")};
    }};

// In today's dialect that is an error.
const Rule kInPlace{
    .name = "accumulate-in-place",
    .enforcer = Enforcer::Chip,
    .dialects = kAugust,
    .evidence = "I",
    .statement =
        "An accumulating matmul whose two accumulators lie at different addresses. The device adds to what the target "
        "holds, with no message.",
    .help = "pass one tile as both",
    .example = R"(# in a cube section
-pl.matmul_acc(tile([32, 32], pl.DT_FP32, Acc, pl.NZ, 0x1000), acc, left, right)
+pl.matmul_acc(acc, acc, left, right))",
    .while_running = [](Exec& exec) -> Verdict {
      if (exec.tile(0).address == exec.tile(1).address) return {};
      return Breach{cat("the device never reads ", exec.name(1), ": it adds to what ", exec.name(0), " holds")};
    }};

const Rule kExactMxShapes{
    .name = "exact-mx-shapes",
    .evidence = "A",
    .statement = "An MX matmul whose declared shapes are not [M, K], [K, N] and [M, N], even if the valid ones are.",
    .help = "declare the tiles with matching shapes, and set the valid shapes",
    .example = R"(# in a cube section
 left8 = tile([32, 64], pl.DT_FP8E4M3FN, pl.MemorySpace.Left, pl.NZ)
 right8 = tile([64, 32], pl.DT_FP8E4M3FN, pl.MemorySpace.Right, pl.ZN)
 scale_a = tile([32, 2], pl.DT_FP8E8M0, pl.MemorySpace.ScaleLeft, pl.ZZ)
 scale_b = tile([2, 32], pl.DT_FP8E8M0, pl.MemorySpace.ScaleRight, pl.NN)
-pl.matmul_mx(tile([32, 64], pl.DT_FP32, Acc, pl.NZ), left8, right8, scale_a, scale_b)
+pl.matmul_mx(acc, left8, right8, scale_a, scale_b))",
    .at_call = [](const Call& call) -> Verdict {
      const Shape2 dst = call.tile(0).shape;
      const Shape2 lhs = call.tile(index_of(call.op, "lhs_tile")).shape;
      const Shape2 rhs = call.tile(index_of(call.op, "rhs_tile")).shape;
      if (lhs.cols == rhs.rows && dst == Shape2{lhs.rows, rhs.cols}) return {};
      return Breach{cat("the device's compiler refuses ", lhs.text(), " times ", rhs.text(), " into ", dst.text())};
    }};

}  // namespace

Rules matmul_rules(bool accumulates, bool is_mx) {
  Rules rules;
  if (accumulates) rules = {&kOneAccumulatorType, &kInPlace};
  if (is_mx) rules.push_back(&kExactMxShapes);
  return rules;
}

}  // namespace tilepipe
