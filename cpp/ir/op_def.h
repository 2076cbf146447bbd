// The one record of each operation. The builder, the passes, the machine, the observers and Python all read it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/cost.h"
#include "ir/dialect.h"
#include "ir/operand.h"
#include "ir/traits.h"

namespace tilepipe {

class Call;
class Exec;
class Provenance;
struct Frame;
struct Instruction;
struct Op;
struct Rule;
namespace simt {
class ThreadBlock;
}
namespace vf {
struct SweepForm;
}

// Runs one decoded instruction and returns the next, or null to leave the interpreter.
using Handler = const Instruction* (*)(Frame& frame, const Instruction* instruction);

// Runs one instruction for all the SIMT threads that stand at it. Returns false, having changed nothing that they can
// see, if they must run its Handler one by one instead, as to report a fault.
using CrowdHandler = bool (*)(simt::ThreadBlock& team, const Instruction& instruction);

// A `decode` or `decode_crowd` hook for an operation that has only one handler.
template <auto handler>
decltype(handler) always(const Op& /*op*/) {
  return handler;
}

enum class Role : uint8_t {
  // The operation does not touch the operand's memory.
  None,
  Read,
  Write,
  ReadWrite,
  // The device may use it as scratch: auto mutex locks it, though Tilepipe leaves its bytes alone.
  Scratch,
};

// What the front end passes for a parameter that the user leaves out, taken from the code around the call.
enum class Implicit : uint8_t { No, Target, TargetIfMerging, TargetIsRegister, LoopCounters };

struct Param {
  std::string_view name;
  KindSet accepts;
  Role role = Role::None;
  SpaceSet spaces = SpaceSet::all();
  DTypeSet dtypes = DTypeSet::all();
  const EnumDef* enum_type = nullptr;
  // The name that another release of the language gives it.
  std::string_view alias;
  bool is_optional = false;
  bool is_keyword_only = false;
  bool is_positional_only = false;
  // Takes the remaining positional arguments, as a list.
  bool is_variadic = false;
  // Must be known at compile time.
  bool is_constant = false;
  // In a vector function: it says which lanes are used, and gives no data.
  bool steers = false;
  // An enum that may also be passed in the position of the parameter before it, which then takes the next.
  bool may_come_early = false;
  Implicit implicit = Implicit::No;
  // The default of an optional parameter. The default is None if the tag is None.
  Operand::Tag fallback_tag = Operand::Tag::None;
  int64_t fallback = 0;

  // Where the device asks more than Tilepipe does. See ir/parameter_rules.cpp.
  DialectSet exists_in = kEveryDialect;
  DialectSet required_in;
  DialectSet by_position_in;
  DialectSet by_keyword_in;
  DTypeSet august_dtypes = DTypeSet::all();
  DTypeSet device_dtypes = DTypeSet::all();

  Param reads() const;
  Param writes() const;
  Param updates() const;
  Param scratch() const;
  Param in(SpaceSet allowed) const;
  Param of(DTypeSet allowed) const;
  Param or_else(KindSet more) const;
  Param also_named(std::string_view other) const;
  Param keyword() const;
  Param positional() const;
  Param variadic() const;
  Param constant() const;
  Param steering() const;
  Param or_early() const;
  Param supplied(Implicit source) const;
  // Defaults to None.
  Param optional() const;
  // Defaults to an integer, a bool or an enum's member, as the parameter takes.
  template <class T>
  Param defaults_to(T value) const {
    return with_fallback(static_cast<int64_t>(value));
  }
  Param with_fallback(int64_t value) const;

  Param only_in(DialectSet dialects) const;
  Param needed_in(DialectSet dialects) const;
  Param by_position(DialectSet dialects = kEveryDialect) const;
  Param by_keyword(DialectSet dialects = kEveryDialect) const;
  Param in_august(DTypeSet allowed) const;
  Param on_device(DTypeSet allowed) const;

  Operand default_value() const;
  bool may_write() const { return role == Role::Write || role == Role::ReadWrite; }
};

namespace param {
Param tile(std::string_view name);
Param group(std::string_view name);
Param tensor(std::string_view name);
Param pointer(std::string_view name);
Param integer(std::string_view name);
Param integers(std::string_view name);
// An integer, a float or a bool.
Param scalar(std::string_view name);
// A compile-time bool.
Param flag(std::string_view name);
Param string(std::string_view name);
Param choice(std::string_view name, const EnumDef& type);
Param dtype(std::string_view name);
Param anything(std::string_view name);
}  // namespace param

// How undefined data passes from what an operation reads to what it writes.
enum class Flow : uint8_t {
  // What it writes is defined.
  None,
  // Element by element, without or with arithmetic.
  Copy,
  Lanewise,
  // From each row to a column, or from each column to a row.
  Reduce,
  Matmul,
  // From each element to its bit in a mask, and back.
  ToBits,
  FromBits,
  // By the operation's own rule.
  Custom,
};

using Rules = std::vector<const Rule*>;

// The record of an operation. One hook gives its meaning: `expand`, `decode` or `run`. Control flow needs none.
struct OpDef {
  // "add" is pl.add and "system.bar_all" is pl.system.bar_all. The prefix of a Kind, such as "group.", makes a
  // method or an operator of that kind of value. "ir." is for the compiler alone.
  std::string_view name;
  // One sentence.
  std::string_view doc;
  std::vector<Param> params;
  CoreSet cores = kAnyCore;
  // Operations on S run as they are issued. `verify` may choose another pipe.
  Pipe pipe = Pipe::S;
  Flow flow = Flow::None;
  Cost cost = Cost::Scalar;
  Construct construct = Construct::None;
  SyncKind sync = SyncKind::None;
  Traits traits;
  // Where it can be used. If this is left empty, its Family decides.
  ScopeSet scopes;
  // For an operation that runs its region as a routine of its own: the kind of code in that region.
  Scope body = Scope::Kernel;
  // The record that takes its place in a SIMT function, if any.
  std::string_view in_threads;
  // An attribute, such as `shape`: evaluated when it is named, not when it is called.
  bool is_property = false;
  // Tells apart the operations that share their hooks.
  int variant = 0;

  // If the arguments ask for another operation of the same name, as with a convolution tile: emits that one instead.
  std::optional<Operand> (*delegate)(Call& call) = nullptr;
  // Checks what the parameters cannot say, and declares results.
  void (*verify)(Call& call) = nullptr;
  // Checks that need the whole function. Only for operations that are not inside a run-time branch.
  void (*verify_late)(const Op& op, const Provenance& provenance) = nullptr;
  // Emits other operations in its place, and returns the result.
  Operand (*expand)(Call& call) = nullptr;
  // For operations so frequent that they need a handler of their own. See Instruction for their operands. Beside `run`,
  // it gives a short path: see machine/shortcuts.h.
  Handler (*decode)(const Op& op) = nullptr;
  // Optional, in a SIMT function: a faster way to the same meaning. It may give null.
  CrowdHandler (*decode_crowd)(const Op& op) = nullptr;
  // Optional, in a vector function: the same for many iterations of a loop.
  vf::SweepForm (*decode_sweep)(const Op& op) = nullptr;
  // Whether the operation may start; its pipe waits until then. If `why_not` is given, explains the wait instead.
  bool (*gate)(Exec& exec, std::string* why_not) = nullptr;
  void (*run)(Exec& exec) = nullptr;

  // Portability rules: the forms that Tilepipe carries out and the device does not.
  Rules rules;

  // Whether only the compiler calls it.
  bool is_internal() const { return name.starts_with("ir."); }
  // "add", and "bar_all" for "system.bar_all".
  std::string_view short_name() const { return name.substr(name.find('.') + 1); }
};

// Whether a portability rule of the record is checked after each execution.
bool has_running_rules(const OpDef& def);

class Registry {
 public:
  static Registry& global();

  void add(OpDef def);
  // The enum must outlive the registry.
  void add(const EnumDef& def);

  // Each throws std::logic_error if there is none.
  const OpDef& get(std::string_view name) const;
  const OpDef& get(Construct construct) const;
  const std::map<std::string_view, OpDef>& ops() const { return ops_; }
  const std::map<std::string_view, const EnumDef*>& enums() const { return enums_; }

 private:
  friend struct Family;
  ScopeSet family_scopes_;
  std::map<Construct, const OpDef*> constructs_;
  std::map<std::string_view, OpDef> ops_;
  std::map<std::string_view, const EnumDef*> enums_;
};

// Each file of operations defines one of these, which registers them as the library loads. The enums that their
// parameters name are registered with them.
struct Family {
  explicit Family(void (*define)(Registry& registry)) : Family(Scope::Kernel, define) {}
  Family(ScopeSet scopes, void (*define)(Registry& registry)) {
    Registry::global().family_scopes_ = scopes;
    define(Registry::global());
  }
};

}  // namespace tilepipe
