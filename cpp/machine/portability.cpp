// Applies the portability rules that depend on run-time values.
#include "ir/portability.h"

#include <algorithm>

#include "machine/block.h"
#include "machine/exec.h"

namespace tilepipe {
namespace {

FindingLog::Key key_for(const Rule& rule, const Site& site) {
  const Rules& rules = site.op->def->rules;
  const auto variant = static_cast<int>(std::ranges::find(rules, &rule) - rules.begin());
  return {Code::NotPortable, Severity::Warning, &site, &site, variant};
}

void log_breach(Block& block, const Rule& rule, Breach breach, const Site& site, int block_index) {
  Finding& finding = block.findings.find(key_for(rule, site), block_index);
  if (finding.count > 0) return;
  finding = finding_for(rule, std::move(breach), site.op->location);
}

}  // namespace

void Exec::judge_portability() {
  if (op().is_implied) return;
  for (const Rule* rule : op().def->rules) {
    if (rule->while_running == nullptr || !rule->dialects.has(module().dialect)) continue;
    // A kernel that breaks a rule in its inner loop must not pay for the message each time.
    if (block().findings.contains(key_for(*rule, site))) continue;
    if (Verdict verdict = rule->while_running(*this))
      log_breach(block(), *rule, std::move(*verdict), site, event.block);
  }
}

void Exec::report(const Rule& rule, std::string message, const Site* at) const {
  if (block().checks() && rule.dialects.has(module().dialect))
    log_breach(block(), rule, {std::move(message)}, at != nullptr ? *at : site, event.block);
}

}  // namespace tilepipe
