#include "ir/op_def.h"

#include <stdexcept>

namespace tilepipe {
namespace {

template <class Field>
Param with(Param param, Field Param::* field, Field value) {
  param.*field = value;
  return param;
}

}  // namespace

Param Param::reads() const { return with(*this, &Param::role, Role::Read); }
Param Param::writes() const { return with(*this, &Param::role, Role::Write); }
Param Param::updates() const { return with(*this, &Param::role, Role::ReadWrite); }
Param Param::scratch() const { return with(*this, &Param::role, Role::Scratch); }
Param Param::in(SpaceSet allowed) const { return with(*this, &Param::spaces, allowed); }
Param Param::of(DTypeSet allowed) const { return with(*this, &Param::dtypes, allowed); }
Param Param::or_else(KindSet more) const { return with(*this, &Param::accepts, accepts | more); }
Param Param::also_named(std::string_view other) const { return with(*this, &Param::alias, other); }
Param Param::keyword() const { return with(*this, &Param::is_keyword_only, true); }
Param Param::positional() const { return with(*this, &Param::is_positional_only, true); }
Param Param::variadic() const { return with(*this, &Param::is_variadic, true); }
Param Param::steering() const { return with(*this, &Param::steers, true); }
Param Param::constant() const { return with(*this, &Param::is_constant, true); }
Param Param::supplied(Implicit source) const { return with(*this, &Param::implicit, source); }
Param Param::optional() const { return with(*this, &Param::is_optional, true); }

Param Param::or_early() const { return with(*this, &Param::may_come_early, true); }
Param Param::only_in(DialectSet dialects) const { return with(*this, &Param::exists_in, dialects); }
Param Param::needed_in(DialectSet dialects) const { return with(*this, &Param::required_in, dialects); }
Param Param::by_position(DialectSet dialects) const { return with(*this, &Param::by_position_in, dialects); }
Param Param::by_keyword(DialectSet dialects) const { return with(*this, &Param::by_keyword_in, dialects); }
Param Param::in_august(DTypeSet allowed) const { return with(*this, &Param::august_dtypes, allowed); }
Param Param::on_device(DTypeSet allowed) const { return with(*this, &Param::device_dtypes, allowed); }

Param Param::with_fallback(int64_t value) const {
  Param param = optional();
  param.fallback = value;
  param.fallback_tag = accepts == Kind::Bool ? Operand::Tag::Bool : Operand::Tag::Int;
  if (enum_type != nullptr) param.fallback_tag = Operand::Tag::Enum;
  return param;
}

Operand Param::default_value() const {
  switch (fallback_tag) {
    case Operand::Tag::Bool: return Operand::of_bool(fallback != 0);
    case Operand::Tag::Int: return fallback;
    case Operand::Tag::Enum: return Operand::of_enum(*enum_type, static_cast<int>(fallback));
    default: return {};
  }
}

namespace param {
// August's parser looks for tiles and tensors among the positional arguments.
Param tile(std::string_view name) { return Param{name, Kind::Tile}.by_position(kAugust); }
Param group(std::string_view name) { return {name, Kind::Group}; }
Param tensor(std::string_view name) { return Param{name, Kind::Tensor}.by_position(kAugust); }
Param pointer(std::string_view name) { return {name, Kind::Pointer}; }
Param integer(std::string_view name) { return {name, Kind::Integer}; }
Param integers(std::string_view name) { return {name, Kind::Integers}; }
Param scalar(std::string_view name) { return {name, {Kind::Integer, Kind::Float, Kind::Bool}}; }
Param flag(std::string_view name) { return Param{name, Kind::Bool}.constant(); }
Param string(std::string_view name) { return {name, Kind::String}; }
Param choice(std::string_view name, const EnumDef& type) {
  return {.name = name, .accepts = Kind::Enum, .enum_type = &type};
}
Param dtype(std::string_view name) { return choice(name, dtype_enum()); }
Param anything(std::string_view name) { return {name, Kind::Anything}; }
}  // namespace param

Registry& Registry::global() {
  static Registry registry;
  return registry;
}

void Registry::add(OpDef def) {
  for (const Param& param : def.params) {
    if (param.enum_type != nullptr) add(*param.enum_type);
    if (param.role == Role::Scratch) def.traits = def.traits | Trait::HasScratch;
  }
  if (def.scopes.empty()) def.scopes = family_scopes_;
  const auto [entry, is_new] = ops_.emplace(def.name, std::move(def));
  if (!is_new) throw std::logic_error(cat("two records of ", entry->first));
  constructs_[entry->second.construct] = &entry->second;
}

void Registry::add(const EnumDef& def) {
  if (enums_.emplace(def.name, &def).first->second != &def) throw std::logic_error(cat("two enums ", def.name));
}

const OpDef& Registry::get(std::string_view name) const {
  const auto found = ops_.find(name);
  if (found == ops_.end()) throw std::logic_error(cat("no operation ", name));
  return found->second;
}

const OpDef& Registry::get(Construct construct) const { return *constructs_.at(construct); }

}  // namespace tilepipe
