#include "check/launch_races.h"

#include <algorithm>
#include <map>

#include "simd/dispatch.h"
#include "simd/transfer.h"

namespace tilepipe {
namespace {

bool happens_before(const Access& first, const Access& second) {
  if (!second.others) return false;
  const BlockClock& known = (*second.others)[first.event.block];
  const bool issued_read = first.event.pipe == Pipe::S && first.mode == Mode::Read;
  return known[issued_read ? issue_lane(first.event.core) : first.event.lane()] >= first.event.tick;
}

auto program_order(const Access& access) {
  return std::tuple(access.event.block, access.event.lane(), access.event.tick, access.mode, access.span.offset);
}

class Comparison {
 public:
  Comparison(const std::byte* data, const RaceReporter& reporter) : data_(data), reporter_(reporter) {}

  void compare(const Access& a, const Access& b) {
    if (a.event.block == b.event.block) return;
    const auto bytes = first_overlap(a.span, b.span);
    if (!bytes || happens_before(a, b) || happens_before(b, a)) return;
    const auto [earlier, later] = program_order(a) < program_order(b) ? std::pair(&a, &b) : std::pair(&b, &a);
    if (a.mode == Mode::Write && b.mode == Mode::Write && equal_values(a, b)) {
      reporter_.report({*earlier, *later, *bytes, Severity::Note, kEqualValues});
    } else {
      reporter_.report({*earlier, *later, *bytes});
    }
  }

 private:
  bool equal_values(const Access& a, const Access& b) {
    return a.span == b.span ? a.fingerprint == b.fingerprint : survives(a) && survives(b);
  }

  // Two writes that both match the final contents agree wherever they overlap.
  bool survives(const Access& write) {
    const auto [entry, fresh] = survivors_.try_emplace(&write);
    const Span& span = write.span;
    if (fresh) {
      entry->second = simd::kernels<simd::TransferKernels>().fingerprint(data_ + span.offset, span.length, span.count,
                                                                         span.stride) == write.fingerprint;
    }
    return entry->second;
  }

  const std::byte* data_;
  const RaceReporter& reporter_;
  std::map<const Access*, bool> survivors_;
};

}  // namespace

void find_races_between_blocks(const std::vector<Access>& accesses, const std::byte* data,
                               const RaceReporter& reporter) {
  std::vector<const Access*> sorted;
  sorted.reserve(accesses.size());
  for (const Access& access : accesses) sorted.push_back(&access);
  std::ranges::sort(sorted, [](const Access* a, const Access* b) {
    return a->span.offset != b->span.offset ? a->span.offset < b->span.offset : program_order(*a) < program_order(*b);
  });

  // A sweep over addresses. By mode, the accesses that reach the current one.
  std::array<std::vector<const Access*>, kModeCount> open;
  Comparison comparison(data, reporter);
  for (const Access* access : sorted) {
    for (int mode = 0; mode < kModeCount; ++mode) {
      if (!conflict(static_cast<Mode>(mode), access->mode)) continue;
      std::erase_if(open[mode], [&](const Access* other) { return other->span.end() <= access->span.offset; });
      for (const Access* other : open[mode]) comparison.compare(*other, *access);
    }
    open[static_cast<int>(access->mode)].push_back(access);
  }
}

}  // namespace tilepipe
