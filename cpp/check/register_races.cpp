#include "check/register_races.h"

#include "engines/vf/accesses.h"

namespace tilepipe {

using vf::Order, vf::order_of;

void RegisterRaces::load_met_stores(RegisterLog log, size_t load, const RegisterRun& run) {
  for (size_t number = 0; number < log.size(); ++number) {
    const RegisterAccesses& store = log[number];
    if (!store.writes || order_of(*run.event.site, number) == Order::SameRegister || reported_.contains({load, number}))
      continue;
    for (size_t i = store.runs.size(); i > store.first_pending; --i) {
      const auto common = first_overlap(store.runs[i - 1].span, run.span);
      if (!common) continue;
      report(Severity::Error, store.runs[i - 1], run, *common);
      reported_.emplace(load, number);
      break;
    }
  }
}

void RegisterRaces::registers_logged(const Event& /*call*/, RegisterLog log, bool is_last) {
  for (size_t store = 0; store < log.size(); ++store) {
    for (size_t other = 0; log[store].writes && other < log.size(); ++other) {
      if (log[other].overlaps(log[store]) && order_of(*log[store].runs[0].event.site, other) == Order::None)
        judge_store(log, other, store);
    }
  }
  if (is_last) reported_.clear();
}

void RegisterRaces::judge_store(RegisterLog log, size_t earlier, size_t store) {
  const RegisterAccesses& first = log[earlier];
  const Site& site = *first.runs[0].event.site;
  // Between the same two barriers, runs do not tell which came first. A load did, unless it was found to come second.
  // Two stores are taken in the order of their lines.
  const bool may_come_first =
      order_of(site, store) == Order::None && (first.writes ? earlier < store : !reported_.contains({earlier, store}));
  Severity severity = first.writes ? Severity::Error : Severity::Warning;
  // In a loop either store may be the one that comes second, and changes what the other wrote.
  const bool other_has_changed = first.writes && !site.loops.empty() && first.has_changed;
  if (!log[store].has_changed && !other_has_changed) severity = Severity::Note;
  const auto ordering = first.writes ? &RegisterRun::Barriers::store_store : &RegisterRun::Barriers::load_store;
  for (const RegisterRun& later : log[store].runs) {
    for (const RegisterRun& run : first.runs) {
      if (run.barriers.any > later.barriers.any || (run.barriers.any == later.barriers.any && !may_come_first)) break;
      if (run.barriers.*ordering != later.barriers.*ordering) continue;
      if (run.span.end() <= later.span.offset || later.span.end() <= run.span.offset) continue;
      if (const auto common = first_overlap(run.span, later.span)) return report(severity, run, later, *common);
    }
  }
}

void RegisterRaces::report(Severity severity, const RegisterRun& earlier, const RegisterRun& later, const Span& bytes) {
  block_.findings.report(Code::Race, severity, earlier.event, later.event, [&] {
    const bool earlier_writes = vf::is_store(*earlier.event.site->op);
    const bool later_writes = vf::is_store(*later.event.site->op);
    const Declaration& tile = block_.module().declarations[later.declaration];
    const int64_t first = bytes.offset - tile.address;
    const std::string barrier =
        cat("vf.mem_bar(mode=pl.MemBarMode.", earlier_writes ? "VST" : "VLD", later_writes ? "_VST)" : "_VLD)");
    return Finding{
        .message = cat(name_text(tile), " bytes ", first, "..", first + bytes.length, " are ",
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
