#include "check/bare_launch.h"

#include <algorithm>

#include "machine/block.h"
#include "machine/launch_state.h"

namespace tilepipe {
namespace {

using Runs = std::map<int64_t, int64_t>;

bool holds(const Runs& runs, int64_t begin, int64_t end) {
  const auto after = runs.upper_bound(begin);
  return after != runs.begin() && std::prev(after)->second >= end;
}

// Returns whether any of the bytes was there already.
bool add(Runs& runs, int64_t begin, int64_t end) {
  bool overlaps = false;
  auto run = runs.upper_bound(begin);
  if (run != runs.begin() && std::prev(run)->second >= begin) --run;
  int64_t first = begin, last = end;
  for (; run != runs.end() && run->first <= end; run = runs.erase(run)) {
    overlaps = overlaps || (run->first < end && run->second > begin);
    first = std::min(first, run->first);
    last = std::max(last, run->second);
  }
  runs.emplace_hint(run, first, last);
  return overlaps;
}

}  // namespace

bool BareLaunch::is_harmless(const Place& read) const {
  const auto found = reads_.find(read.location.get());
  return read.role == name_of(Mode::Read) && found != reads_.end() && found->second.are_of_own_writes &&
         std::ranges::none_of(found->second.buffers, [&](int buffer) { return rewritten_buffers_.contains(buffer); });
}

void BareLaunch::explain(const Grid& grid, std::vector<Finding>& findings) const {
  for (Finding& finding : findings) {
    if (!finding.is_between_blocks) continue;
    const std::string brackets =
        cat("a launch without brackets takes all cores, here ", grid.options.block_dim, " blocks: write ",
            grid.program.module->name, "[None, 1](...) for one; ", kOlderDialect);
    if (is_harmless(finding.places[0]) || is_harmless(finding.places[1])) {
      finding.severity = Severity::Note;
      finding.notes.emplace_back(
          "each block reads back only what it has written itself, and no core writes a byte twice");
      finding.edits.clear();
      finding.help = brackets;
    } else {
      finding.help = cat(brackets, ". For several blocks, ", finding.help);
    }
  }
}

void OwnWrites::start(BareLaunch& launch) {
  launch_ = &launch;
  written_.clear();
  reads_.clear();
  rewritten_buffers_.clear();
  const LaunchState& state = *block_.launch;
  for (int argument = 0; argument < std::ssize(state.arguments); ++argument) {
    if (state.program.may_read[argument] && state.memory.may_change(argument))
      written_[state.memory.range_of(argument, {}).buffer];
  }
}

void OwnWrites::accessed(Exec& /*exec*/, const MemoryAccess& access) {
  for (const Span& span : access.spans) note(access.event, access.matrix.memory, access.mode, span);
}

void OwnWrites::plain_begins(const PlainOperation& operation) {
  for (const PlainOperation::Part& part : operation.reads()) note(operation.event, part.memory, Mode::Read, part.span);
  note(operation.event, operation.target.memory, Mode::Write, operation.target.span);
}

void OwnWrites::used_leases(std::span<const LeasedAccess> accesses) {
  if (written_.empty()) return;
  for (const LeasedAccess& each : accesses) note(each.lease->event, each.lease->memory, each.lease->mode, each.span());
}

void OwnWrites::note(const Event& event, int memory, Mode mode, const Span& bytes) {
  if (memory < kOnChipMemories) return;
  const auto [buffer, span] = block_.launch->memory.range_of(memory - kOnChipMemories, bytes);
  const auto runs = written_.find(buffer);
  if (runs == written_.end()) return;
  BareLaunch::Reads* reads = mode == Mode::Read ? &reads_[event.location().get()] : nullptr;
  if (reads != nullptr) reads->buffers.insert(buffer);
  if (rewritten_buffers_.contains(buffer)) return;
  for (int64_t run = 0, first = span.offset; run < span.count; ++run, first += span.stride) {
    if (reads != nullptr) {
      reads->are_of_own_writes = reads->are_of_own_writes && holds(runs->second.by_block, first, first + span.length);
      continue;
    }
    add(runs->second.by_block, first, first + span.length);
    if (add(runs->second.by_core[event.core], first, first + span.length) || mode == Mode::Atomic)
      rewritten_buffers_.insert(buffer);
  }
}

void OwnWrites::block_ended() {
  const std::scoped_lock lock(launch_->mutex_);
  launch_->rewritten_buffers_.merge(rewritten_buffers_);
  for (auto& [location, own] : reads_) {
    BareLaunch::Reads& all = launch_->reads_[location];
    all.are_of_own_writes = all.are_of_own_writes && own.are_of_own_writes;
    all.buffers.merge(own.buffers);
  }
}

}  // namespace tilepipe
