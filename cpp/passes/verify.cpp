#include <algorithm>
#include <set>

#include "passes/passes.h"

namespace tilepipe {
namespace {

// What lies in a run-time branch may never run, so it is judged only if it does. So is what follows an exit.
void verify_certain(const Region& region, const Provenance& provenance) {
  for (const Op& op : region.ops) {
    if (op.def->verify_late != nullptr) op.def->verify_late(op, provenance);
    bool is_certain = !op.is(Construct::If);
    if (op.is(Construct::For)) {
      const auto start = op.args[1].known_integer();
      const auto stop = op.args[2].known_integer();
      is_certain = start && stop && *start < *stop && op.args[3].known_integer().value_or(0) > 0;
    }
    std::set<int64_t> exits;
    std::set<int64_t> ended;
    auto note = [&](const Op& each) {
      if (each.is(Construct::Exit)) exits.insert(each.label());
      if (each.has_label()) ended.insert(each.label());
    };
    note(op);
    for (const RegionRef& inner : op.regions) {
      if (is_certain) verify_certain(*inner, provenance);
      walk(*inner, note);
    }
    // The `return` of a helper, or a `break`, stays within the operation that it ends.
    if (!std::ranges::includes(ended, exits)) return;
  }
}

}  // namespace

void verify(const Function& function, const Provenance& provenance) { verify_certain(*function.body, provenance); }

}  // namespace tilepipe
