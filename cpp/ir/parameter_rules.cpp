// The portability rules that hold for every operation. What a record says of its parameters feeds them.
#include <array>

#include "ir/portability.h"

namespace tilepipe {
namespace {

// The first breach that `judge` finds among the parameters.
template <class Judge>
Verdict first_breach(const Call& call, Judge judge) {
  const std::vector<Param>& params = call.op.def->params;
  for (int i = 0; i < std::ssize(params); ++i) {
    if (Verdict verdict = judge(params[i], i)) return verdict;
  }
  return {};
}

std::string_view compiler_of(const Call& call) {
  return call.dialect() == Dialect::Latest ? "today's compiler" : "August's compiler";
}

// Of the parameters that the user passed as `wrong`, where `sets` asks for the other way.
std::vector<std::string> passed_wrongly(const Call& call, Passed wrong, DialectSet Param::* sets) {
  std::vector<std::string> names;
  const std::vector<Param>& params = call.op.def->params;
  for (int i = 0; i < std::ssize(params); ++i) {
    if (call.passed(i) == wrong && !params[i].is_keyword_only && (params[i].*sets).has(call.dialect()))
      names.push_back(cat("`", params[i].name, "`"));
  }
  return names;
}

Verdict judge_dtypes(const Call& call, DTypeSet Param::* sets, std::string_view who) {
  return first_breach(call, [&](const Param& param, int i) -> Verdict {
    const Operand& operand = call[i];
    const bool names_dtype = operand.enum_type() == &dtype_enum();
    if (!names_dtype && (!operand.is_value() || operand.is_scalar() || operand.is(Kind::Mask))) return {};
    const DType dtype = names_dtype ? operand.as<DType>() : operand.dtype();
    if ((param.*sets).has(dtype)) return {};
    const DTypeSet allowed = param.*sets - (DTypeSet::all() - param.dtypes);
    return Breach{cat(who, " has no `", call.op.short_name(), "` for ", dtype, ", the dtype of ", call.name(i)),
                  cat("use ", allowed.text())};
  });
}

const Rule kReleasedArgument{
    .name = "argument-of-another-release",
    .evidence = "A M P",
    .statement = "An argument that the operation does not have in the dialect's release.",
    .help = "leave it out",
    .example = R"(-c = pl.make_tile(pl.TileType(shape=[8, 8], dtype=pl.DT_FP32), addr=0, size=256)
-pl.load(c, x, [0, 0], l2_cache_mode=pl.TLoadL2Hint.NotAllocKeep)
+c = pl.make_tile(pl.TileType(shape=[8, 8], dtype=pl.DT_FP32), addr=0)
+pl.load(c, x, [0, 0]))",
    .at_call = [](const Call& call) {
      return first_breach(call, [&](const Param& param, int i) -> Verdict {
        if (call.passed(i) == Passed::No || param.exists_in.has(call.dialect())) return {};
        return Breach{.message = cat(compiler_of(call), " has no `", param.name, "` in `", call.op.short_name(), "`"),
                      .is_fine_in_august = param.exists_in == kAugust};
      });
    }};

const Rule kRequiredArgument{
    .name = "required-argument",
    .evidence = "A P",
    .statement = "Leaving out an argument that Tilepipe can do without, or infers, and the device needs.",
    .help = "pass it",
    .example = R"(# in a vector function
-i = vf.arange(0)
+i = vf.arange(0, dtype=pl.DT_INT32))",
    .at_call = [](const Call& call) {
      return first_breach(call, [&](const Param& param, int i) -> Verdict {
        if (!call.is_written() || call.passed(i) != Passed::No || !param.required_in.has(call.dialect())) return {};
        return Breach{.message = cat(compiler_of(call), " needs `", param.name, "` in `", call.op.short_name(), "`"),
                      .help = cat("pass `", param.name, "`"),
                      .is_fine_in_august = param.required_in == kToday};
      });
    }};

const Rule kOperandByKeyword{
    .name = "operand-by-keyword",
    .evidence = "A P",
    .statement =
        "An operand passed by keyword, where the device takes it by position alone. August's "
        "compiler refuses most tiles that are, and leaves the others out of auto mutex.",
    .help = "pass it by position",
    .example = R"(-pl.load(a, src_tensor=x, offsets=[0, 0])
+pl.load(a, x, [0, 0]))",
    .at_call = [](const Call& call) -> Verdict {
      const auto names = passed_wrongly(call, Passed::ByKeyword, &Param::by_position_in);
      if (names.empty()) return {};
      return Breach{cat(compiler_of(call), " takes ", enumerate(names, "and"), " of `", call.op.short_name(),
                        "` only by position"),
                    cat("pass ", enumerate(names, "and"), " by position")};
    },
};

const Rule kOptionByPosition{
    .name = "option-by-position",
    .evidence = "A P R",
    .statement = "An option passed by position, where the device takes it by keyword alone.",
    .help = "pass it by keyword",
    .example = R"(# in a vector function
-k = vf.create_mask(pl.MaskPattern.ALL, pl.DT_FP32)
+k = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=pl.DT_FP32))",
    .at_call = [](const Call& call) -> Verdict {
      const auto names = passed_wrongly(call, Passed::ByPosition, &Param::by_keyword_in);
      if (names.empty()) return {};
      return Breach{cat(compiler_of(call), " takes ", enumerate(names, "and"), " of `", call.op.short_name(),
                        "` only by keyword"),
                    cat("pass ", enumerate(names, "and"), " by keyword")};
    },
};

const Rule kAugustDType{
    .name = "august-dtype",
    .dialects = kAugust,
    .evidence = "A",
    .statement = "A dtype that the operation did not yet take in August.",
    .help = "convert to a dtype that it takes",
    .example = R"(# in a vector function
-h = vf.astype(r, m, dtype=pl.DT_BF16)
+h = vf.astype(r, m, dtype=pl.DT_FP16)
 s = vf.abs(h, m))",
    .at_call = [](const Call& call) { return judge_dtypes(call, &Param::august_dtypes, "August's compiler"); }};

const Rule kLibraryDType{
    .name = "instruction-dtype",
    .enforcer = Enforcer::Build,
    .evidence = "I M",
    .statement = "A dtype that the operation's instruction does not have.",
    .help = "convert to a dtype that it takes",
    .example = R"(-DTYPE = pl.DT_BOOL
+DTYPE = pl.DT_UINT8
 pl.store(pl.make_tensor(pl.make_ptr(p, dtype=DTYPE), [8, 32], [32, 1]), tile([8, 32], DTYPE), [0, 0]))",
    .at_call = [](const Call& call) { return judge_dtypes(call, &Param::device_dtypes, "the device"); }};

}  // namespace

std::span<const Rule* const> parameter_rules() {
  static constexpr std::array kRules{&kReleasedArgument, &kRequiredArgument, &kOperandByKeyword,
                                     &kOptionByPosition, &kAugustDType,      &kLibraryDType};
  return kRules;
}

}  // namespace tilepipe
