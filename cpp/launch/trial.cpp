#include "launch/trial.h"

#include <map>

#include "launch/copies.h"

namespace tilepipe {

LaunchResult launch_on_copies(const Program& program, std::vector<Argument> arguments, LaunchOptions options,
                              std::vector<ArgumentMarks> marks) {
  const ArgumentCopies copies(std::move(arguments), program.may_write);
  std::map<StorageMarks*, std::unique_ptr<StorageMarks>> copied_marks;
  for (ArgumentMarks& each : marks) {
    if (each.storage == nullptr) continue;
    std::unique_ptr<StorageMarks>& copy = copied_marks[each.storage];
    if (!copy) copy = each.storage->clone();
    each.storage = copy.get();
  }
  options.printout = std::make_shared<Printout>();
  return launch(program, copies.arguments, options, {}, marks);
}

}  // namespace tilepipe
