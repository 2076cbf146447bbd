#include "ir/signature.h"

#include <algorithm>
#include <utility>

namespace tilepipe {
namespace {

bool matches(const Param& param, const Operand& operand, Scope scope) {
  KindSet accepts = param.accepts;
  // A `simd_tile` function converts any scalar to the dtype of its tiles.
  if (scope == Scope::TileFunction && accepts.has(Kind::Float)) accepts = accepts | Kind::Bool;
  if (accepts.has(Kind::Anything)) return true;
  if (operand.is_scalar()) {
    if (operand.dtype() == DType::Bool) return accepts.has(Kind::Bool);
    return accepts.has(is_float(operand.dtype()) ? Kind::Float : Kind::Integer);
  }
  switch (operand.tag()) {
    case Operand::Tag::None: return param.is_optional;
    case Operand::Tag::String: return accepts.has(Kind::String);
    case Operand::Tag::Enum: return operand.enum_type() == param.enum_type;
    case Operand::Tag::TileType: return accepts.has(Kind::TileType);
    case Operand::Tag::Value: return accepts.has(operand.type().kind);
    case Operand::Tag::List: return accepts.has(Kind::List) || accepts.has(Kind::Integers);
    default: return false;
  }
}

void check_operand(const Call& call, int index, const Operand& operand) {
  const Param& param = call.op.def->params[index];
  auto wrong = [&](Code code, const std::string& wanted, const Operand& given, std::string help = {}) {
    call.fail(code, cat("needs `", param.name, "` to be ", wanted, ", not ", given.describe()), std::move(help));
  };
  if (!matches(param, operand, call.builder.scope)) {
    wrong(Code::TypeMismatch,
          param.accepts == Kind::Enum ? cat("a pl.", param.enum_type->name) : param.accepts.text(noun_of), operand,
          operand.is(Kind::Group) ? "take a tile from the group with .current(), .next() or [i]" : "");
  }
  if (operand.is_list() && param.accepts.has(Kind::Integers)) {
    for (const Operand& item : operand.items()) {
      if (!item.is_integer()) wrong(Code::TypeMismatch, "made of integers", item);
    }
  }
  if (param.is_constant) {
    for_each_leaf(operand, [&](const Operand& leaf) {
      if (leaf.is_value() && !leaf.value()->constant) wrong(Code::InvalidArgument, "known at compile time", leaf);
    });
  }
  if ((operand.is(Kind::Tile) || operand.is(Kind::Group)) && !param.spaces.has(operand.tile().space)) {
    wrong(Code::MemorySpace, cat("in MemorySpace.", param.spaces.text()), operand);
  }
  const bool has_elements = operand.is_value() && !operand.is_scalar();
  if ((has_elements && !param.dtypes.has(operand.dtype())) ||
      (operand.enum_type() == &dtype_enum() && !param.dtypes.has(operand.as<DType>()))) {
    wrong(Code::DTypeMismatch, param.dtypes.text(), operand);
  }
}

}  // namespace

void bind_arguments(Call& call, std::vector<Operand> positional, Keywords keywords) {
  const OpDef& def = *call.op.def;
  const std::vector<Param>& params = def.params;
  std::vector<Operand>& args = call.op.args;
  auto misuse = [&](const std::string& message) {
    call.fail(Code::InvalidArgument, message, cat("call it as ", signature_text(def)));
  };

  args.resize(params.size());
  call.passing.resize(params.size(), Passed::No);
  auto is_bound = [&](ptrdiff_t i) { return call.passing[i] != Passed::No; };
  auto next = positional.begin();
  for (size_t i = 0; i < params.size() && !params[i].is_keyword_only; ++i) {
    if (params[i].is_variadic) {
      args[i] = std::vector<Operand>(next, positional.end());
      next = positional.end();
    } else if (next != positional.end()) {
      args[i] = std::move(*next++);
    } else {
      continue;
    }
    call.passing[i] = Passed::ByPosition;
  }
  if (next != positional.end()) {
    misuse(cat("takes at most ", next - positional.begin(), " positional arguments, not ", positional.size()));
  }
  for (size_t i = 1; i < params.size(); ++i) {
    if (!params[i].may_come_early || args[i - 1].enum_type() != params[i].enum_type) continue;
    std::swap(args[i - 1], args[i]);
    call.passing[i - 1] = std::exchange(call.passing[i], Passed::Early);
  }
  for (auto& keyword : keywords) {
    const std::string& name = keyword.first;
    const auto found =
        std::ranges::find_if(params, [&](const Param& param) { return param.name == name || param.alias == name; });
    if (found == params.end() || found->is_variadic) misuse(cat("got an unexpected keyword argument `", name, "`"));
    if (found->is_positional_only) misuse(cat("takes `", name, "` only by position"));
    const auto i = found - params.begin();
    if (is_bound(i)) misuse(cat("got `", name, "` twice"));
    args[i] = std::move(keyword.second);
    call.passing[i] = Passed::ByKeyword;
  }
  for (int i = 0; i < static_cast<int>(params.size()); ++i) {
    if (!is_bound(i) && !params[i].is_optional) misuse(cat("is missing its argument `", params[i].name, "`"));
    if (args[i].is_none()) args[i] = params[i].default_value();
    if (!params[i].is_variadic) {
      check_operand(call, i, args[i]);
      continue;
    }
    for (const Operand& item : args[i].items()) check_operand(call, i, item);
  }
}

std::string signature_text(const OpDef& def) {
  std::vector<std::string> parts;
  bool starred = false;
  for (const Param& param : def.params) {
    if (param.is_keyword_only && !starred) parts.emplace_back("*");
    starred = starred || param.is_keyword_only || param.is_variadic;
    std::string part = cat(param.is_variadic ? "*" : "", param.name);
    if (param.is_optional)
      part += "=" + (param.fallback_tag == Operand::Tag::Int ? cat(param.fallback) : param.default_value().describe());
    parts.push_back(std::move(part));
    if (param.is_positional_only) parts.emplace_back("/");
  }
  return cat(def.short_name(), "(", join(parts, ", "), ")");
}

}  // namespace tilepipe
