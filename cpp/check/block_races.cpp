#include "check/block_races.h"

#include <algorithm>
#include <bitset>
#include <cstring>

#include "check/irregular.h"
#include "check/launch_races.h"
#include "machine/block.h"
#include "machine/exec.h"

namespace tilepipe {
namespace {

constexpr std::string_view kUnusedValues = "nothing reads these bytes afterwards in this run";
constexpr std::string_view kSmallMatmul =
    "the Ascend C manual promises the order of matmuls on one accumulator only from 10 fractals of 16 x 16 on, but "
    "PyPTO's device tests do without the barrier";

// These bound the work for each access. Past them, logs merge less, and old overwrites count as unused.
constexpr size_t kMaxLogs = 32;
constexpr int kMaxShapesOfSite = 4;
constexpr size_t kMaxSuspects = 64;

bool same_lane(const Access& a, const Access& b) { return a.event.lane() == b.event.lane(); }
bool both_write(const Access& a, const Access& b) { return a.mode == Mode::Write && b.mode == Mode::Write; }

// Overlapping stores on MTE2 and MTE3 have been seen to land out of order. On the other pipes it is only allowed.
Severity same_pipe_grade(Pipe pipe) {
  return pipe == Pipe::MTE2 || pipe == Pipe::MTE3 ? Severity::Error : Severity::Warning;
}

}  // namespace

void BlockRaces::start(LaunchRaces& launch) {
  launch_ = &launch;
  reporter_.emplace(*block_.launch, block_.findings);
  cores_at_barrier_ = 0;
  has_read_back_values = false;
  const Grid& grid = *block_.launch;
  const int cores = grid.cores_per_block(CoreKind::Cube) + grid.cores_per_block(CoreKind::Vector);
  has_other_blocks_ = grid.options.block_dim > 1;
  arguments_.clear();
  for (int argument = 0; argument < std::ssize(grid.arguments); ++argument) {
    const auto [buffer, span] = block_.launch->memory.range_of(argument, {});
    const int index = block_.launch->memory.may_change(argument) ? argument_memory(buffer) : -1;
    arguments_.emplace_back(Watched{index, Space::DDR, grid.arguments[buffer].data}, span.offset);
  }
  lanes_.resize(argument_memory(block_.module().parameter_count));
  for (int memory = 0; memory < std::ssize(lanes_); ++memory) {
    // Only the logs of global memory can grow large.
    if (memory < kOnChipMemories) {
      for (LaneLog& lane : lanes_[memory]) spare_logs_.emplace_back(std::move(lane.log)).clear();
    }
    lanes_[memory].clear();
  }
  for (ScalarCache& cache : caches) cache.reset(!has_other_blocks_ && cores == 1);
  pending_.clear();
  conflicts_.clear();
  suspects_.clear();
}

void BlockRaces::accessed(Exec& exec, const MemoryAccess& access) {
  const Matrix& matrix = access.matrix;
  const auto [memory, start] = watched(matrix.memory, matrix.data);
  if (memory.index < 0 || (memory.space == Space::DDR && exec.op().has(Trait::OrdersCores))) return;
  const size_t older_conflicts = conflicts_.size();
  for (const Span& span : access.spans) {
    check(memory,
          {span.shifted(start), order_.ticked(access.event), access.mode, exec.keeps_order, exec.has_overrun,
           matrix.declaration},
          order_.before_next(access.event));
  }
  for (size_t i = older_conflicts; i < conflicts_.size(); ++i) conflicts_[i].is_changed = access.has_changed;
  if (access.copied == nullptr || access.spans.size() > 1 || access.spans[0].count != matrix.rows) return;
  pending_.back().source = access.copied->at(0, 0);
  pending_.back().source_step = access.copied->pitch();
}

void BlockRaces::scattered(Exec& exec, const MemoryAccess& access) {
  const auto [memory, start] = watched(access.matrix.memory);
  if (memory.index < 0 || (memory.space == Space::DDR && exec.op().has(Trait::OrdersCores))) return;
  if (may_conflict(memory, access.spans[0].shifted(start), access.event, access.mode))
    return Observer::scattered(exec, access);
  accessed(exec, access);
  pending_.back().scatter = *access.scatter;
}

void BlockRaces::threads_accessed(Exec& launch, const ThreadAccesses& accesses) {
  const ThreadRegion& region = accesses.region;
  const Watched memory{region.memory, space_of_memory(region.memory), region.data};
  if (accesses.mode != Mode::Write || (memory.space == Space::DDR && launch.op().has(Trait::OrdersCores)) ||
      !may_conflict(memory, accesses.hull(), launch.event, Mode::Read))
    return;
  for (int position = 0; position < accesses.threads.count; ++position) {
    const Span element = Span::range(accesses.byte_at(position), accesses.width);
    if (!may_conflict(memory, element, launch.event, Mode::Read)) continue;
    for (const std::byte& byte : std::span(region.data + element.offset, element.length))
      before_threads_.try_emplace(&byte, byte);
  }
}

void BlockRaces::threads_synchronised(Exec& /*launch*/, const ThreadSync& sync) {
  if (sync.action == ThreadSync::Action::Start && !before_threads_.empty()) before_threads_ = {};
}

void BlockRaces::thread_accessed(Exec& launch, const ThreadAccess& access) {
  if (!launch.op().has(Trait::OrdersCores) || access.memory < kOnChipMemories ||
      access.granule == ThreadAccess::kUnchanging)
    return;
  const auto [buffer, span] = block_.launch->memory.range_of(access.memory - kOnChipMemories, access.bytes);
  Clock known = threads_.before_next(access.thread);
  // The repairs of earlier races have gone into the pipe's clock.
  join_into(known.own, order_.before_next(launch.event).own);
  check({argument_memory(buffer), Space::DDR, block_.launch->arguments[buffer].data},
        {.span = span,
         .event = order_.ticked(event_at(access.frame, *access.instruction.site)),
         .mode = access.mode,
         .declaration = access.declaration,
         .thread = access.thread,
         .thread_time = threads_.now(),
         .atomics_seen = threads_.atomics_seen()},
        known);
  for (Conflict& conflict : conflicts_) conflict.is_changed = !access.keeps_value;
  pending_.back().source = reinterpret_cast<const std::byte*>(&access.value);
  accesses_ended(launch, true);
}

void BlockRaces::check(const Watched& memory, Access access, const Clock& known) {
  const TickedEvent& event = access.event;

  if (!suspects_.empty()) resolve_suspects(memory, access);
  const bool hardware_orders = keeps_own_order(event.pipe, memory.space);
  for (LaneLog& lane : lanes_[memory.index]) {
    if (!conflict(lane.mode, access.mode) || (lane.lane == event.lane() && hardware_orders)) continue;
    lane.log.visit_after(finished_in(known, lane.lane, lane.mode), access.span,
                         [&](const Access& earlier, const Span& bytes) {
                           return earlier.is_released_to(known.others) || earlier.is_seen_by(access) ||
                                  note_conflict(memory, earlier, access, bytes);
                         });
  }
  if (memory.space == Space::DDR) {
    access.others = known.others;
    check_caches(memory, access, known);
  }
  pending_.push_back({memory, std::move(access)});
}

bool BlockRaces::note_conflict(const Watched& memory, const Access& earlier, const Access& later, const Span& bytes) {
  if (same_lane(earlier, later) && earlier.in_order) return false;
  if (!both_write(earlier, later)) {
    // A body makes many accesses from few sites.
    auto is_repeat = [&](const Conflict& each) {
      return each.earlier.event.site == earlier.event.site && each.later.event.site == later.event.site &&
             same_lane(each.earlier, earlier) && each.earlier.event.tick >= earlier.event.tick && each.ranges.empty();
    };
    if (conflicts_.size() < kMaxSuspects ? std::ranges::none_of(conflicts_, is_repeat) : !is_repeat(conflicts_.back()))
      conflicts_.push_back({memory, earlier, later, bytes});
    return false;
  }
  Conflict& overwrite = conflicts_.emplace_back(Conflict{memory, earlier, later, bytes});
  append_overlaps(earlier.span, later.span, overwrite.ranges);
  const bool is_by_threads = !before_threads_.empty() && later.event.site->op->def->scopes == Scope::SimtFunction;
  for (const Span& range : overwrite.ranges) {
    overwrite.old_bytes.insert(overwrite.old_bytes.end(), memory.data + range.offset, memory.data + range.end());
    for (int64_t back = 1; is_by_threads && back <= range.length; ++back) {
      if (const auto old = before_threads_.find(memory.data + range.end() - back); old != before_threads_.end())
        overwrite.old_bytes.end()[-back] = old->second;
    }
  }
  return std::ssize(overwrite.old_bytes) != later.span.bytes();
}

void BlockRaces::check_caches(const Watched& memory, const Access& access, const Clock& known) {
  const TickedEvent& event = access.event;
  for (int core = 0; core < kCoresPerBlock; ++core) {
    const int lane = lane_of(core, Pipe::S);
    if (!caches[core].is_used() || (lane == event.lane() && access.mode != Mode::Atomic)) continue;
    if (const LineUse* write = caches[core].find_unlanded(memory.index, access.span, known.own[lane])) {
      reporter_->report({write->access, access, write->overlap(access.span).value_or(access.span), Severity::Warning,
                         kNotCleaned, Race::Cause::NotCleaned});
    }
  }
  if (event.pipe != Pipe::S || access.mode == Mode::Atomic) return;
  const Clock& filled = caches[event.core].access(memory.index, access, known);
  if (access.mode != Mode::Read) return;
  for (LaneLog& lane : lanes_[memory.index]) {
    if (lane.mode == Mode::Read || lane.lane == event.lane() || filled.own[lane.lane] == known.own[lane.lane]) continue;
    lane.log.visit_after(filled.own[lane.lane], access.span, [&](const Access& write, const Span& bytes) {
      if (write.event.tick <= known.own[lane.lane])
        reporter_->report({write, access, bytes, Severity::Warning, kStaleLine, Race::Cause::StaleLine});
      return false;
    });
  }
}

void BlockRaces::synchronised(const Step& step) {
  if (step.action != Step::Action::Arrive || !step.membership->stops_launch) return;
  cores_at_barrier_ = (cores_at_barrier_ + 1) % block_.active_cores.size();
  if (cores_at_barrier_ == 0) launch_->reach_barrier(*this);
}

void BlockRaces::cleaned_cache(const Event& event, bool is_whole, std::optional<Pointer> line) {
  if (is_whole) {
    caches[event.core].clean_all(order_.last_tick(event));
  } else if (line) {
    const auto [buffer, span] = block_.launch->memory.range_of(line->argument, Span::range(line->offset, 1));
    caches[event.core].clean(argument_memory(buffer), span.offset, order_.last_tick(event));
  }
}

// The operation has now written its bytes.
void BlockRaces::accesses_ended(Exec& /*exec*/, bool /*completed*/) {
  if (!conflicts_.empty()) judge_conflicts();
  for (auto& [memory, access, source, source_step, scatter] : pending_) {
    // Only the comparison between blocks needs the values.
    const bool keeps_values = memory.space == Space::DDR && access.mode == Mode::Write && has_other_blocks_;
    has_read_back_values = has_read_back_values || (keeps_values && source == nullptr);
    const TickedEvent& event = access.event;
    AccessLog& log = log_of(memory, event.lane(), access.mode, event.site, scatter ? 0 : access.span.bytes());
    if (memory.space != Space::DDR && event.pipe != Pipe::S && !scatter) {
      log.add_to_tile(access.span, event, event.tick, access.mode, access.declaration, access.in_order,
                      access.overruns);
      continue;
    }
    if (scatter) {
      log.add(scattered_series(std::move(access), std::move(scatter), keeps_values ? memory.data : nullptr));
      continue;
    }
    if (keeps_values) {
      access.fingerprint = source != nullptr ? fingerprint_of_copy(source, source_step, access.span)
                                             : fingerprint(memory.data, access.span);
    }
    log.add(std::move(access));
  }
  pending_.clear();
}

void BlockRaces::judge_conflicts() {
  const TickedEvent event = conflicts_.front().later.event;
  // The repair for the latest access on another pipe may order the others too.
  auto rank = [&](const Conflict& each) {
    const TickedEvent& other = each.earlier.event;
    return std::pair(other.lane() == event.lane(), other.core == event.core ? event.order - other.order : 0);
  };
  std::ranges::stable_sort(conflicts_, {}, rank);
  Clock& known = order_.before_next(event);
  std::bitset<kLanes> repaired;
  for (Conflict& each : conflicts_) {
    const TickedEvent other = each.earlier.event;
    const int lane = other.lane();
    if (!repaired[lane] && finished_in(known, lane, each.earlier.mode) >= other.tick) continue;
    const bool is_turned = is_reversed(each);
    if (!judge(each, known, !repaired[lane]) || is_turned) continue;
    repaired.set(lane);
    known.own[lane] = std::max(known.own[lane], other.tick);
    // A queued operation does not follow all that the other pipe has done by now.
    if (other.core == event.core && block_.cores[event.core].is_latest(event)) known.join(order_.finished(other));
  }
  conflicts_.clear();
}

bool BlockRaces::judge(Conflict& conflict, const Clock& known, bool counts) {
  const Access& earlier = conflict.earlier;
  const Access& later = conflict.later;
  const bool one_pipe = same_lane(earlier, later);
  if (one_pipe && later.event.pipe == Pipe::M) return report(conflict, Severity::Note, kSmallMatmul, counts);
  if (earlier.event.pipe == Pipe::S && known.own[issue_lane(earlier.event.core)] >= earlier.event.tick)
    return report(conflict, Severity::Warning, kScalarWrite, counts);
  if (both_write(earlier, later)) {
    const std::byte* old_bytes = conflict.old_bytes.data();
    const bool equal = std::ranges::all_of(conflict.ranges, [&](const Span& range) {
      old_bytes += range.length;
      return std::memcmp(conflict.memory.data + range.offset, old_bytes - range.length, range.length) == 0;
    });
    if (equal && !conflict.is_changed) {
      report(conflict, Severity::Note, kEqualValues);
      return false;
    }
    if (one_pipe && conflict.memory.space != Space::DDR) {
      if (suspects_.size() == kMaxSuspects) suspects_.erase(suspects_.begin());
      conflict.old_bytes = {};
      suspects_.push_back(std::move(conflict));
      return false;
    }
  }
  return report(conflict, one_pipe ? same_pipe_grade(later.event.pipe) : Severity::Error, {}, counts);
}

// Whether the access that ran second is meant to be the first.
bool BlockRaces::is_reversed(const Conflict& conflict) {
  const Access& earlier = conflict.earlier;
  const Access& later = conflict.later;
  if (earlier.event.core == later.event.core) return later.event.is_issued_before(earlier.event);
  if (earlier.mode != Mode::Read || kind_of_core(earlier.event.core) == kind_of_core(later.event.core)) return false;
  // If the other core writes these bytes for the first time, the read was meant to see that.
  bool is_first = true;
  for (LaneLog& lane : lanes_[conflict.memory.index]) {
    if (lane.lane != later.event.lane() || lane.mode != later.mode) continue;
    lane.log.visit_after(0, conflict.bytes,
                         [&](const Access& /*write*/, const Span& /*bytes*/) { return is_first = false; });
  }
  return is_first;
}

bool BlockRaces::report(const Conflict& conflict, Severity severity, std::string_view reason, bool counts) {
  if (is_reversed(conflict))
    return reporter_->report({conflict.later, conflict.earlier, conflict.bytes, severity, reason}, counts);
  return reporter_->report({conflict.earlier, conflict.later, conflict.bytes, severity, reason}, counts);
}

void BlockRaces::resolve_suspects(const Watched& memory, const Access& access) {
  std::erase_if(suspects_, [&](Conflict& suspect) {
    if (suspect.memory.index != memory.index || !first_overlap(suspect.later.span, access.span)) return false;
    if (access.mode != Mode::Write) {
      if (std::ranges::none_of(suspect.ranges,
                               [&](const Span& range) { return first_overlap(range, access.span).has_value(); }))
        return false;
      report(suspect, same_pipe_grade(suspect.later.event.pipe), {});
      return true;
    }
    std::vector<Span> left;
    std::vector<Span> covered;
    for (const Span& range : suspect.ranges) {
      covered.clear();
      append_overlaps(range, access.span, covered);
      covered.push_back(Span::range(range.end(), 0));
      for (int64_t begin = range.offset; const Span& part : covered) {
        if (part.offset > begin) left.push_back(Span::range(begin, part.offset - begin));
        begin = part.end();
      }
    }
    suspect.ranges = std::move(left);
    if (suspect.ranges.empty()) report(suspect, Severity::Note, kUnusedValues);
    return suspect.ranges.empty();
  });
}

void BlockRaces::block_ended() {
  for (const Conflict& suspect : suspects_) report(suspect, Severity::Note, kUnusedValues);
  if (!block_.launch->cancelled) launch_->retire(*this);
}

AccessLog& BlockRaces::add_log(const Watched& memory, int lane, Mode mode, const Site* site, int64_t bytes) {
  std::vector<LaneLog>& lanes = lanes_[memory.index];
  if (site != nullptr) {
    auto is_sibling = [&](const LaneLog& each) { return each.site == site && each.lane == lane; };
    if (lanes.size() >= kMaxLogs || std::ranges::count_if(lanes, is_sibling) >= kMaxShapesOfSite)
      return log_of(memory, lane, mode, nullptr, 0);
  }
  AccessLog& log = lanes.emplace_back(LaneLog{lane, mode, site, bytes}).log;
  if (memory.space != Space::DDR && !spare_logs_.empty()) {
    log = std::move(spare_logs_.back());
    spare_logs_.pop_back();
  }
  return log;
}

void BlockRaces::export_accesses(int memory, std::vector<Series>& accesses) {
  for (LaneLog& lane : lanes_[memory]) std::ranges::move(lane.log.take(), std::back_inserter(accesses));
  lanes_[memory].clear();
}

}  // namespace tilepipe
