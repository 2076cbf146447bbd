#include "launch/trial.h"

#include <algorithm>
#include <map>

namespace tilepipe {

LaunchResult launch_on_copies(const Program& program, std::vector<Argument> arguments, LaunchOptions options,
                              std::vector<ArgumentMarks> marks) {
  // Arguments that overlap share a buffer, and so do their copies.
  const GlobalMemory memory(arguments, program.may_write);
  std::map<int, int64_t> sizes;
  for (int i = 0; i < std::ssize(arguments); ++i) {
    const auto [buffer, span] = memory.range_of(i, Span::range(0, arguments[i].bytes));
    if (memory.may_change(i)) sizes[buffer] = std::max(sizes[buffer], span.end());
  }
  std::map<int, AlignedBuffer> storage;
  std::map<int, std::byte*> copies;
  for (const auto& [buffer, size] : sizes) {
    copies[buffer] = storage[buffer].reserve(size);
    std::copy_n(arguments[buffer].data, size, copies[buffer]);
  }
  for (int i = 0; i < std::ssize(arguments); ++i) {
    const auto [buffer, span] = memory.range_of(i, {});
    if (memory.may_change(i)) arguments[i].data = copies[buffer] + span.offset;
  }

  std::map<StorageMarks*, std::unique_ptr<StorageMarks>> copied_marks;
  for (ArgumentMarks& each : marks) {
    if (each.storage == nullptr) continue;
    std::unique_ptr<StorageMarks>& copy = copied_marks[each.storage];
    if (!copy) copy = each.storage->clone();
    each.storage = copy.get();
  }
  options.printout = std::make_shared<Printout>();
  return launch(program, arguments, options, {}, marks);
}

}  // namespace tilepipe
