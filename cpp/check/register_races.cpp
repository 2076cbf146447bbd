#include "check/register_races.h"

#include <deque>

#include "check/register_clocks.h"
#include "engines/vf/body.h"
#include "machine/exec.h"

namespace tilepipe {

namespace {

// Bounds the time of a replay. An access is compared with this many runs of another.
constexpr size_t kMaxRuns = 8192;

size_t number_of(const Site& access) { return access.op->args[vf::kNumber].integer(); }

}  // namespace

void RegisterRaces::registers_started(Frame& frame) {
  followed_.reset();
  if (frame.owner->integer(vf::kCallIsLong) == 0) return;
  followed_ = {&frame, RegisterClocks(frame.owner->integer(vf::kCallAccesses))};
  ++frame.watchers;
}

void RegisterRaces::register_accessed(Frame& frame, const Instruction& instruction, const Span& bytes) {
  if (!followed_ || followed_->frame != &frame) return;
  const Site& site = *instruction.site;
  const vf::TilePointer& pointer = vf::pointer_of(frame, {&instruction, static_cast<int>(site.results.size())});
  followed_->touched.push_back({bytes, event_at(frame, site), static_cast<int32_t>(pointer.declaration)});
}

void RegisterRaces::instruction_ended(Frame& frame, const Instruction& instruction, const Instruction* /*next*/) {
  if (!followed_ || followed_->frame != &frame || instruction.site == nullptr) return;
  const Site& site = *instruction.site;
  RegisterClocks& clocks = followed_->clocks;
  clocks.advance(site, frame.slots);
  for (const RegisterRun& run : followed_->touched) {
    followed_->shadow.add({clocks.latest(), run}, vf::is_store(*site.op), [&](const auto& earlier, const Span& bytes) {
      if (clocks.has_ended(earlier.stamp)) return;
      suspects_.try_emplace({number_of(*earlier.run.event.site), number_of(site)},
                            Suspect{earlier.run, run, bytes, true});
    });
  }
  followed_->touched.clear();
}

void RegisterRaces::load_met_stores(RegisterLog log, size_t load, const RegisterRun& run) {
  for (size_t number = 0; number < log.size(); ++number) {
    const RegisterAccesses& store = log[number];
    if (!store.writes || !vf::may_overtake(*run.event.site, number) || suspects_.contains({number, load})) continue;
    for (size_t i = store.runs.size(); i > store.first_pending; --i) {
      const auto common = first_overlap(store.runs[i - 1].span, run.span);
      if (!common) continue;
      suspects_[{number, load}] = {store.runs[i - 1], run, *common};
      break;
    }
  }
}

void RegisterRaces::registers_logged(Exec& call, RegisterLog log, bool is_last) {
  for (size_t store = 0; !followed_ && store < log.size(); ++store) {
    for (size_t other = 0; log[store].writes && other < log.size(); ++other) {
      if (log[other].overlaps(log[store]) && vf::may_overtake(*log[store].runs[0].event.site, other))
        look_for_suspect(log, other, store);
    }
  }
  if (!is_last) return;
  if (!followed_ && !suspects_.empty()) replay(call, log.size());
  followed_.reset();
  for (const auto& [numbers, suspect] : suspects_) {
    const auto [earlier, later] = numbers;
    // A pair that races both ways is one mistake. The load after a store is its graver half.
    const auto reverse = suspects_.find({later, earlier});
    const bool yields = log[later].writes && (!log[earlier].writes || earlier > later);
    if (yields && reverse != suspects_.end() && reverse->second.races) continue;
    // Addresses that depend on data may differ in the replay, which then proves nothing.
    if (suspect.races || !suspect.earlier_is_seen || !suspect.later_is_seen) report(log, earlier, later, suspect);
  }
  suspects_.clear();
}

void RegisterRaces::look_for_suspect(RegisterLog log, size_t earlier, size_t store) {
  if (suspects_.contains({earlier, store})) return;
  const auto ordering = log[earlier].writes ? &RegisterRun::Barriers::store_store : &RegisterRun::Barriers::load_store;
  for (const RegisterRun& later : log[store].runs) {
    // Between the same two barriers, runs do not tell which came first.
    for (const RegisterRun& run : log[earlier].runs) {
      if (run.barriers.any > later.barriers.any) break;
      if (run.barriers.*ordering != later.barriers.*ordering) continue;
      if (run.span.end() <= later.span.offset || later.span.end() <= run.span.offset) continue;
      if (const auto common = first_overlap(run.span, later.span)) {
        suspects_[{earlier, store}] = {run, later, *common};
        return;
      }
    }
  }
}

void RegisterRaces::replay(Exec& call, size_t accesses) {
  RegisterClocks clocks(accesses);
  // By access, its latest runs, each with the execution that made it.
  std::vector<std::deque<std::pair<RegisterClocks::Stamp, RegisterRun>>> history(accesses);
  auto judge = [&](Suspect& suspect, size_t earlier, const RegisterRun& now) {
    for (auto run = history[earlier].rbegin();
         run != history[earlier].rend() && !clocks.has_ended(run->first) && !suspect.races; ++run) {
      if (const auto common = first_overlap(run->second.span, now.span)) suspect = {run->second, now, *common, true};
    }
  };
  vf::Body body;
  body.replay(call, [&](const Site& site, std::span<const RegisterRun> touched) {
    clocks.advance(site, body.slots);
    for (const RegisterRun& run : touched) {
      const size_t number = number_of(site);
      for (auto& [numbers, suspect] : suspects_) {
        if (numbers.second == number) judge(suspect, numbers.first, run);
        if (!first_overlap(run.span, suspect.bytes)) continue;
        suspect.earlier_is_seen = suspect.earlier_is_seen || numbers.first == number;
        suspect.later_is_seen = suspect.later_is_seen || numbers.second == number;
      }
      history[number].emplace_back(clocks.latest(), run);
      if (history[number].size() > kMaxRuns) history[number].pop_front();
    }
  });
}

void RegisterRaces::report(RegisterLog log, size_t first, size_t second, const Suspect& race) {
  const RegisterRun &earlier = race.earlier, &later = race.later;
  const Span& bytes = race.bytes;
  Severity severity = log[first].writes ? Severity::Error : Severity::Warning;
  // In a loop either store may be the one that comes second, and changes what the other wrote.
  const bool other_has_changed = log[first].writes && !earlier.event.site->loops.empty() && log[first].has_changed;
  if (log[second].writes && !log[second].has_changed && !other_has_changed) severity = Severity::Note;
  block_.findings.report(Code::Race, severity, earlier.event, later.event, [&] {
    const bool earlier_writes = vf::is_store(*earlier.event.site->op);
    const bool later_writes = vf::is_store(*later.event.site->op);
    const Declaration& tile = block_.module().declarations[later.declaration];
    const int64_t start = bytes.offset - tile.address;
    const std::string barrier =
        cat("vf.mem_bar(mode=pl.MemBarMode.", earlier_writes ? "VST" : "VLD", later_writes ? "_VST)" : "_VLD)");
    return Finding{
        .message = cat(name_text(tile), " bytes ", start, "..", start + bytes.length, " are ",
                       later_writes ? "written" : "read", " with no ordering after a ",
                       earlier_writes ? "write" : "read", " in the same vector function"),
        .help = "{}",
        .places = {later.event.place(later_writes ? "write" : "read"),
                   earlier.event.place(earlier_writes ? "write" : "read")},
        .notes =
            {severity == Severity::Note
                 ? "the store changes no byte in this run, so the order does not matter"
                 : "the loads and stores of a vector function keep their order only if they use the same register, or "
                   "if one needs the other's data"},
        .edits = {{earlier.event.location(), later.event.location(), {barrier}}}};
  });
}

}  // namespace tilepipe
