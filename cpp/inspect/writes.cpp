#include "inspect/writes.h"

#include <algorithm>
#include <bit>

#include "inspect/history/journal.h"
#include "machine/exec.h"

namespace tilepipe::inspect {
namespace {

template <class Bits>
bool has_all_of(const std::byte* data, int64_t bytes, Bits exponent) {
  bool found = false;
  for (int64_t offset = 0; offset + int64_t{sizeof(Bits)} <= bytes; offset += sizeof(Bits)) {
    Bits bits = 0;
    std::memcpy(&bits, data + offset, sizeof bits);
    found |= (bits & exponent) == exponent;
  }
  return found;
}

bool has_non_finite(const std::byte* data, int64_t bytes, DType dtype) {
  if (dtype == DType::FP32) return has_all_of<uint32_t>(data, bytes, 0x7F800000);
  if (bits_of(dtype) == 16) return has_all_of<uint16_t>(data, bytes, dtype == DType::FP16 ? 0x7C00 : 0x7F80);
  return std::any_of(data, data + bytes, [dtype](std::byte bits) {
    return Number{std::to_integer<Slot>(bits), dtype}.classify() != Number::Class::Finite;
  });
}

bool is_global_write(const MemoryAccess& access) {
  return access.mode != Mode::Read && access.matrix.memory >= kOnChipMemories;
}

}  // namespace

std::vector<int32_t> WriteLog::last_writers(const std::vector<Argument>& arguments, int argument,
                                            int64_t element_bytes) const {
  const Argument& own = arguments[argument];
  std::vector<int32_t> found(own.bytes / element_bytes, -1);
  for (const Write& write : writes) {
    // Arguments may overlap.
    const Span span = write.bytes.shifted(std::bit_cast<intptr_t>(arguments[write.argument].data) -
                                          std::bit_cast<intptr_t>(own.data));
    if (span.end() <= 0 || span.offset >= own.bytes) continue;
    auto element_at = [&](int64_t byte) {
      return found.begin() + std::clamp<int64_t>(byte / element_bytes, 0, std::ssize(found));
    };
    for (int64_t run = 0, first = span.offset; run < span.count; ++run, first += span.stride)
      std::fill(element_at(first), element_at(first + span.length + element_bytes - 1), write.writer);
  }
  return found;
}

void WriteObserver::accessed(Exec& exec, const MemoryAccess& access) {
  if (!is_global_write(access)) return;
  const DType dtype = exec.site.body != nullptr ? access.event.site->leaves[0].dtype : access.matrix.dtype;
  for (const Span& span : access.spans)
    pending_.push_back({access.event, access.matrix.memory - kOnChipMemories, dtype, span});
}

void WriteObserver::scattered(Exec& exec, const MemoryAccess& access) {
  if (is_global_write(access)) Observer::scattered(exec, access);
}

void WriteObserver::accesses_ended(Exec& exec, bool completed) {
  if (!completed) pending_.clear();
  if (pending_.empty()) return;
  bool is_news = false;
  for (const Pending& each : pending_) {
    if (has_non_finite_ || !log_.looks_for_non_finite || !is_float(each.dtype)) continue;
    const std::byte* data = exec.core.grid->arguments[each.argument].data + each.bytes.offset;
    for (int64_t run = 0; run < each.bytes.count && !is_news; ++run)
      has_non_finite_ = is_news = has_non_finite(data + run * each.bytes.stride, each.bytes.length, each.dtype);
  }
  const std::lock_guard lock(log_.mutex_);
  if (is_news) log_.non_finite_blocks.push_back(exec.event.block);
  auto identity = [](const Event& event) {
    return std::tuple(event.site, event.block, event.core, event.order, event.loops);
  };
  for (const Pending& each : pending_) {
    if (log_.looks_for_non_finite) break;
    if (log_.writers.empty() || identity(log_.writers.back()) != identity(each.event))
      log_.writers.push_back(each.event);
    log_.writes.push_back({static_cast<int32_t>(log_.writers.size() - 1), each.argument, each.bytes});
  }
  pending_.clear();
  // The vectors may be twice as large as they need to be.
  if (2 * (log_.writes.size() * sizeof(WriteLog::Write) + log_.writers.size() * sizeof(Event)) > kJournalBytes)
    throw TooLarge();
}

}  // namespace tilepipe::inspect
