// Portability rules for what leaves L0C.
#include "ops/move/route.h"
#include "ops/move/rules.h"

namespace tilepipe {
namespace {

using namespace route;

const Operand& scale_of(const Op& op) { return op.args[index_of(op, "scale")]; }

const Rule kScaleWords{
    .name = "signed-scale-tile",
    .evidence = "A M",
    .statement = "A tile of column scales of UINT64.",
    .help = "make the tile, and the tensor that fills it, pl.DT_INT64",
    .example = R"(# in a cube section
 halves = pl.make_tensor(pl.make_ptr(p, dtype=pl.DT_FP16), [32, 32], [32, 1])
-scales = tile([1, 32], pl.DT_UINT64, pl.MemorySpace.Scaling)
+scales = tile([1, 32], pl.DT_INT64, pl.MemorySpace.Scaling)
 pl.store(halves, acc, [0, 0], scale=scales))",
    .at_call = [](const Call& call) -> Verdict {
      const Operand& scale = scale_of(call.op);
      if (!scale.is(Kind::Tile) || scale.dtype() == DType::Int64) return {};
      return Breach{cat("the device's compiler needs a scale tile of INT64, not ", scale.dtype())};
    },
};

const Rule kScaledTargets{
    .name = "scaled-targets",
    .dialects = kAugust,
    .evidence = "A",
    .statement = "A `scale` on the way to UINT8 or BF16.",
    .help = "convert to INT8 or FP16, or scale in UB",
    .example = R"(# in a cube section
-DTYPE = pl.DT_BF16
+DTYPE = pl.DT_FP16
 pl.store(pl.make_tensor(pl.make_ptr(p, dtype=DTYPE), [32, 32], [32, 1]), acc, [0, 0], scale=0.5))",
    .at_call = [](const Call& call) -> Verdict {
      const DType target = call[kDst].dtype();
      if (scale_of(call.op).is_none() || (target != DType::UInt8 && target != DType::BF16)) return {};
      return Breach{cat("August's compiler has no `scale` on the way to ", target)};
    },
};

const Rule kSignBit{
    .name = "sign-bit-of-scales",
    .enforcer = Enforcer::Chip,
    .evidence = "R",
    .statement =
        "A column's scale word whose bit 46 does not match an 8-bit target. The device obeys the bit, which is "
        "set for INT8 and clear for UINT8, and saturates to that range.",
    .help = "set bit 46 of each word for INT8, and clear it for UINT8",
    .example = R"(# in a cube section
 words = pl.make_tensor(pl.make_ptr(p, dtype=pl.DT_INT64), [1, 16], [16, 1])
 for i in pl.range(16):
-    words[0, i] = 0x3F000000
+    words[0, i] = 0x3F000000 | 1 << 46
 staged = tile([1, 16], pl.DT_INT64, Mat)
 scales = tile([1, 16], pl.DT_INT64, pl.MemorySpace.Scaling)
 pl.system.bar_all()
 pl.load(staged, words, [0, 0])
 pl.system.bar_all()
 pl.move(scales, staged)
 pl.set_validshape(acc, [32, 16])
 pl.store(pl.make_tensor(pl.make_ptr(x, dtype=pl.DT_INT8), [32, 16], [16, 1]), acc, [0, 0], scale=scales))",
    .while_running = [](Exec& exec) -> Verdict {
      const DType target = exec[kDst].dtype();
      if (target != DType::Int8 && target != DType::UInt8) return {};
      const int scale = index_of(exec.op(), "scale");
      const Shape2 valid = exec.tile(kSrc).valid;
      if (!exec[scale].is(Kind::Tile) || valid.rows == 0) return {};
      constexpr int kSignedBit = 46;
      const Matrix words = exec.peek(exec.matrix(scale));
      for (int64_t col = 0; col < std::min(valid.cols, words.cols); ++col) {
        const bool is_set = (words.get(0, col) >> kSignedBit & 1) != 0;
        if (is_set == (target == DType::Int8)) continue;
        return Breach{cat("bit 46 of the scale word of column ", col, " is ", is_set ? "set" : "clear",
                          ", so the device saturates to ", is_set ? "-128..127" : "0..255", " although the target is ",
                          target)};
      }
      return {};
    }};

bool leaves_l0c(const Call& call) { return call.tile(kSrc).space == Space::Acc; }

// With an offset into the source, the device uses another instruction.
bool extracts(const Call& call) { return leaves_l0c(call) && !call[kOffset].is_none() && !inserts(call.op); }

const Rule kDualCopy{
    .name = "both-cores-plain-copy",
    .enforcer = Enforcer::Build,
    .evidence = "P I R",
    .statement =
        "A move from L0C to both vector cores with a scale, ReLU or a change of dtype. It can only copy: ReLU "
        "builds and then faults the core, and the others are refused.",
    .help = "move to one core, or copy and finish in UB",
    .example = R"(# in a cube section
 half = tile([16, 32], pl.DT_FP32)
-pl.move(half, acc, acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM, relu_pre_mode=pl.ReluPreMode.NormalRelu)
+pl.move(half, acc, acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM))",
    .at_call = [](const Call& call) -> Verdict {
      if (split_of(call.op) < Split::ByRows) return {};
      const char* start = "a move to both vector cores can only copy: ";
      if (call[kRelu].integer() != 0) return Breach{cat(start, "with ReLU the core faults")};
      if (!call[kScale].is_none()) return Breach{cat(start, "the device's build refuses a scale")};
      if (call[kDst].dtype() == call[kSrc].dtype()) return {};
      return Breach{cat(start, "the device's build refuses ", call[kSrc].dtype(), " to ", call[kDst].dtype())};
    }};

const Rule kDroppedScale{
    .name = "scale-to-fp32-on-chip",
    .enforcer = Enforcer::Chip,
    .evidence = "I RR",
    .statement = "A `scale` from FP32 in L0C to FP32 in UB or L1. The device drops it, with no message.",
    .help = "store to global memory, move to FP16, or scale in UB",
    .example = R"(# in a cube section
-pl.move(tile([32, 32], pl.DT_FP32), acc, scale=0.5)
+pl.move(tile([32, 32], pl.DT_FP16), acc, scale=0.5))",
    .at_call = [](const Call& call) -> Verdict {
      if (call[kScale].is_none() || call[kDst].dtype() != DType::FP32) return {};
      return Breach{"the device drops the scale on this path from FP32 to FP32, and delivers the plain sums"};
    }};

const Rule kUnscaledSums{
    .name = "integer-sums-need-a-scale",
    .enforcer = Enforcer::Build,
    .evidence = "I",
    .statement = "A `move` or `insert` of INT32 sums to FP16 or BF16 without `scale`. A store may do that.",
    .help = "pass scale=1.0",
    .example = R"(# in a cube section
 sums = tile([32, 32], pl.DT_INT32, Acc, pl.NZ, 0x1000)
-pl.move(tile([32, 32], pl.DT_FP16), sums)
+pl.move(tile([32, 32], pl.DT_FP16), sums, scale=1.0))",
    .at_call = [](const Call& call) -> Verdict {
      if (!leaves_l0c(call) || call[kSrc].dtype() != DType::Int32 || !is_float(call[kDst].dtype())) return {};
      if (!call[kScale].is_none()) return {};
      return Breach{cat("without a scale the device takes INT32 sums only to INT32, not to ", call[kDst].dtype())};
    }};

const Rule kPlainExtract{
    .name = "offset-move-is-plain",
    .enforcer = Enforcer::Chip,
    .evidence = "P I R",
    .statement =
        "A move from an offset in L0C with `scale` or `phase`, to a DN tile, or to UB with ReLU or to NZ but no "
        "`acc_to_vec_mode`. August drops the scale and the ReLU and writes ND; later releases refuse more.",
    .help = "move the whole tile, or finish in UB",
    .example = R"(# in a cube section
-pl.move(tile([32, 16], pl.DT_FP16), acc, [0, 16], scale=0.5)
+pl.move(tile([32, 32], pl.DT_FP16), acc, scale=0.5))",
    .at_call = [](const Call& call) -> Verdict {
      if (!extracts(call)) return {};
      const char* start = "a move from an offset in L0C ";
      if (!call[kScale].is_none())
        return Breach{cat(start, "has no scale: August's compiler drops it, and today's refuses it")};
      if (call[kPhase].integer() != 0) return Breach{cat(start, "has no `phase`, and the compiler refuses it")};
      const TileType& dst = call.tile(kDst);
      if (dst.space != Space::Vec) return {};
      if (dst.layout == Layout::DN) return Breach{cat(start, "cannot write a DN tile, and the build fails")};
      if (dst.layout == Layout::NZ) return Breach{cat(start, "writes UB as ND, and cannot make an NZ tile")};
      if (call[kRelu].integer() == 0 || !call[kSplit].is_none()) return {};
      return Breach{cat(start, "drops the ReLU unless it has `acc_to_vec_mode`"),
                    "add acc_to_vec_mode=pl.AccToVecMode.SingleModeVec0"};
    }};

const Rule kMoveToL1{
    .name = "move-from-l0c-to-l1",
    .dialects = kAugust,
    .evidence = "A",
    .statement = "A `move` from L0C to L1.",
    .help = "write pl.insert(dst, src, [0, 0])",
    .example = R"(# in a cube section
 kept = tile([32, 32], pl.DT_FP16, Mat, pl.NZ)
-pl.move(kept, acc)
+pl.insert(kept, acc, [0, 0]))",
    .at_call = [](const Call& call) -> Verdict {
      if (!leaves_l0c(call) || call.tile(kDst).space != Space::Mat || call.op.def->variant != kMove) return {};
      if (inserts(call.op) && call[kRelu].is_none() && call[kScale].is_none()) return {};
      return Breach{"August's compiler has no `move` from L0C to L1"};
    },
};

}  // namespace

Rules fixpipe_rules() { return {&kScaleWords, &kScaledTargets, &kSignBit}; }

Rules accumulator_move_rules() { return {&kDualCopy, &kDroppedScale, &kUnscaledSums, &kPlainExtract, &kMoveToL1}; }

}  // namespace tilepipe
