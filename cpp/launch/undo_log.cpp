#include "launch/undo_log.h"

#include <algorithm>

#include "support/integers.h"

namespace tilepipe {
namespace {

constexpr int64_t kPageBytes = 4096;
// Beyond this, the copy would slow down every launch that works in place.
constexpr int64_t kMaxSavedBytes = 16 << 20;

}  // namespace

UndoLog::UndoLog(const LaunchState& launch)
    : Observer({Topic::Accesses, Topic::Threads}), launch_(launch), buffers_(launch.arguments.size()) {
  for (int argument = 0; argument < std::ssize(buffers_); ++argument) {
    const auto [buffer, span] = launch.memory.range_of(argument, Span::range(0, launch.arguments[argument].bytes));
    buffers_[buffer].size = std::max(buffers_[buffer].size, span.end());
  }
  for (int argument = 0; argument < std::ssize(buffers_); ++argument) {
    if (!launch.program.may_read[argument] || !launch.memory.may_change(argument)) continue;
    Buffer& buffer = buffers_[launch.memory.range_of(argument, {}).buffer];
    buffer.is_saved = std::vector<std::atomic<bool>>(ceil_div(buffer.size, kPageBytes));
    is_needed_ = true;
  }
}

void UndoLog::accessed(Exec& /*exec*/, const MemoryAccess& access) {
  if (access.mode == Mode::Read || access.matrix.memory < kOnChipMemories) return;
  for (const Span& span : access.spans) save(access.matrix.memory - kOnChipMemories, span);
}

void UndoLog::thread_accessed(Exec& /*launch*/, const ThreadAccess& access) {
  if (access.mode != Mode::Read && access.memory >= kOnChipMemories)
    save(access.memory - kOnChipMemories, access.bytes);
}

void UndoLog::save(int argument, const Span& span) {
  const auto [number, runs] = launch_.memory.range_of(argument, span);
  Buffer& buffer = buffers_[number];
  if (buffer.is_saved.empty() || is_full_) return;
  for (int64_t run = 0, begin = runs.offset; run < runs.count; ++run, begin += runs.stride) {
    for (int64_t page = begin / kPageBytes; page * kPageBytes < begin + runs.length; ++page) {
      if (buffer.is_saved[page]) continue;
      const std::scoped_lock lock(mutex_);
      if (std::ssize(pages_) * kPageBytes >= kMaxSavedBytes) is_full_ = true;
      if (buffer.is_saved[page] || is_full_) continue;
      std::byte* first = launch_.arguments[number].data + page * kPageBytes;
      pages_.push_back({first, {first, first + std::min(kPageBytes, buffer.size - page * kPageBytes)}});
      buffer.is_saved[page] = true;
    }
  }
}

bool UndoLog::undo() const {
  if (is_full_) return false;
  for (const Page& page : pages_) std::ranges::copy(page.bytes, page.place);
  return true;
}

}  // namespace tilepipe
