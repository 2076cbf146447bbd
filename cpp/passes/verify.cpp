#include "passes/passes.h"

namespace tilepipe {
namespace {

// What lies in a run-time branch may never run, so it is judged only if it does. Returns whether the code that follows
// is still certain to be reached.
bool verify_certain(const Region& region, const Provenance& provenance) {
  for (const Op& op : region.ops) {
    if (op.def->verify_late != nullptr) op.def->verify_late(op, provenance);
    bool is_certain = !op.is("ir.if");
    if (op.is("ir.for")) {
      const auto start = op.args[1].known_integer();
      const auto stop = op.args[2].known_integer();
      is_certain = start && stop && *start < *stop && op.args[3].known_integer().value_or(0) > 0;
    }
    bool exits = op.is("ir.exit");
    for (const RegionRef& inner : op.regions) {
      if (is_certain) {
        exits = !verify_certain(*inner, provenance) || exits;
      } else {
        walk(*inner, [&](const Op& nested) { exits = exits || nested.is("ir.exit"); });
      }
    }
    if (exits) return false;
  }
  return true;
}

}  // namespace

void verify(const Function& function, const Provenance& provenance) { verify_certain(*function.body, provenance); }

}  // namespace tilepipe
