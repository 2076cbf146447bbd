#include "ir/portability.h"

#include <algorithm>
#include <array>

namespace tilepipe {
namespace {

bool is_same_line(const Location& first, const Location& second) {
  return first.line == second.line && first.file == second.file;
}

bool has_same_calls(const LocationRef& first, const LocationRef& second) {
  if (!first || !second) return first == second;
  return is_same_line(*first, *second) && has_same_calls(first->caller, second->caller);
}

void add_finding(Module& module, const Rule& rule, Verdict verdict, const LocationRef& location) {
  if (verdict) add_portability_finding(module, finding_for(rule, std::move(*verdict), location));
}

}  // namespace

std::string_view name_of(Enforcer enforcer) {
  constexpr std::array<std::string_view, 3> kNames{"compiler", "C++ build", "chip"};
  return kNames.at(static_cast<int>(enforcer));
}

Survey::Survey(const Module& module, const Function& function)
    : module(module), function(function), provenance(module, function), definitions_(function.values.size()) {
  walk(*function.body, [&](const Op& op) {
    for (Value result : op.results) definitions_[result->id] = &op;
  });
}

int index_of(const Op& op, std::string_view name) {
  int index = 0;
  while (op.def->params.at(index).name != name) ++index;
  return index;
}

Finding finding_for(const Rule& rule, Breach breach, const LocationRef& location) {
  std::string help = breach.help.empty() ? std::string(rule.help) : std::move(breach.help);
  if (breach.is_fine_in_august || (rule.dialects == kToday && !rule.is_about_later_form))
    help += cat("; ", kOlderDialect);
  return {.code = Code::NotPortable,
          .severity = Severity::Warning,
          .message = std::move(breach.message),
          .help = std::move(help),
          .places = {{breach.location ? breach.location : location}},
          .notes = {cat("rule ", rule.name, ", enforced by the ", rule.enforcer)}};
}

void add_portability_finding(Module& module, Finding finding) {
  // Code outside the sections is built for each kind of core, and a helper for each of its calls. A comment can
  // silence one call, so some of those stay apart.
  constexpr int kMostCalls = 16;
  const LocationRef& place = finding.places[0].location;
  int calls = 0;
  for (const Finding& earlier : module.findings) {
    const LocationRef& other = earlier.places[0].location;
    if (!is_same_line(*other, *place) || earlier.message != finding.message) continue;
    if (has_same_calls(other, place) || ++calls == kMostCalls) return;
  }
  module.findings.push_back(std::move(finding));
}

void report_breach(Module& module, const Rule& rule, std::string message, const LocationRef& location) {
  if (rule.dialects.has(module.dialect)) add_finding(module, rule, Breach{std::move(message)}, location);
}

void judge_call(const Call& call) {
  auto apply = [&](const Rule* rule) {
    if (rule->at_call != nullptr && rule->dialects.has(call.dialect()))
      add_finding(call.builder.module(), *rule, rule->at_call(call), call.op.location);
  };
  std::ranges::for_each(parameter_rules(), apply);
  std::ranges::for_each(call.op.def->rules, apply);
}

void judge_function(Module& module, const Function& function) {
  const Survey survey(module, function);
  walk(*function.body, [&](const Op& op) {
    if (op.is_implied) return;
    for (const Rule* rule : op.def->rules) {
      if (rule->in_function != nullptr && rule->dialects.has(module.dialect))
        add_finding(module, *rule, rule->in_function(op, survey), op.location);
    }
  });
}

bool has_running_rules(const OpDef& def) {
  return std::ranges::any_of(def.rules, [](const Rule* rule) { return rule->while_running != nullptr; });
}

}  // namespace tilepipe
