// A matmul whose operands are still in L1, as the moves and the matmul that it stands for.
#include "ir/portability.h"
#include "machine/exec.h"
#include "simd/matmul.h"

namespace tilepipe {
namespace {

using namespace param;

enum : uint8_t { kPlain, kMx };

void verify_gemm(Call& call) {
  if (call.op.def->variant == kPlain) {
    for (const char* split : {"splitn", "splitk"}) {
      if (argument(call, split).is_none()) continue;
      call.fail(Code::Unsupported, cat("with `", split, "` is not supported"),
                "write the loop, with pl.move at an offset and pl.matmul or pl.matmul_acc");
    }
  }
  if (!argument(call, "bias").is_none() && argument(call, "init").known_integer().value_or(0) == 0)
    call.fail(Code::InvalidArgument, "takes a bias only with init=True");
}

// Brings `source` into the next of the `staging` tiles.
Operand stage(Builder& builder, const Operand& staging, const Operand& source, std::vector<Operand> extent,
              bool transposes = false) {
  Operand tile = staging.is(Kind::Group) ? builder.call("group.next", {staging}) : staging;
  builder.imply("set_validshape", {tile, std::move(extent)});
  transposes ? builder.call("ir.transposing_move", {tile, source}) : builder.imply("move", {tile, source});
  return tile;
}

// Emits `starts` if `init` holds, and `continues` if not.
template <class Starts, class Continues>
void emit_either(Builder& builder, const Operand& init, Starts starts, Continues continues) {
  if (const auto known = init.known_integer()) {
    *known != 0 ? starts() : continues();
    return;
  }
  const RegionRef outer = builder.region;
  const RegionRef first = builder.region = std::make_shared<Region>();
  starts();
  const RegionRef later = builder.region = std::make_shared<Region>();
  continues();
  builder.region = outer;
  builder.call("ir.if", {init}, {}, {first, later});
}

Operand expand_gemm(Call& call) {
  Builder& builder = call.builder;
  auto given = [&](std::string_view name) -> const Operand& { return argument(call, name); };
  const bool flips_a = given("trans_a").integer() != 0;
  const bool flips_b = given("trans_b").integer() != 0;
  auto extent = [&](std::string_view name, std::string_view tile, bool of_columns) {
    return given(name).is_none() ? builder.call("ir.valid_extent", {given(tile), of_columns ? 1 : 0}) : given(name);
  };
  const Operand m = extent("m", "l1a", flips_a);
  const Operand k = extent("k", "l1a", !flips_a);
  const Operand n = extent("n", "l1b", !flips_b);

  const Operand& acc = given("acc");
  builder.imply("set_validshape", {acc, std::vector{m, n}});
  std::vector<Operand> operands{acc, stage(builder, given("l0a"), given("l1a"), {m, k}, flips_a),
                                stage(builder, given("l0b"), given("l1b"), {k, n}, flips_b)};
  const bool is_mx = call.op.def->variant == kMx;
  if (is_mx) {
    const Operand groups = builder.call("scalar.floordiv", {k, simd::kScaleGroup});
    operands.push_back(stage(builder, given("scale_a"), given("l1a_scale"), {m, groups}));
    operands.push_back(stage(builder, given("scale_b"), given("l1b_scale"), {groups, n}));
  }
  auto emit = [&](std::string_view name, size_t place, const Operand& extra) {
    std::vector<Operand> all = operands;
    all.insert(all.begin() + static_cast<ptrdiff_t>(place), extra);
    builder.call(name, std::move(all));
  };
  emit_either(
      builder, given("init"), [&] { emit(is_mx ? "matmul_mx" : "matmul", operands.size(), given("bias")); },
      [&] { emit(is_mx ? "matmul_mx_acc" : "matmul_acc", 0, acc); });
  return {};
}

void run_valid_extent(Exec& exec) {
  const Shape2 valid = exec.tile(0).valid;
  exec.set_result(exec.integer(1) == 0 ? valid.rows : valid.cols);
}

const Rule kOmittedExtent{
    .name = "gemm-extent-from-valid-shape",
    .enforcer = Enforcer::Chip,
    .dialects = kToday,
    .evidence = "R",
    .statement =
        "A `gemm` without `m`, `n` or `k`, on a tile whose valid shape is narrower. The device takes the declared "
        "extent, and multiplies whatever lies beyond the valid shape.",
    .help = "pass the extents of a tail as `m=`, `n=` and `k=`",
    .example = R"(# in a cube section
 kind = pl.TileType(shape=[32, 32], dtype=pl.DT_FP16, target_memory=Mat)
 tail = pl.make_tile(kind, addr=0)
 pl.set_validshape(tail, [32, 16])
-pl.gemm(acc, tail, pl.make_tile(kind, addr=0x800), l0a=left, l0b=right)
+pl.gemm(acc, tail, pl.make_tile(kind, addr=0x800), l0a=left, l0b=right, k=16))",
    .while_running = [](Exec& exec) -> Verdict {
      const Shape2 valid = exec.tile(0).valid, declared = exec[0].tile().shape;
      if (exec.integer(1) == 0 ? valid.rows == declared.rows : valid.cols == declared.cols) return {};
      return Breach{cat("the device multiplies the declared ", declared.text(), " of ", exec.name(0),
                        ", not its valid shape ", valid.text())};
    }};

const Family family([](Registry& registry) {
  auto in_l1 = [](std::string_view name) { return tile(name).reads().in(Space::Mat).by_position(); };
  auto staging = [](std::string_view name, Space space) {
    return tile(name).or_else(Kind::Group).writes().in(space).keyword();
  };
  auto size = [](std::string_view name) { return integer(name).keyword().optional(); };
  auto add = [&](std::string_view name, std::string_view doc, int variant, std::vector<Param> params) {
    params.insert(params.begin(), {tile("acc").updates().in(Space::Acc).by_position(), in_l1("l1a"), in_l1("l1b")});
    params.insert(
        params.end(),
        {staging("l0a", Space::Left), staging("l0b", Space::Right), size("m"), size("n"), size("k"),
         Param{"init", Kind::Bool}.keyword().defaults_to(true), flag("trans_a").keyword().defaults_to(false),
         flag("trans_b").keyword().defaults_to(false), tile("bias").reads().in(Space::Bias).keyword().optional()});
    registry.add({.name = name,
                  .doc = doc,
                  .params = std::move(params),
                  .cores = CoreKind::Cube,
                  .variant = variant,
                  .verify = verify_gemm,
                  .expand = expand_gemm});
  };
  add("gemm", "Moves two tiles from L1 to L0A and L0B, and multiplies them.", kPlain, {size("splitn"), size("splitk")});
  add("gemm_mx", "Moves two tiles and their MX scales from L1 to L0A and L0B, and multiplies them.", kMx,
      {in_l1("l1a_scale"), in_l1("l1b_scale"), staging("scale_a", Space::ScaleLeft),
       staging("scale_b", Space::ScaleRight)});
  registry.add({.name = "ir.valid_extent",
                .params = {tile("tile"), integer("axis")},
                .verify = [](Call& call) { call.returns(Type::scalar(DType::Int64)); },
                .run = run_valid_extent,
                .rules = {&kOmittedExtent}});
});

}  // namespace
}  // namespace tilepipe
