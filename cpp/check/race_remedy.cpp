#include <algorithm>
#include <cctype>

#include "check/atomic_handovers.h"
#include "check/race_advice.h"
#include "ir/sync_sites.h"

namespace tilepipe {
namespace {

using Lines = std::vector<std::string>;

CoreKind kind_of(const Event& event) { return kind_of_core(event.core); }

struct Remedy {
  std::string help;
  std::vector<Edit> edits;
};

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

// The statement that holds `location` in the function that `call` has entered.
LocationRef statement_in(const LocationRef& call, LocationRef location) {
  while (!is_same_place(location->caller.get(), call.get())) location = location->caller;
  return location;
}

// The two accesses of a race, and the lines that order them.
class Advice {
 public:
  Advice(const Program& program, const Race& race, int& events_advised)
      : program_(program),
        race_(race),
        events_advised_(events_advised),
        first_(race.earlier.event),
        second_(race.later.event),
        at_first_(program, first_),
        at_second_(program, second_) {}

  Remedy give() {
    switch (race_.cause) {
      case Race::Cause::NotCleaned: return clean(race_.earlier, at_first_);
      case Race::Cause::StaleLine: return clean(race_.later, at_second_);
      case Race::Cause::SharedLine:
        return {
            "give each core whole lines of 64 bytes, or write through a tile with pl.store, which is exact to the "
            "byte"};
      case Race::Cause::NoOrder: break;
    }
    if (program_.module->kind == KernelKind::Simt) return between_simt_blocks();
    const bool in_block = first_.block == second_.block;
    if (in_block && first_.core == second_.core) return on_one_core();
    if (race_.reason == kScalarWrite) return {"{}", {at_first_.after(at_first_.depth(), {"pl.system.bar_all()"})}};
    if (kind_of(first_) == kind_of(second_)) return between_like_cores(in_block);
    const std::optional<int> id = in_block ? free_event(program_, events_advised_) : std::nullopt;
    return between_cube_and_vector(id);
  }

 private:
  struct Side {
    const Event& event;
    const Placement& at;
    // How deep in the loops and branches around it a line is to go.
    size_t level = 0;
  };

  Remedy clean(const Access& access, const Placement& at) const {
    const Declaration& buffer = program_.module->declarations[access.declaration];
    const bool is_write = race_.cause == Race::Cause::NotCleaned;
    // Only the kernel itself is sure to know the buffer by its name.
    const LocationRef statement = statement_in(nullptr, at.own_line(at.depth()));
    const bool is_in_helper = statement != at.own_line(at.depth());
    const bool loops_in_helper = at.depth() > 0 && at.own_line(at.depth() - 1)->caller;
    if (buffer.type.kind != Kind::Tensor || (is_in_helper && loops_in_helper)) {
      return {cat("add pl.system.dcci(...) of a tensor on ", name_text(buffer), is_write ? " after " : " before ",
                  line_text(at.own_line(at.depth())))};
    }
    const Lines lines{cat("pl.system.dcci(", buffer.name, ")")};
    return {"{}", {is_write ? Edit{.after = statement, .lines = lines} : Edit{.before = statement, .lines = lines}}};
  }

  Remedy on_one_core() const {
    const Lines lines = within_core(program_, first_, second_);
    const LocationRef &earlier = at_first_.own_line(at_first_.depth()),
                      &later = at_second_.own_line(at_second_.depth());
    const LocationRef call = common_call(earlier, later);
    const LocationRef place = at_second_.statement(at_second_.depth(), call);
    // A helper among the arguments of the second runs after whatever stands before that statement.
    const LocationRef holder = statement_in(call, earlier);
    const bool is_argument = holder != earlier && is_same_place(place->caller.get(), call.get()) &&
                             place->line == holder->line && at_first_.stands_before(at_second_);
    return {"{}", {is_argument ? Edit{.after = earlier, .lines = lines} : Edit{.before = place, .lines = lines}}};
  }

  Remedy fence_threads(const Event& event) const {
    return {cat("if an atomic is to order the two, each thread needs pl.simt.threadfence() after ",
                line_text(event.location()),
                " and before that atomic, then pl.simt.syncthreads() if another thread makes it, and the other core "
                "must wait for its result; otherwise give each block its own part by pl.get_block_idx()")};
  }

  static Remedy between_simt_blocks() {
    return {
        "give each block its own part by pl.simt.block_idx(), or make both atomic, or put pl.simt.threadfence() "
        "between the two and then either an atomic that the other block waits for or pl.simt.this_grid().sync()"};
  }

  // A sync_all cannot stand where only one block gets at a time.
  Remedy mend_handover(const Handover& handover, const Side& first, const Side& second) const {
    if (handover.kind == Handover::Kind::Queue)
      return {"blocks take their work in any order, so give each block or each piece of work a part of its own"};
    const Side& giver = handover.kind == Handover::Kind::Lock ? second : first;
    if (giver.at.site().op->has(Trait::OrdersCores)) return fence_threads(giver.event);
    const Placement release(program_, kind_of(first_), *handover.release);
    const Pipe source = giver.event.pipe, target = handover.release->op->pipe;
    const bool is_awaited = std::ranges::any_of(sync_sites(program_, kind_of(first_)), [&](const SyncSite& site) {
      const Placement wait(program_, kind_of(first_), *site.site);
      return site.kind == SyncKind::WaitFlag && site.peer == source && (site.pipe == target || site.pipe == Pipe::S) &&
             giver.at.stands_before(wait) && wait.stands_before(release);
    });
    const std::string line = line_text(release.statement(release.depth()));
    if (release.has_while(release.common_depth(giver.at), release.depth()))
      return {cat(line_text(giver.event.location()), " runs before the wait at ", line, "; move it after that loop")};
    if (source == target || source == Pipe::S || is_awaited) {
      return {cat("check that the atomic at ", line,
                  " follows every such access, and that the other core waits for it, ", "as by the right count")};
    }
    return {cat("the atomic at ", line, " does not wait for ", source, "; {}"),
            {release.before(release.common_depth(giver.at),
                            within_core(program_, giver.event, {.core = giver.event.core, .pipe = target}))}};
  }

  Remedy between_like_cores(bool in_block) const {
    const Side one{first_, at_first_}, other{second_, at_second_};
    const bool is_turned = at_second_.stands_before(at_first_);
    const Side &upper = is_turned ? other : one, &lower = is_turned ? one : other;
    const bool in_one_call = &at_first_.site() == &at_second_.site() && at_first_.site().body != nullptr;
    const Handover handover =
        in_one_call ? Handover{} : handover_between(program_, kind_of(first_), upper.at, lower.at);
    if (handover.kind != Handover::Kind::None) return mend_handover(handover, upper, lower);
    if (race_.earlier.mode == Mode::Write && race_.later.mode == Mode::Write && first_.site == second_.site) {
      return {in_block
                  ? "both vector cores run this line; give each its own part by pl.get_subblock_idx()"
                  : "give each block its own part by pl.get_block_idx(), or add the parts up with an atomic store"};
    }
    const char* lead = in_block ? "give each vector core its own part by pl.get_subblock_idx(), or, "
                                : "give each block its own part by pl.get_block_idx(), or, ";
    if (in_one_call && at_first_.site().op->has(Trait::OrdersCores))
      return fence_threads(race_.earlier.mode == Mode::Read ? second_ : first_);
    // No barrier can stand between two accesses of one call.
    if (in_one_call)
      return {
          cat(lead, "put the two accesses in separate SIMT functions, with pl.system.sync_all between their calls")};
    // Nor in a loop whose end depends on the racing values.
    if (first_.pipe == Pipe::S && second_.pipe == Pipe::S && lower.at.has_while(0, lower.at.depth()))
      return {cat(lead, "for a counter or a flag that cores share, use atomics such as pl.atomic_add")};
    const size_t common = at_first_.common_depth(at_second_);
    if (!in_block && at_second_.is_in_work_queue(common))
      return {cat(lead, "as this loop is a work queue, each ticket its own part")};
    if (at_second_.first_divergent() < common)
      return {cat(lead, "with the two accesses in separate `if` statements, put pl.system.sync_all between those")};
    // Outside a common loop only the order of the text is possible.
    const bool swaps = at_second_.loops_within(common) == 0 && is_turned;
    const Placement& at = swaps ? at_first_ : at_second_;
    const std::optional<int> id = in_block ? free_event(program_, events_advised_) : std::nullopt;
    if (!id) {
      const char* cores = kind_of(first_) == CoreKind::Cube ? "AIC_ONLY" : "AIV_ONLY";
      return {cat(lead, "where every ", kind_of(first_), " core gets equally often, {}"),
              {at.before(common, {cat("pl.system.sync_all(core_type=pl.SyncCoreType.", cores, ")")})}};
    }
    return {cat(lead, "where both get equally often, {}"),
            {at.before(common, {event_call("set", (swaps ? second_ : first_).pipe, *id, "INTER_SUBBLOCK"),
                                event_call("wait", (swaps ? first_ : second_).pipe, *id, "INTER_SUBBLOCK")})}};
  }

  // Without an event's id, a barrier.
  Remedy between_cube_and_vector(std::optional<int> id) const {
    // Both sides must get there equally often: on every core, and in as many loops.
    size_t from = at_first_.first_divergent(), to = at_second_.first_divergent();
    const size_t loops = std::min(at_first_.loops_within(from), at_second_.loops_within(to));
    from = std::min(from, at_first_.level_of_loop(loops));
    to = std::min(to, at_second_.level_of_loop(loops));
    if (!id) {
      const Lines barrier{"pl.system.sync_all()"};
      return {"where every core gets equally often, {}",
              {at_first_.after(from, barrier), at_second_.before(to, barrier)}};
    }
    const Side one{first_, at_first_, from}, other{second_, at_second_, to};
    const bool first_reads = race_.earlier.mode == Mode::Read;
    if (first_reads || race_.later.mode == Mode::Read) {
      const Side &reader = first_reads ? one : other, &writer = first_reads ? other : one;
      if (const int lead = rounds_ahead(writer.event, reader.event, loops); lead > 0)
        return release_buffers(reader, writer, *id, lead);
    }
    return {"{}",
            {at_first_.after(from, {event_call("set", first_.pipe, *id)}),
             at_second_.before(to, {event_call("wait", second_.pipe, *id)})}};
  }

  // By how much the writer's loop variables are ahead in their first `loops` loops: 1 unless only the innermost differ.
  static int rounds_ahead(const Event& writer, const Event& reader, size_t loops) {
    loops = std::min({loops, writer.site->loops.size(), reader.site->loops.size()});
    for (size_t loop = 0; loop < loops; ++loop) {
      const int64_t lead = int64_t{writer.loops[loop]} - reader.loops[loop];
      if (lead != 0)
        return lead < 0 ? 0 : (loop + 1 < loops ? 1 : static_cast<int>(std::min<int64_t>(lead, kUserEventIds)));
    }
    return 0;
  }

  // The writer overwrites what an earlier round still reads. So it waits for a free buffer, and all start free.
  Remedy release_buffers(const Side& reader, const Side& writer, int id, int lead) const {
    const std::vector<Declaration>& all = program_.module->declarations;
    const Declaration& buffer = all[race_.later.declaration];
    const auto slots =
        std::ranges::count_if(all, [&](const Declaration& each) { return each.location == buffer.location; });
    const size_t free = lead % slots == 0 ? slots : 1;
    const std::string set = event_call("set", reader.event.pipe, id), wait = event_call("wait", writer.event.pipe, id);
    std::vector edits{reader.at.before(reader.at.level_of_loop(0), Lines(free, set)),
                      reader.at.after(reader.level, {set}), writer.at.before(writer.level, {wait}),
                      writer.at.after(writer.at.level_of_loop(0), Lines(free, wait))};
    // With no event from the writer at all, the reader does not wait for a full buffer either.
    if (std::ranges::count(sync_sites(program_, kind_of(writer.event)), SyncKind::SetEvent, &SyncSite::kind) > 0)
      return {"{}", edits};
    if (const std::optional<int> full = free_event(program_, events_advised_)) {
      edits.push_back(writer.at.after(writer.level, {event_call("set", writer.event.pipe, *full)}));
      edits.push_back(reader.at.before(reader.level, {event_call("wait", reader.event.pipe, *full)}));
    }
    return {"{}", edits};
  }

  const Program& program_;
  const Race& race_;
  int& events_advised_;
  const Event &first_, &second_;
  const Placement at_first_, at_second_;
};

}  // namespace

void add_remedy(const Program& program, const Race& race, int& events_advised, Finding& finding) {
  auto [help, edits] = Advice(program, race, events_advised).give();
  finding.help = std::move(help);
  finding.edits = std::move(edits);
}

}  // namespace tilepipe
