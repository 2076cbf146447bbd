// The marks of an automatic pipeline. passes/pipeline.cpp gives their meaning.
#include "ir/builder.h"
#include "ir/pass_rules.h"
#include "machine/exec.h"

namespace tilepipe {
namespace {

using namespace param;

const Instruction* enter_stage(Frame& frame, const Instruction* instruction) {
  frame.core->stage = static_cast<int16_t>(frame.slots[instruction->slot[0]]);
  frame.core->task = static_cast<int32_t>(frame.slots[instruction->slot[1]]);
  return instruction + 1;
}

const Family family([](Registry& registry) {
  registry.add({.name = "ir.stage",
                .params = {string("name"), integer("preload").or_else(Kind::Integers).constant()},
                .construct = Construct::Stage,
                .rules = {&kAdjacentStages, &kSlotsForPreload, &kPipelinesInOneLoop, &kReusedAlike}});
  registry.add({.name = "ir.task", .params = {integers("loops")}, .construct = Construct::Task});
  registry.add(
      {.name = "ir.enter_stage", .params = {integer("stage"), integer("task")}, .decode = always<enter_stage>});
});

}  // namespace
}  // namespace tilepipe
