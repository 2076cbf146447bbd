#include <algorithm>
#include <cctype>

#include "check/race_advice.h"
#include "ir/sync_sites.h"

namespace tilepipe {
namespace {

using Lines = std::vector<std::string>;

// Those above are the hard sync_all's.
constexpr int kUserEventIds = 11;

CoreKind kind_of(const Event& event) { return kind_of_core(event.core); }

struct Remedy {
  std::string help;
  std::vector<Edit> edits;
};

// Sync cannot stand inside a vector or SIMT function, so for an access there it goes beside the call.
const LocationRef& statement_of(const Program& program, const Event& event) {
  const Routine& routine = *program.entries[static_cast<int>(kind_of(event))];
  const size_t position = position_of(program, kind_of(event), *event.site);
  return position < routine.code.size() ? routine.code[position].site->op->location : event.location();
}
Edit after(const Program& program, const Event& event, Lines lines) {
  return {.after = statement_of(program, event), .lines = std::move(lines)};
}
Edit before(const Program& program, const Event& event, Lines lines) {
  return {.before = statement_of(program, event), .lines = std::move(lines)};
}

// An id that is computed while running is most likely a low one.
std::optional<int> free_id(const std::vector<std::optional<int64_t>>& used, int count, int skipped) {
  const bool from_top = std::ranges::find(used, std::optional<int64_t>{}) != used.end();
  for (int i = 0; i < count; ++i) {
    const int id = from_top ? count - 1 - i : i;
    if (std::ranges::find(used, std::optional<int64_t>{id}) == used.end() && skipped-- == 0) return id;
  }
  return std::nullopt;
}

std::optional<int> free_flag(const Program& program, CoreKind kind, Pipe source, Pipe target) {
  if (!flag_targets(kind, source).has(target)) return std::nullopt;
  std::vector<std::optional<int64_t>> used;
  for (const SyncSite& site : sync_sites(program, kind)) {
    if ((site.kind == SyncKind::SetFlag && site.pipe == source && site.peer == target) ||
        (site.kind == SyncKind::WaitFlag && site.pipe == target && site.peer == source))
      used.push_back(site.id);
  }
  return free_id(used, kFlagIds, 0);
}

std::optional<int> free_event(const Program& program, int& advised) {
  std::vector<std::optional<int64_t>> used;
  for (const CoreKind kind : {CoreKind::Cube, CoreKind::Vector}) {
    for (const SyncSite& site : sync_sites(program, kind)) {
      if (site.kind == SyncKind::SetEvent || site.kind == SyncKind::WaitEvent) used.push_back(site.id);
    }
  }
  return free_id(used, kUserEventIds, advised++);
}

std::string event_call(std::string_view verb, Pipe pipe, int id, std::string_view mode = {}) {
  return cat("pl.system.", verb, "_cross_core(pipe=pl.PipeType.", pipe, ", event_id=", id,
             mode.empty() ? "" : ", sync_mode=pl.CrossCoreSyncMode.", mode, ")");
}

Lines within_core(const Program& program, const Event& first, const Event& second) {
  if (first.pipe == second.pipe) {
    std::string name = cat(first.pipe);
    std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
    return {cat("pl.system.bar_", name, "()")};
  }
  const std::optional<int> id = free_flag(program, kind_of(first), first.pipe, second.pipe);
  if (!id) return {"pl.system.bar_all()"};
  const std::string arguments =
      cat("(set_pipe=pl.PipeType.", first.pipe, ", wait_pipe=pl.PipeType.", second.pipe, ", event_id=", *id, ")");
  return {"pl.system.sync_src" + arguments, "pl.system.sync_dst" + arguments};
}

Remedy with_barrier(const Program& program, const Event& first, const Event& second, std::string_view lead = {}) {
  if (kind_of(first) == kind_of(second)) {
    const char* cores = kind_of(first) == CoreKind::Cube ? "AIC_ONLY" : "AIV_ONLY";
    return {cat(lead, "where every ", kind_of(first), " core gets equally often, {}"),
            {before(program, second, {cat("pl.system.sync_all(core_type=pl.SyncCoreType.", cores, ")")})}};
  }
  const Lines barrier{"pl.system.sync_all()"};
  return {"where every core gets equally often, {}",
          {after(program, first, barrier), before(program, second, barrier)}};
}

Remedy between_cores(const Program& program, const Race& race, int& events_advised) {
  const Event& first = race.earlier.event;
  const Event& second = race.later.event;
  const bool in_block = first.block == second.block;
  if (race.earlier.mode == Mode::Write && race.later.mode == Mode::Write && kind_of(first) == kind_of(second) &&
      first.site == second.site) {
    return {in_block ? "both vector cores run this line; give each its own part by pl.get_subblock_idx()"
                     : "give each block its own part by pl.get_block_idx(), or add the parts up with an atomic store"};
  }
  const std::optional<int> id = in_block ? free_event(program, events_advised) : std::nullopt;
  if (kind_of(first) == kind_of(second)) {
    const char* lead = in_block ? "give each vector core its own part by pl.get_subblock_idx(), or, "
                                : "give each block its own part by pl.get_block_idx(), or, ";
    if (!id) return with_barrier(program, first, second, lead);
    return {cat(lead, "where both get equally often, {}"),
            {before(program, second,
                    {event_call("set", first.pipe, *id, "INTER_SUBBLOCK"),
                     event_call("wait", second.pipe, *id, "INTER_SUBBLOCK")})}};
  }
  if (!id) return with_barrier(program, first, second);
  const char* priming =
      "\nif the write starts each round, the reader must also set the event once for each buffer before its loop";
  return {cat("{}", race.earlier.mode == Mode::Read ? priming : ""),
          {after(program, first, {event_call("set", first.pipe, *id)}),
           before(program, second, {event_call("wait", second.pipe, *id)})}};
}

Remedy remedy_for(const Program& program, const Race& race, int& events_advised) {
  const Event& first = race.earlier.event;
  const Event& second = race.later.event;
  auto clean = [&](const Access& access) {
    const Declaration& buffer = program.module->declarations[access.declaration];
    if (buffer.type.kind == Kind::Tensor) return cat("pl.system.dcci(", buffer.name, ")");
    return cat("pl.system.dcci(...)  # of a tensor on `", buffer.name, "`");
  };
  switch (race.cause) {
    case Race::Cause::NotCleaned: return {"{}", {after(program, first, {clean(race.earlier)})}};
    case Race::Cause::StaleLine: return {"{}", {before(program, second, {clean(race.later)})}};
    case Race::Cause::SharedLine:
      return {
          "give each core whole lines of 64 bytes, or write through a tile with pl.store, which is exact to the byte"};
    case Race::Cause::NoOrder: break;
  }
  if (first.block == second.block && first.core == second.core)
    return {"{}", {before(program, second, within_core(program, first, second))}};
  if (race.reason == kScalarWrite) return {"{}", {after(program, first, {"pl.system.bar_all()"})}};
  return between_cores(program, race, events_advised);
}

}  // namespace

void add_remedy(const Program& program, const Race& race, int& events_advised, Finding& finding) {
  auto [help, edits] = remedy_for(program, race, events_advised);
  finding.help = std::move(help);
  finding.edits = std::move(edits);
}

}  // namespace tilepipe
