// Applies the portability rules that depend on run-time values.
#pragma once

#include "ir/portability.h"
#include "machine/block.h"
#include "machine/exec.h"

namespace tilepipe {

class PortabilityRules : public Observer {
 public:
  PortabilityRules() : Observer({Topic::Operations, Topic::Shortcuts}) {}

  void operation_ended(Exec& exec, bool completed) override try {
    if (!completed || !exec.site.has_running_rules) return;
    FindingLog& findings = exec.block().findings;
    for (const Rule* rule : exec.op().def->rules) {
      if (rule->while_running == nullptr || !rule->dialects.has(exec.module().dialect)) continue;
      // A kernel that breaks a rule in its inner loop must not pay for the message each time.
      if (findings.has_breach(*rule, exec.site)) continue;
      if (Verdict verdict = rule->while_running(exec))
        findings.report_breach(*rule, std::move(*verdict), exec.site, exec.event.block);
    }
  } catch (const Fault&) {  // NOLINT(bugprone-empty-catch): a rule has met an unassigned operand, and reported it
  }
};

}  // namespace tilepipe
