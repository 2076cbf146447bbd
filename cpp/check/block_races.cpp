#include "check/block_races.h"

#include <algorithm>
#include <cstring>

#include "simd/dispatch.h"
#include "simd/transfer.h"

namespace tilepipe {
namespace {

constexpr std::string_view kUnusedValues = "nothing reads these bytes afterwards in this run";
constexpr std::string_view kScalarWrite =
    "the scalar write is issued first, but only a flag or mutex from S promises that it has landed";
constexpr std::string_view kSmallMatmul =
    "matmuls on one accumulator keep their order only if they have at least 10 fractals of 16 x 16";

bool same_lane(const Access& a, const Access& b) { return a.event.lane() == b.event.lane(); }

// Overlapping stores on MTE2 and MTE3 have been seen to land out of order. On the other pipes it is only allowed.
Severity same_pipe_grade(Pipe pipe) {
  return pipe == Pipe::MTE2 || pipe == Pipe::MTE3 ? Severity::Error : Severity::Warning;
}

}  // namespace

void BlockRaces::reset(int memories, const RaceReporter& reporter) {
  reporter_.emplace(reporter);
  lanes_.resize(memories);
  for (std::vector<Lane>& lanes : lanes_) lanes.clear();
  pending_.clear();
  overwrites_.clear();
  suspects_.clear();
}

void BlockRaces::access(const Watched& memory, Access access, const Clock& known) {
  const Event& event = access.event;
  if (!suspects_.empty()) resolve_suspects(memory, access);
  for (const Lane& lane : lanes_[memory.index]) {
    if (!conflict(lane.mode, access.mode)) continue;
    const bool hardware_orders = event.pipe == Pipe::S || event.pipe == Pipe::V || memory.space == Space::Scaling;
    if (lane.lane == event.lane() && hardware_orders) continue;
    const int core = lane.lane / kLanesPerCore;
    Tick finished = known.own[lane.lane];
    if (lane.lane == lane_of(core, Pipe::S) && lane.mode == Mode::Read)
      finished = std::max(finished, known.own[issue_lane(core)]);
    lane.log.visit_after(finished, access.span, [&](const Access& earlier, const Span& bytes) {
      return judge(memory, earlier, access, bytes, known);
    });
  }
  if (memory.space == Space::DDR) access.others = known.others;
  pending_.push_back({memory, std::move(access)});
}

bool BlockRaces::judge(const Watched& memory, const Access& earlier, const Access& later, const Span& bytes,
                       const Clock& known) {
  if (same_lane(earlier, later) && earlier.in_order) return false;
  if (same_lane(earlier, later) && later.event.pipe == Pipe::M) {
    reporter_->report({earlier, later, bytes, Severity::Warning, kSmallMatmul});
    return false;
  }
  if (earlier.event.pipe == Pipe::S && known.own[issue_lane(earlier.event.core)] >= earlier.event.tick) {
    reporter_->report({earlier, later, bytes, Severity::Warning, kScalarWrite});
    return false;
  }
  if (earlier.mode != Mode::Write || later.mode != Mode::Write) {
    reporter_->report(
        {earlier, later, bytes, same_lane(earlier, later) ? same_pipe_grade(later.event.pipe) : Severity::Error});
    return false;
  }
  Overwrite overwrite{memory, earlier, later};
  append_overlaps(earlier.span, later.span, overwrite.ranges);
  for (const Span& range : overwrite.ranges) {
    overwrite.old_bytes.insert(overwrite.old_bytes.end(), memory.data + range.offset, memory.data + range.end());
  }
  const bool covered = static_cast<int64_t>(overwrite.old_bytes.size()) == later.span.bytes();
  overwrites_.push_back(std::move(overwrite));
  return !covered;
}

void BlockRaces::note_changed(const Site* site) {
  for (Overwrite& overwrite : overwrites_) overwrite.is_changed |= overwrite.later.event.site == site;
}

void BlockRaces::finish_operation() {
  for (Overwrite& overwrite : overwrites_) settle(overwrite);
  overwrites_.clear();
  for (auto& [memory, access] : pending_) {
    if (memory.space == Space::DDR && access.mode == Mode::Write) {
      const Span& span = access.span;
      access.fingerprint = simd::kernels<simd::TransferKernels>().fingerprint(memory.data + span.offset, span.length,
                                                                              span.count, span.stride);
    }
    AccessLog& log = log_of(memory.index, access);
    log.add(std::move(access));
  }
  pending_.clear();
}

void BlockRaces::settle(Overwrite& overwrite) {
  const std::byte* old_bytes = overwrite.old_bytes.data();
  bool equal = !overwrite.is_changed;
  for (const Span& range : overwrite.ranges) {
    equal = equal && std::memcmp(overwrite.memory.data + range.offset, old_bytes, range.length) == 0;
    old_bytes += range.length;
  }
  if (equal) {
    report(overwrite, Severity::Note, kEqualValues);
  } else if (!same_lane(overwrite.earlier, overwrite.later)) {
    report(overwrite, Severity::Error, {});
  } else if (overwrite.memory.space == Space::DDR) {
    report(overwrite, same_pipe_grade(overwrite.later.event.pipe), {});
  } else {
    suspects_.push_back(std::move(overwrite));
  }
}

void BlockRaces::resolve_suspects(const Watched& memory, const Access& access) {
  std::erase_if(suspects_, [&](Overwrite& suspect) {
    if (suspect.memory.index != memory.index) return false;
    if (access.mode != Mode::Write) {
      if (std::ranges::none_of(suspect.ranges,
                               [&](const Span& range) { return first_overlap(range, access.span).has_value(); }))
        return false;
      report(suspect, same_pipe_grade(suspect.later.event.pipe), {});
      return true;
    }
    const Span first = suspect.ranges.front();
    std::erase_if(suspect.ranges, [&](const Span& range) { return first_overlap(range, access.span) == range; });
    if (!suspect.ranges.empty()) return false;
    reporter_->report({suspect.earlier, suspect.later, first, Severity::Note, kUnusedValues});
    return true;
  });
}

void BlockRaces::finish_block() {
  for (const Overwrite& suspect : suspects_) report(suspect, Severity::Note, kUnusedValues);
  suspects_.clear();
}

void BlockRaces::report(const Overwrite& overwrite, Severity severity, std::string_view reason) const {
  reporter_->report({overwrite.earlier, overwrite.later, overwrite.ranges.front(), severity, reason});
}

AccessLog& BlockRaces::log_of(int memory, const Access& access) {
  for (Lane& lane : lanes_[memory]) {
    if (lane.lane == access.event.lane() && lane.mode == access.mode) return lane.log;
  }
  lanes_[memory].push_back({access.event.lane(), access.mode});
  return lanes_[memory].back().log;
}

void BlockRaces::export_accesses(int memory, std::vector<Access>& accesses) {
  for (Lane& lane : lanes_[memory]) {
    lane.log.compact();
    accesses.insert(accesses.end(), lane.log.accesses().begin(), lane.log.accesses().end());
  }
  lanes_[memory].clear();
}

}  // namespace tilepipe
