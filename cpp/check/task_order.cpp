#include "check/task_order.h"

#include <algorithm>

#include "machine/block.h"
#include "machine/exec.h"

namespace tilepipe {
namespace {

// For each memory. Forgetting a write can only hide a mistake.
constexpr size_t kRemembered = 64;

// Whether `ahead` belongs to an earlier stage, and to a later task, than `behind`.
bool overtakes(const Module& module, const Event& ahead, const Event& behind) {
  return ahead.stage >= 0 && ahead.stage < behind.stage && ahead.task > behind.task &&
         module.stages[ahead.stage].loop == module.stages[behind.stage].loop;
}

void explain_overtaking(const Module& module, const Event& ahead, const Event& behind, int declaration,
                        Finding& finding) {
  const Stage& producer = module.stages[ahead.stage];
  const Stage& consumer = module.stages[behind.stage];
  const Declaration& buffer = module.declarations[declaration];
  finding.notes.push_back(cat("`", producer.name, "` of task ", ahead.task, " reuses ", name_text(buffer), " before `",
                              consumer.name, "` of task ", behind.task, " is done with it"));
  if (producer.core == consumer.core) {
    const int lead = consumer.delay - producer.delay;
    finding.help = cat("`", producer.name, "` runs ahead of `", consumer.name, "` by ", lead, ", so the buffer needs ",
                       lead + 1, " slots; or lower `preload`");
  } else if (buffer.shares_backward_id) {
    finding.help =
        cat("each pipe of `", consumer.name, "` that uses the group sets its one backward id, so a fast pipe ",
            "answers for a slow one: give `fwd_ids` and `bwd_ids` an id for each slot");
  } else if (producer.delay == 0) {
    finding.help = "give the tile group `bwd_ids`, so that a slot is written only after it has been read";
  } else {
    // Only the stage before the producer, which runs on the consumer's core, holds the producer back.
    const int slots = consumer.delay - module.stages[ahead.stage - 1].delay + 1;
    finding.help = cat("without `bwd_ids` the buffer needs ", slots, " slots; add either, or lower `preload`");
  }
}

}  // namespace

void TaskOrder::accessed(Exec& exec, const MemoryAccess& access) {
  if (access.event.stage < 0 || access.mode == Mode::Atomic) return;
  for (const Span& span : access.spans) check(exec.block(), access, span);
}

void TaskOrder::check(Block& block, const MemoryAccess& access, const Span& span) {
  const Module& module = block.module();
  const Event& event = access.event;
  const int memory = access.matrix.memory, declaration = access.matrix.declaration;
  if (std::ssize(writes_) <= memory) writes_.resize(memory + 1);
  std::vector<Write>& latest = writes_[memory];
  auto overlaps = [&](const Write& write) {
    return write.span.offset < span.end() && span.offset < write.span.end() && first_overlap(write.span, span);
  };
  if (access.mode == Mode::Write) {
    // Stages may share scratch, and compute on padding that the other one left.
    std::erase_if(latest, [&](const Write& write) {
      return (write.declaration == declaration && write.event.stage != event.stage) || overlaps(write);
    });
    if (latest.size() == kRemembered) latest.erase(latest.begin());
    if (module.stages[event.stage].leads) latest.push_back({event, span, declaration});
    return;
  }
  for (const Write& write : latest) {
    if (!overlaps(write) || !overtakes(module, write.event, event)) continue;
    block.findings.report(Code::Race, Severity::Error, write.event, event, [&] {
      Finding finding{.message = cat(name_text(module.declarations[declaration]), " is read for task ", event.task,
                                     " after task ", write.event.task, " has overwritten it"),
                      .places = {event.place("read"), write.event.place("write")}};
      explain_overtaking(module, write.event, event, declaration, finding);
      return finding;
    });
  }
}

void explain_stages(const Module& module, const Event& first, const Event& second, int declaration, Finding& finding) {
  if (first.block != second.block) return;
  const std::string usual_help = finding.help;
  const Declaration& buffer = module.declarations[declaration];
  const bool crosses = kind_of_core(first.core) != kind_of_core(second.core);
  if (overtakes(module, first, second)) {
    explain_overtaking(module, first, second, declaration, finding);
  } else if (overtakes(module, second, first)) {
    explain_overtaking(module, second, first, declaration, finding);
  } else if (crosses && buffer.has_event_ids && module.stages.empty()) {
    finding.notes.push_back(
        cat("the `fwd_ids` and `bwd_ids` at ", line_text(buffer.location), " do nothing without `pipeline=`"));
    finding.help =
        "pass pipeline=pl.pipeline.PipelineConfig(preload=...) to pl.jit, with each step a @pl.pipeline.stage";
  } else if (crosses && first.stage >= 0 && second.stage >= 0 && !buffer.has_event_ids &&
             declaration >= module.parameter_count) {
    finding.help = "make it a tile group with `fwd_ids` and `bwd_ids`, so that the pipeline inserts the events";
  } else if (crosses && first.stage >= 0 && second.stage >= 0 && first.block == second.block &&
             declaration >= module.parameter_count) {
    finding.help = cat("give the group at ", line_text(buffer.location),
                       " both `fwd_ids` and `bwd_ids`, with an id of its own for each slot");
  }
  if (finding.help != usual_help) finding.edits.clear();
}

void explain_shifted_slots(const Declaration& a, const Declaration& b, Finding& finding) {
  if (a.slot < 0 || b.slot < 0 || a.slot == b.slot || (!a.has_event_ids && !b.has_event_ids)) return;
  finding.help = cat("a pipeline guards reused bytes only between slots of one number, and these are slots ", a.slot,
                     " and ", b.slot, ": give both groups the same list of `addrs`, or separate bytes");
  finding.edits.clear();
}

}  // namespace tilepipe
