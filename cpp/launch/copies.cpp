#include "launch/copies.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "machine/memory.h"

namespace tilepipe {
namespace {

// A copy starts as far into a cache line as its original, so that its elements are aligned alike.
constexpr int64_t kLineBytes = 64;

// By buffer. Those that are not copied have none.
std::vector<int64_t> sizes_of(const std::vector<Argument>& arguments, const GlobalMemory& memory) {
  std::vector<int64_t> sizes(arguments.size());
  for (int i = 0; i < std::ssize(arguments); ++i) {
    const auto [buffer, span] = memory.range_of(i, Span::range(0, arguments[i].bytes));
    if (memory.may_change(i)) sizes[buffer] = std::max(sizes[buffer], span.end());
  }
  return sizes;
}

}  // namespace

ArgumentCopies::ArgumentCopies(std::vector<Argument> originals, const std::vector<bool>& chosen)
    : arguments(std::move(originals)), storage_(arguments.size()) {
  const GlobalMemory memory(arguments, chosen);
  const std::vector<int64_t> sizes = sizes_of(arguments, memory);
  std::vector<std::byte*> copies(arguments.size());
  for (size_t buffer = 0; buffer < sizes.size(); ++buffer) {
    if (sizes[buffer] == 0) continue;
    const std::byte* original = arguments[buffer].data;
    copies[buffer] =
        storage_[buffer].reserve(sizes[buffer] + kLineBytes) + std::bit_cast<uintptr_t>(original) % kLineBytes;
    std::copy_n(original, sizes[buffer], copies[buffer]);
  }
  for (int i = 0; i < std::ssize(arguments); ++i) {
    const auto [buffer, span] = memory.range_of(i, {});
    if (copies[buffer] == nullptr) continue;
    arguments[i].moved_by +=
        std::bit_cast<intptr_t>(copies[buffer] + span.offset) - std::bit_cast<intptr_t>(arguments[i].data);
    arguments[i].data = copies[buffer] + span.offset;
  }
}

int64_t ArgumentCopies::bytes_for(const std::vector<Argument>& originals, const std::vector<bool>& chosen) {
  const std::vector<int64_t> sizes = sizes_of(originals, GlobalMemory(originals, chosen));
  return std::reduce(sizes.begin(), sizes.end());
}

}  // namespace tilepipe
