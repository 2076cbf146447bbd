// Rules for the forms that Tilepipe carries out but the device refuses, or does differently. A record lists those that
// concern its operands. Each breach is a `not-portable` warning, and docs/portability.md is made from the rules.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "ir/builder.h"
#include "ir/provenance.h"

namespace tilepipe {

// What enforces a rule on the device: its parser and code generator, the C++ build that follows, or the chip.
enum class Enforcer : uint8_t { Compiler, Build, Chip };
std::string_view name_of(Enforcer enforcer);

struct Breach {
  std::string message;
  // Replaces the rule's help, where the portable spelling can be given more exactly.
  std::string help;
  // If the fault lies on another line than the operation's.
  LocationRef location;
  // For a rule of both dialects: whether this is a spelling of August's, so that the older dialect is a cure too.
  bool is_fine_in_august = false;
};
using Verdict = std::optional<Breach>;

// A whole function, for the rules that look beyond one call.
class Survey {
 public:
  Survey(const Module& module, const Function& function);

  // Null for a variable or a parameter.
  const Op* definition(Value value) const { return definitions_[value->id]; }

  const Module& module;
  const Function& function;
  const Provenance provenance;

 private:
  std::vector<const Op*> definitions_;
};

struct Rule {
  std::string_view name;
  Enforcer enforcer = Enforcer::Compiler;
  DialectSet dialects = kEveryDialect;
  // The help of a rule of today alone also names the older dialect, unless August lacks what the rule is about.
  bool is_about_later_form = false;
  // Letters that docs/portability.md explains.
  std::string_view evidence;
  // What is not portable, in a sentence or two.
  std::string_view statement;
  // The portable spelling.
  std::string_view help;
  // Both forms, as a diff. See tools/generate/rule_examples.py.
  std::string_view example;

  // Most rules have one of these checks. `call` has the arguments as they were written, and has passed `verify`.
  Verdict (*at_call)(const Call& call) = nullptr;
  Verdict (*in_function)(const Op& op, const Survey& survey) = nullptr;
  // After each execution that ends without a fault, if checks are on.
  Verdict (*while_running)(Exec& exec) = nullptr;
};

// The rules of every record, which the fields of its parameters feed.
std::span<const Rule* const> parameter_rules();

// The position of a named parameter, which the operation must have.
int index_of(const Op& op, std::string_view name);
inline const Operand& argument(const Call& call, std::string_view name) { return call[index_of(call.op, name)]; }

Finding finding_for(const Rule& rule, Breach breach, const LocationRef& location);

// Each adds its findings to the module, which keeps one of those that are alike.
void add_portability_finding(Module& module, Finding finding);
// For a rule that only a pass can judge. A record must list it all the same.
void report_breach(Module& module, const Rule& rule, std::string message, const LocationRef& location);
void judge_call(const Call& call);
void judge_function(Module& module, const Function& function);

}  // namespace tilepipe
