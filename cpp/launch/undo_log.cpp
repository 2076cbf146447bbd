#include "launch/undo_log.h"

#include <algorithm>

#include "support/integers.h"

namespace tilepipe {
namespace {

constexpr int64_t kPageBytes = 4096;
// Beyond this, the copy would slow down every launch that works in place. SIMT functions have no such limit, as only a
// second run can tell whether their writes in two blocks were equal.
constexpr int64_t kMaxSavedBytes = 16 << 20;
constexpr int64_t kChunkPages = 256;

// Fresh memory costs several times more than the copy into it, so the launching thread keeps that of its last launch.
thread_local std::vector<AlignedBuffer> spare_chunks;

}  // namespace

UndoLog::UndoLog(const LaunchState& launch)
    : Observer({Topic::Accesses, Topic::Threads, Topic::Shortcuts, Topic::Plain, Topic::Leases}),
      launch_(launch),
      buffers_(launch.arguments.size()) {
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
  if (is_needed_) chunks_.swap(spare_chunks);
}

UndoLog::~UndoLog() {
  chunks_.resize(std::min<size_t>(chunks_.size(), kMaxSavedBytes / kPageBytes / kChunkPages));
  if (is_needed_) chunks_.swap(spare_chunks);
}

std::byte* UndoLog::copy_of(size_t page) {
  if (page / kChunkPages == chunks_.size()) chunks_.emplace_back();
  return chunks_[page / kChunkPages].reserve(kChunkPages * kPageBytes) + page % kChunkPages * kPageBytes;
}

void UndoLog::plain_begins(const PlainOperation& operation) {
  if (operation.target.is_global()) save(operation.target.memory - kOnChipMemories, operation.target.span);
}

bool UndoLog::grants(const Lease& lease) {
  const int argument = lease.memory - kOnChipMemories;
  if (lease.mode == Mode::Read || argument < 0 || is_full_ ||
      buffers_[launch_.memory.range_of(argument, {}).buffer].is_saved.empty())
    return true;
  // Few of these bytes may be written, so they must leave room for others.
  if (lease.bytes.length > kMaxSavedBytes / 4) return false;
  save(argument, lease.bytes);
  return true;
}

void UndoLog::accessed(Exec& /*exec*/, const MemoryAccess& access) {
  if (access.mode == Mode::Read || access.matrix.memory < kOnChipMemories) return;
  for (const Span& span : access.spans) save(access.matrix.memory - kOnChipMemories, span);
}

void UndoLog::threads_accessed(Exec& /*launch*/, const ThreadAccesses& accesses) {
  const int buffer = accesses.region.memory - kOnChipMemories;
  if (accesses.mode == Mode::Read || buffer < 0 || buffers_[buffer].is_saved.empty()) return;
  if (accesses.hull().length <= kPageBytes * accesses.threads.count / 8) return save(buffer, accesses.hull());
  for (int position = 0; position < accesses.threads.count; ++position) {
    const int64_t byte = accesses.byte_at(position);
    if (byte % kPageBytes + accesses.width > kPageBytes || !buffers_[buffer].is_saved[byte / kPageBytes])
      save(buffer, Span::range(byte, accesses.width));
  }
}

void UndoLog::save(int argument, const Span& span) {
  const auto [number, runs] = launch_.memory.range_of(argument, span);
  Buffer& buffer = buffers_[number];
  if (buffer.is_saved.empty() || is_full_) return;
  for (int64_t run = 0, begin = runs.offset; run < runs.count; ++run, begin += runs.stride) {
    for (int64_t page = begin / kPageBytes; page * kPageBytes < begin + runs.length; ++page) {
      if (buffer.is_saved[page]) continue;
      const std::scoped_lock lock(mutex_);
      if (std::ssize(pages_) * kPageBytes >= kMaxSavedBytes && !launch_.program.has_simt_functions) is_full_ = true;
      if (buffer.is_saved[page] || is_full_) continue;
      std::byte* first = launch_.arguments[number].data + page * kPageBytes;
      const int64_t size = std::min(kPageBytes, buffer.size - page * kPageBytes);
      std::copy_n(first, size, copy_of(pages_.size()));
      pages_.push_back({first, size});
      buffer.is_saved[page] = true;
    }
  }
}

bool UndoLog::undo() {
  if (is_full_) return false;
  for (size_t i = 0; i < pages_.size(); ++i) std::copy_n(copy_of(i), pages_[i].size, pages_[i].place);
  return true;
}

}  // namespace tilepipe
