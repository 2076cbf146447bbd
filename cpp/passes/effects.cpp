#include "passes/passes.h"

namespace tilepipe {
namespace {

// Calls visit(param, value) for each tensor and pointer whose memory the operation touches.
template <class Visit>
void for_each_global_operand(const Op& op, Visit visit) {
  for (size_t i = 0; i < op.args.size(); ++i) {
    const Param& param = op.def->params[i];
    if (param.role == Role::None) continue;
    for_each_leaf(op.args[i], [&](const Operand& leaf) {
      if (leaf.is(Kind::Tensor) || leaf.is(Kind::Pointer)) visit(param, leaf.value());
    });
  }
}

}  // namespace

void summarise_effects(const Function& function, const Provenance& provenance, Program& program) {
  walk(*function.body, [&](const Op& op) {
    if (op.is(Construct::Section)) program.has_sections = true;
    for_each_global_operand(op, [&](const Param& param, Value value) {
      for (const int argument : provenance.declarations(value)) {
        if (op.has(Trait::OpensList)) program.is_list.at(argument) = true;
        if (param.may_write()) program.may_write.at(argument) = true;
        if (param.role != Role::Write || op.has(Trait::Atomic)) program.may_read.at(argument) = true;
      }
    });
  });
}

}  // namespace tilepipe
