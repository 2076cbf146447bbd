// A matmul whose operands are still in L1, as the moves and the matmuls that it stands for.
#include <algorithm>

#include "ir/geometry.h"
#include "ir/portability.h"
#include "simd/matmul.h"
#include "support/integers.h"

namespace tilepipe {
namespace {

using namespace param;

enum : uint8_t { kPlain, kMx };

// One of m, n and k.
struct Extent {
  std::string_view name;
  // That of the L1 tile, and what is multiplied.
  int64_t declared;
  Operand used;
  bool is_given;
  // 0 unless the product is split along it.
  int64_t step;

  int64_t known() const { return used.known_integer().value_or(kDynamic); }
  // Whether some step has less than a staging tile or accumulator of `room` holds.
  bool narrows(int64_t room) const { return step > 0 ? step < room || known() % step != 0 : known() != room; }
};

// The shape of an L1 tile as it is multiplied.
Shape2 operand_shape(const Call& call, std::string_view tile, std::string_view transposes) {
  const Shape2 shape = argument(call, tile).tile().shape;
  return argument(call, transposes).integer() != 0 ? shape.transposed() : shape;
}

struct Gemm {
  explicit Gemm(const Call& call)
      : call(call),
        m(extent("m", operand_shape(call, "l1a", "trans_a").rows, {})),
        k(extent("k", operand_shape(call, "l1a", "trans_a").cols, "splitk")),
        n(extent("n", operand_shape(call, "l1b", "trans_b").cols, "splitn")) {}

  const Operand& operator[](std::string_view name) const { return argument(call, name); }
  bool is_mx() const { return call.op.def->variant == kMx; }
  bool is_split() const { return k.step > 0 || n.step > 0; }

  Extent extent(std::string_view name, int64_t declared, std::string_view split) const {
    const Operand& given = (*this)[name];
    const int64_t step = split.empty() || is_mx() ? 0 : (*this)[split].known_integer().value_or(0);
    return {name, declared, given.is_none() ? declared : given, !given.is_none(), step};
  }

  const Call& call;
  Extent m, k, n;
};

struct Problem {
  Code code;
  std::string message;
  // Whether an extent does not fit in a tile, so that the call cannot run here either.
  bool overruns = false;
};

std::optional<Problem> staging_problem(const Gemm& gemm, std::string_view name, const Extent& rows,
                                       const Extent& cols) {
  const TileType& tile = gemm[name].tile();
  for (auto [extent, room] : {std::pair(rows, tile.shape.rows), std::pair(cols, tile.shape.cols)}) {
    // The accumulator holds all the strips of `splitn`.
    if (tile.space == Space::Acc) extent.step = 0;
    const int64_t needed = extent.step > 0 ? extent.step : extent.known();
    if (needed > room || (extent.step == 0 && !extent.is_given && needed < room)) {
      return Problem{
          Code::ShapeMismatch,
          cat("needs `", name, "` to have ", needed, " along ", extent.name, ", but it is ", tile.shape.text()),
          needed > room};
    }
    // In August's dialect no tile is compact unless it says so, and the checker judges the pitches that result.
    if (tile.compact == Compact::Off && gemm.call.dialect() == Dialect::Latest && extent.narrows(room))
      return Problem{Code::InvalidArgument,
                     cat("cannot narrow `", name, "` along ", extent.name, ", as it has compact=0")};
  }
  return std::nullopt;
}

std::optional<Problem> staging_problem(const Gemm& gemm) {
  if (auto problem = staging_problem(gemm, "l0a", gemm.m, gemm.k)) return problem;
  if (auto problem = staging_problem(gemm, "l0b", gemm.k, gemm.n)) return problem;
  return staging_problem(gemm, "acc", gemm.m, gemm.n);
}

// What the device's compiler refuses.
std::optional<Problem> shape_problem(const Gemm& gemm) {
  for (const Extent& extent : {gemm.m, gemm.k, gemm.n}) {
    const std::optional<int64_t> known = extent.used.known_integer();
    if (known && (*known < 1 || *known > extent.declared))
      return Problem{Code::OutOfBounds, cat("needs `", extent.name, "` from 1 to ", extent.declared, ", not ", *known)};
  }
  if (const Shape2 right = operand_shape(gemm.call, "l1b", "trans_b"); right.rows != gemm.k.declared) {
    return Problem{Code::ShapeMismatch, cat("needs L1 tiles of one K, but multiplies ",
                                            Shape2{gemm.m.declared, gemm.k.declared}.text(), " by ", right.text())};
  }
  return staging_problem(gemm);
}

void verify_split(const Gemm& gemm) {
  const Call& call = gemm.call;
  if (!gemm["splitk"].is_none() && !gemm["splitn"].is_none())
    call.fail(Code::InvalidArgument, "takes `splitk` or `splitn`, not both");
  for (const std::string_view split : {"splitk", "splitn"}) {
    if (gemm[split].known_integer().value_or(1) < 1)
      call.fail(Code::InvalidArgument, cat("needs a positive `", split, "`, not ", gemm[split].describe()));
  }
  if (!gemm.is_split()) return;
  const Extent& split = gemm.k.step > 0 ? gemm.k : gemm.n;
  if (!split.used.known_integer()) {
    call.fail(Code::InvalidArgument,
              cat("with `split", split.name, "` needs `", split.name, "` to be known at compile time"),
              "write the loop, with pl.move at an offset and pl.matmul or pl.matmul_acc");
  }
  if (gemm.n.step > 0 && (gemm.m.is_given || !gemm["bias"].is_none()))
    call.fail(Code::InvalidArgument, "with `splitn` takes neither `m` nor `bias`");
  if (gemm.n.step > 0 && (gemm.n.step % kFractalRows != 0 || gemm.n.step > gemm.n.known())) {
    call.fail(Code::InvalidArgument, cat("needs `splitn` to be a multiple of ", kFractalRows,
                                         " and at most n, which is ", gemm.n.known(), ", not ", gemm.n.step));
  }
}

void verify_gemm(Call& call) {
  const Gemm gemm(call);
  if (!gemm.is_mx()) verify_split(gemm);
  const std::optional<Problem> problem = gemm.is_split() ? shape_problem(gemm) : staging_problem(gemm);
  if (problem && (gemm.is_split() || problem->overruns)) call.fail(problem->code, problem->message);
  if (!gemm["bias"].is_none() && gemm["init"].known_integer().value_or(0) == 0)
    call.fail(Code::InvalidArgument, "takes a bias only with init=True");
}

class Expansion {
 public:
  explicit Expansion(Call& call) : builder_(call.builder), gemm_(call) {}

  void emit() {
    builder_.imply("set_validshape", {gemm_["acc"], std::vector{gemm_.m.used, gemm_.n.used}});
    if (gemm_.k.step > 0) return along_k();
    if (gemm_.n.step > 0) return along_n();
    std::vector<Operand> operands{left(gemm_.k.used, {}), right(gemm_.k.used, gemm_.n.used, {})};
    if (gemm_.is_mx()) {
      const Operand groups = builder_.call("scalar.floordiv", {gemm_.k.used, simd::kScaleGroup});
      operands.push_back(stage("scale_a", "l1a_scale", {gemm_.m.used, groups}, {}, false));
      operands.push_back(stage("scale_b", "l1b_scale", {groups, gemm_.n.used}, {}, false));
    }
    multiply(gemm_["acc"], operands, gemm_["init"]);
  }

 private:
  void along_k() {
    for (int64_t first = 0; first < gemm_.k.known(); first += gemm_.k.step) {
      const int64_t width = std::min(gemm_.k.step, gemm_.k.known() - first);
      multiply(
          gemm_["acc"],
          {left(width, std::vector<Operand>{0, first}), right(width, gemm_.n.used, std::vector<Operand>{first, 0})},
          first == 0 ? gemm_["init"] : Operand::of_bool(false));
    }
  }

  void along_n() {
    const Operand whole_left = left(gemm_.k.used, {});
    for (int64_t first = 0; first < gemm_.n.known(); first += gemm_.n.step) {
      const int64_t width =
          std::min({gemm_.n.step, round_up(gemm_.n.known() - first, kFractalRows), gemm_.n.declared - first});
      const Operand columns = right(gemm_.k.used, width, std::vector<Operand>{0, first});
      const std::vector bounds{Operand::of_slice({}, {}, {}), Operand::of_slice(first, first + width, {})};
      multiply(builder_.imply("ir.slice", {gemm_["acc"], bounds}), {whole_left, columns}, gemm_["init"]);
    }
  }

  Operand left(const Operand& k, const Operand& offset) {
    return stage("l0a", "l1a", {gemm_.m.used, k}, offset, gemm_["trans_a"].integer() != 0);
  }
  Operand right(const Operand& k, const Operand& n, const Operand& offset) {
    return stage("l0b", "l1b", {k, n}, offset, gemm_["trans_b"].integer() != 0);
  }

  // Brings part of `source` into the next of the `staging` tiles.
  Operand stage(std::string_view staging, std::string_view source, std::vector<Operand> extent, const Operand& offset,
                bool transposes) {
    Operand tile = gemm_[staging].is(Kind::Group) ? builder_.call("group.next", {gemm_[staging]}) : gemm_[staging];
    builder_.imply("set_validshape", {tile, std::move(extent)});
    std::vector<Operand> operands{tile, gemm_[source], offset};
    transposes ? builder_.call("ir.transposing_move", std::move(operands))
               : builder_.imply("move", std::move(operands));
    return tile;
  }

  void multiply(const Operand& sums, const std::vector<Operand>& operands, const Operand& init) {
    auto emit_form = [&](bool starts) {
      std::vector<Operand> all(starts ? 1 : 2, sums);
      all.insert(all.end(), operands.begin(), operands.end());
      if (starts) all.push_back(gemm_["bias"]);
      builder_.call(cat("matmul", gemm_.is_mx() ? "_mx" : "", starts ? "" : "_acc"), std::move(all));
    };
    if (const auto known = init.known_integer()) return emit_form(*known != 0);
    const RegionRef outer = builder_.region;
    std::vector<RegionRef> branches;
    for (const bool starts : {true, false}) {
      builder_.region = branches.emplace_back(std::make_shared<Region>());
      emit_form(starts);
    }
    builder_.region = outer;
    builder_.call("ir.if", {init}, {}, std::move(branches));
  }

  Builder& builder_;
  const Gemm gemm_;
};

Operand expand_gemm(Call& call) {
  Expansion(call).emit();
  return {};
}

const Rule kMatchingTiles{
    .name = "gemm-tiles-match",
    .dialects = kToday,
    .is_about_later_form = true,
    .evidence = "P",
    .statement =
        "A `gemm` with a constant extent outside its L1 tile, with L1 tiles that disagree on K, with a staging tile or "
        "accumulator of another size than L1's along an extent that is not given, or that narrows a tile with "
        "`compact=0`. With `splitk` or `splitn` each of these is an error.",
    .help = "declare tiles of matching shapes and leave `compact` out, and pass a tail as `m=`, `n=` or `k=`",
    .example = R"(# in a cube section
 short = tile([16, 32], pl.DT_FP16, Mat, pl.NZ)
 square = tile([32, 32], pl.DT_FP16, Mat, pl.NZ, 0x800)
-pl.gemm(acc, short, square, l0a=left, l0b=right)
+pl.gemm(acc, short, square, l0a=left, l0b=right, m=16))",
    .at_call = [](const Call& call) -> Verdict {
      const std::optional<Problem> problem = shape_problem(Gemm(call));
      if (!problem) return {};
      return Breach{cat("on the device, `", call.op.short_name(), "` ", problem->message)};
    }};

const Rule kStepOfWholeBlocks{
    .name = "splitk-of-whole-blocks",
    .enforcer = Enforcer::Chip,
    .dialects = kToday,
    .is_about_later_form = true,
    .evidence = "I",
    .statement = "A `splitk` that is not a multiple of 32 bytes. A move to L0A or L0B starts on a whole fractal.",
    .help = "make `splitk` a multiple of 16, or of 32 for 8-bit elements",
    .example = R"(# in a cube section
 square = tile([32, 32], pl.DT_FP16, Mat, pl.NZ)
-pl.gemm(acc, square, square, l0a=left, l0b=right, splitk=24)
+pl.gemm(acc, square, square, l0a=left, l0b=right, splitk=16))",
    .at_call = [](const Call& call) -> Verdict {
      const Extent k = Gemm(call).k;
      if (k.step >= k.known() || k.step % unit_elements(argument(call, "l1a").dtype()) == 0) return {};
      return Breach{cat("the device cannot start a step of `gemm` at column ", k.step)};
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
                  .expand = expand_gemm,
                  .rules = {&kMatchingTiles, &kStepOfWholeBlocks}});
  };
  add("gemm",
      "Moves two tiles from L1 to L0A and L0B, and multiplies them, in steps of `splitk` or `splitn` if one is given.",
      kPlain, {size("splitn").constant(), size("splitk").constant()});
  add("gemm_mx", "Moves two tiles and their MX scales from L1 to L0A and L0B, and multiplies them.", kMx,
      {in_l1("l1a_scale"), in_l1("l1b_scale"), staging("scale_a", Space::ScaleLeft),
       staging("scale_b", Space::ScaleRight)});
});

}  // namespace
}  // namespace tilepipe
