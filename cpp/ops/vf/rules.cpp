#include "ops/vf/rules.h"

#include <algorithm>
#include <map>

#include "engines/vf/accesses.h"
#include "ops/vf/records.h"

namespace tilepipe::vf {
namespace {

bool is_passed(const Call& call, std::string_view name) { return call.passed(index_of(call.op, name)) != Passed::No; }

// Empty for None.
std::string_view member(const Call& call, std::string_view name) {
  const Operand& chosen = argument(call, name);
  return chosen.is_none() ? "" : chosen.enum_type()->members.at(chosen.integer());
}

bool moves_blocks(const Call& call) { return member(call, "data_copy_mode").starts_with("DATA_BLOCK"); }

// What August's compiler has against the options of this conversion, or nothing.
std::string conversion_problem(const Call& call) {
  using enum DType;
  const DType from = call[0].dtype();
  const auto to = argument(call, "dtype").as<DType>();
  const std::string_view rounding = member(call, "round_mode");
  const bool is_usual_rounding = rounding.empty() || rounding == "CAST_RINT";
  const bool saturates = member(call, "saturate") == "ON";
  if (to == HF8 && !rounding.empty() && rounding != "CAST_ROUND") return "has only the rounding CAST_ROUND";
  if ((to == FP8E4M3FN || to == FP8E5M2) && !is_usual_rounding) return "has only the rounding CAST_RINT";
  if (from == FP32 && is_float(to) && bits_of(to) == 8)
    return is_passed(call, "saturate") && !saturates ? "always saturates" : "";
  const bool is_exact = bits_of(to) > bits_of(from) && (is_float(to) || is_integer(from));
  if ((is_exact || (is_integer(from) && is_integer(to))) && !is_usual_rounding) return "takes no `round_mode`";
  if (rounding == "CAST_ODD" && (from != FP32 || to != FP16)) return "has no CAST_ODD";
  const bool keeps_range = bits_of(to) == bits_of(from) && is_float(to) && from != BF16;
  return saturates && (is_exact || keeps_range || (is_float(to) && bits_of(to) == 4)) ? "takes no `saturate`" : "";
}

}  // namespace

std::string loop_bound_text(int64_t bound) {
  return cat("in a vector function the device counts a loop in 16 bits, so the bound ", bound, " becomes ",
             static_cast<uint16_t>(bound));
}

const Rule kLoopBounds{
    .name = "loop-bounds-in-16-bits",
    .enforcer = Enforcer::Chip,
    .evidence = "M R",
    .statement =
        "In a vector function, a loop whose start or stop is outside 0..65535. The device keeps its low 16 bits.",
    .help = "count from 0, and add the start inside the loop",
    .example = R"(# in a vector function
-for i in pl.range(-2, 2):
-    vf.store_align(b, r, m, (i + 2) * 64)
+for i in pl.range(4):
+    vf.store_align(b, r, m, i * 64))",
    .in_function = [](const Op& op, const Survey& /*survey*/) {
      Verdict verdict;
      walk(*op.regions[0], [&](const Op& loop) {
        for (int i = 1; i <= 2 && loop.is(Construct::For) && !verdict; ++i) {
          const int64_t bound = loop.args[i].known_integer().value_or(0);
          if (!is_loop_bound(bound)) verdict = Breach{.message = loop_bound_text(bound), .location = loop.location};
        }
      });
      return verdict;
    }};

const Rule kLiveStreams{
    .name = "four-unalign-registers",
    .enforcer = Enforcer::Build,
    .evidence = "R",
    .statement =
        "More than four unalign registers for loads, or for stores, in use at once. The device's C++ compiler crashes.",
    .help = "finish one stream before the fifth starts",
    .example = R"(# in a vector function
 s0 = vf.unalign_reg_for_store()
 s1 = vf.unalign_reg_for_store()
 s2 = vf.unalign_reg_for_store()
 s3 = vf.unalign_reg_for_store()
 s4 = vf.unalign_reg_for_store()
 p0, p1, p2, p3, p4 = b + 0, b + 64, b + 128, b + 192, b + 256
 vf.store_unalign(p0, r, s0, 5, post_update=True)
+vf.store_unalign_post(p0, s0, 0, post_update=True)
 vf.store_unalign(p1, r, s1, 5, post_update=True)
 vf.store_unalign(p2, r, s2, 5, post_update=True)
 vf.store_unalign(p3, r, s3, 5, post_update=True)
 vf.store_unalign(p4, r, s4, 5, post_update=True)
-vf.store_unalign_post(p0, s0, 0, post_update=True)
 vf.store_unalign_post(p1, s1, 0, post_update=True)
 vf.store_unalign_post(p2, s2, 0, post_update=True)
 vf.store_unalign_post(p3, s3, 0, post_update=True)
 vf.store_unalign_post(p4, s4, 0, post_update=True))",
    .in_function = [](const Op& op, const Survey& /*survey*/) -> Verdict {
      constexpr size_t kRegisters = 4;
      std::vector<std::pair<Value, const Op*>> uses;
      std::map<Value, int> uses_left;
      walk(*op.regions[0], [&](const Op& user) {
        for (const Operand& arg : user.args) {
          if (!arg.is(Kind::Stream) || !user.is(Construct::None)) continue;
          uses.emplace_back(arg.value(), &user);
          ++uses_left[arg.value()];
        }
      });
      std::vector<Value> for_loads, for_stores;
      for (const auto& [stream, user] : uses) {
        std::vector<Value>& live = is_access(*user) && is_store(*user) ? for_stores : for_loads;
        if (std::ranges::count(live, stream) == 0) live.push_back(stream);
        if (live.size() > kRegisters) {
          return Breach{.message =
                            "this is the fifth unalign register in use, and the chip has four: the device's C++ "
                            "compiler crashes",
                        .location = user->location};
        }
        if (--uses_left[stream] == 0) std::erase(live, stream);
      }
      return {};
    }};

std::string negative_count_text(int64_t count) {
  return cat("the device takes the count ", count, " as unsigned, and so turns every lane on, not off");
}

const Rule kNegativeCount{
    .name = "negative-mask-count",
    .enforcer = Enforcer::Chip,
    .evidence = "P",
    .statement = "A negative count in `vf.update_mask`. The device takes it as unsigned, so every lane is active.",
    .help = "pass pl.max(count, 0), or end the loop at the tail",
    .example = R"(# in a vector function
-tail = vf.update_mask(n - 64, dtype=pl.DT_FP32)
+tail = vf.update_mask(pl.max(n - 64, 0), dtype=pl.DT_FP32)
 vf.store_align(b, r, tail))"};

const Rule kOneDType{
    .name = "registers-of-one-dtype",
    .dialects = kAugust,
    .evidence = "A",
    .statement = "Arithmetic or logic on registers of one width but different dtypes.",
    .help = "view one as the other's dtype with vf.bit_cast",
    .example = R"(# in a vector function
 bits = vf.full(1, m, dtype=pl.DT_INT32)
-s = vf.or_(r, bits, m)
+s = vf.or_(r, vf.bit_cast(bits, dtype=pl.DT_FP32), m))",
    .at_call = [](const Call& call) -> Verdict {
      if (!call.is_written() || !call[0].is(Kind::Register) || !call[1].is(Kind::Register)) return {};
      if (call[0].dtype() == call[1].dtype()) return {};
      return Breach{cat("August's compiler needs one dtype, but ", call.name(0), " is ", call[0].dtype(), " and ",
                        call.name(1), " is ", call[1].dtype())};
    },
};

const Rule kTypedScalar{
    .name = "scalar-with-a-dtype",
    .dialects = kAugust,
    .evidence = "A",
    .statement = "An integer literal as the scalar of `vf.muls`, `vf.axpy`, `vf.leaky_relu` or `vf.muls_cast`.",
    .help = "write a float, or pl.const with the register's dtype",
    .example = R"(# in a vector function
-s = vf.muls(r, 2, m)
+s = vf.muls(r, 2.0, m))",
    .at_call = [](const Call& call) -> Verdict {
      if (!call.is_written() || argument(call, "scalar").tag() != Operand::Tag::Int) return {};
      return Breach{cat("August's `", call.op.short_name(), "` takes no integer literal")};
    }};

const Rule kConversionOptions{
    .name = "conversion-options",
    .dialects = kAugust,
    .evidence = "A",
    .statement = "`vf.astype` with a rounding or a saturation that the pair of dtypes does not have.",
    .help = "leave that option out",
    .example = R"(# in a vector function
-s = vf.astype(r, m, dtype=pl.DT_FP8E4M3FN, round_mode=pl.VFRoundMode.CAST_FLOOR)
+s = vf.astype(r, m, dtype=pl.DT_FP8E4M3FN))",
    .at_call = [](const Call& call) -> Verdict {
      const std::string problem = call.is_written() ? conversion_problem(call) : "";
      if (problem.empty()) return {};
      return Breach{
          cat("August's conversion from ", call[0].dtype(), " to ", argument(call, "dtype").as<DType>(), " ", problem)};
    }};

const Rule kUnsignedIndices{
    .name = "unsigned-indices",
    .dialects = kAugust,
    .evidence = "A",
    .statement =
        "Signed indices in `vf.scatter` or in `vf.gather` from a tile, or UINT32 ones for a scatter of short elements.",
    .help = "make the indices UINT16 for elements of up to 16 bits, and UINT32 for wider ones",
    .example = R"(# in a vector function
-indices = vf.arange(0, dtype=pl.DT_INT32)
+indices = vf.arange(0, dtype=pl.DT_UINT32)
 s = vf.gather(a, indices, m))",
    .at_call = [](const Call& call) -> Verdict {
      const DType indices = argument(call, "index").dtype();
      const bool is_too_wide = call.op.def->name == "vf.scatter" && width_of(call[1]) <= 2 && width_of(indices) > 2;
      if (call[0].is(Kind::Register) || (is_unsigned(indices) && !is_too_wide)) return {};
      return Breach{cat("August's `", call.op.short_name(), "` does not take these indices of ", indices)};
    }};

const Rule kBlockStoreOffset{
    .name = "block-store-has-no-offset",
    .enforcer = Enforcer::Chip,
    .evidence = "RR",
    .statement =
        "An offset in a `vf.store_align` with `DATA_BLOCK_COPY`. The device takes a fourth argument for the block "
        "stride and drops `block_stride=`, with no message.",
    .help = "write `tile + offset` as the first argument",
    .example = R"(# in a vector function
-vf.store_align(b, r, m, 8, data_copy_mode=pl.DataCopyMode.DATA_BLOCK_COPY, block_stride=2)
+vf.store_align(b + 8, r, m, data_copy_mode=pl.DataCopyMode.DATA_BLOCK_COPY, block_stride=2))",
    .at_call = [](const Call& call) -> Verdict {
      if (!moves_blocks(call)) return {};
      if (!argument(call, "offset").is_none()) return Breach{"the device's store of blocks has no offset"};
      const bool has_fourth = std::ranges::any_of(argument(call, "args").items(), &Operand::is_integer);
      if (!has_fourth || argument(call, "block_stride").is_none()) return {};
      return Breach{
          "a store of blocks has no offset: the device takes the fourth argument for the block stride, and "
          "drops `block_stride`"};
    }};

const Rule kStoreForms{
    .name = "store-with-a-mask",
    .dialects = kAugust,
    .evidence = "A",
    .statement = "A `vf.store_align` of data without a mask, or an interleaving one with an offset or `post_update`.",
    .help = "write vf.store_align(tile + offset, first, second, mask, dist=...)",
    .example = R"(# in a vector function
-vf.store_align(b, r, r, m, 128, dist=pl.StoreDist.INTLV)
+vf.store_align(b + 128, r, r, m, dist=pl.StoreDist.INTLV))",
    .at_call = [](const Call& call) -> Verdict {
      const std::vector<Operand>& rest = argument(call, "args").items();
      if (call[1].is(Kind::Register) &&
          std::ranges::none_of(rest, [](const Operand& each) { return each.is(Kind::Mask); }))
        return Breach{"August's `store_align` needs a mask", "pass a mask after the registers"};
      if (!member(call, "dist").starts_with("INTLV")) return {};
      if (rest.size() == 2 && rest[1].is(Kind::Mask) && !is_passed(call, "post_update")) return {};
      return Breach{"August's interleaving store takes a tile, two registers and a mask, and nothing else"};
    }};

const Rule kLoadForms{
    .name = "load-with-an-offset",
    .dialects = kAugust,
    .evidence = "A",
    .statement = "`vf.load_align` of data with a `dist` but no offset.",
    .help = "pass the offset 0",
    .example = R"(# in a vector function
-s = vf.load_align(a, dist=pl.LoadDist.BRC_B32)
+s = vf.load_align(a, 0, dist=pl.LoadDist.BRC_B32))",
    .at_call = [](const Call& call) -> Verdict {
      const bool is_mask = argument(call, "is_reg").known_integer() == 0;
      if (is_mask || !argument(call, "offset").is_none() || member(call, "dist") == "NORM") return {};
      return Breach{"August's `load_align` takes a `dist` only along with an offset"};
    },
};

const Rule kConstantStrides{
    .name = "constant-stride-keywords",
    .dialects = kAugust,
    .evidence = "A",
    .statement = "A run-time value for the keyword `block_stride` or `repeat_stride`, or for `count` in `vf.load`.",
    .help = "use a constant, or in a store pass the strides by position after the mask",
    .example = R"(# in a vector function
-vf.store_align(b, r, m, data_copy_mode=pl.DataCopyMode.DATA_BLOCK_COPY, block_stride=n)
+vf.store_align(b, r, m, n, data_copy_mode=pl.DataCopyMode.DATA_BLOCK_COPY))",
    .at_call = [](const Call& call) -> Verdict {
      const std::vector<Param>& params = call.op.def->params;
      for (int i = 0; i < std::ssize(params); ++i) {
        const bool is_run_time = call[i].is_value() && call[i].is_scalar() && !call[i].known_integer();
        const bool is_option = params[i].name == "block_stride" || params[i].name == "repeat_stride" ||
                               (params[i].name == "count" && call.op.def->name == "vf.load");
        if (is_run_time && is_option) return Breach{cat("August's compiler needs a constant `", params[i].name, "`")};
      }
      return {};
    },
};

const Rule kWideResult{
    .name = "exp-sub-gives-fp32",
    .dialects = kAugust,
    .evidence = "A",
    .statement = "`vf.exp_sub` of FP16 registers without dtype=pl.DT_FP32.",
    .help = "pass dtype=pl.DT_FP32",
    .example = R"(# in a vector function
 h = vf.astype(r, m, dtype=pl.DT_FP16)
-s = vf.exp_sub(h, h, m)
+s = vf.exp_sub(h, h, m, dtype=pl.DT_FP32))",
    .at_call = [](const Call& call) -> Verdict {
      if (dtype_or(argument(call, "dtype"), call[0].dtype()) == DType::FP32) return {};
      return Breach{"August's `exp_sub` gives only FP32, and must be told so"};
    },
};

const Rule kIntegerCounts{
    .name = "unsqueeze-gives-integers",
    .dialects = kAugust,
    .evidence = "A",
    .statement = "`vf.unsqueeze` without `dtype`, of a mask that was made for floats.",
    .help = "pass an integer `dtype` of the same width",
    .example = R"(# in a vector function
-counts = vf.unsqueeze(m)
+counts = vf.unsqueeze(m, dtype=pl.DT_UINT32))",
    .at_call = [](const Call& call) -> Verdict {
      if (is_integer(dtype_or(argument(call, "dtype"), call[0].dtype()))) return {};
      return Breach{cat("August's `unsqueeze` gives the mask's dtype, and cannot count in ", call[0].dtype())};
    }};

const Rule kStreamFirst{
    .name = "unalign-register-first",
    .dialects = kAugust,
    .evidence = "A",
    .statement = "`vf.load_unalign` with the tile before the unalign register.",
    .help = "pass the unalign register first",
    .example = R"(# in a vector function
 stream = vf.load_unalign_init()
 vf.load_unalign_pre(stream, a)
-s = vf.load_unalign(a, stream)
+s = vf.load_unalign(stream, a))",
    .at_call = [](const Call& call) -> Verdict {
      if (call[0].is(Kind::Stream)) return {};
      return Breach{"August's `load_unalign` takes the unalign register, and then the tile"};
    },
};

const Rule kAddressIndices{
    .name = "address-register-with-indices",
    .dialects = kAugust,
    .evidence = "A",
    .statement = "`vf.create_addr_reg` with strides alone.",
    .help = "pass an index and a stride for each loop",
    .example = R"(# in a vector function
 for i in pl.range(4):
-    offset = vf.create_addr_reg(64, dtype=pl.DT_FP32)
+    offset = vf.create_addr_reg(i, 64, dtype=pl.DT_FP32)
     s = vf.load_align(a, offset))",
    .at_call = [](const Call& call) -> Verdict {
      if (call[0].items().size() % 2 == 0) return {};
      return Breach{"August's `create_addr_reg` takes an index and a stride for each loop"};
    },
};

const Rule kAddressStrides{
    .name = "address-register-with-strides",
    .dialects = kToday,
    .evidence = "P",
    .statement = "`vf.create_addr_reg` with an index for each loop.",
    .help = "pass only the strides",
    .example = R"(# in a vector function
 for i in pl.range(4):
-    offset = vf.create_addr_reg(i, 64, dtype=pl.DT_FP32)
+    offset = vf.create_addr_reg(64, dtype=pl.DT_FP32)
     s = vf.load_align(a, offset))",
    .at_call = [](const Call& call) -> Verdict {
      const std::vector<Operand>&numbers = call[0].items(), &loops = argument(call, "loops").items();
      // Inside enough loops, August's pairs pass for strides.
      const bool starts_with_index = numbers[0].is_value() && std::ranges::any_of(loops, [&](const Operand& each) {
                                       return each.is_value() && each.value() == numbers[0].value();
                                     });
      if (numbers.size() <= loops.size() && !starts_with_index) return {};
      return Breach{"today's `create_addr_reg` takes only a stride for each loop"};
    },
};

}  // namespace tilepipe::vf
