// Events between cores, and barriers for all cores.
#include "ir/portability.h"
#include "machine/exec.h"
#include "ops/sync/pipes.h"

namespace tilepipe {
namespace {

using namespace param;

const EnumDef kCrossCoreMode = enum_up_to("CrossCoreSyncMode", CrossCoreMode::UnicastBlock);

enum class Participants : uint8_t { Mixed, VectorOnly, CubeOnly };
const EnumDef kParticipants{"SyncCoreType", {"MIX", "AIV_ONLY", "AIC_ONLY"}};

enum class BarrierMode : uint8_t { Hard, Soft };
const EnumDef kBarrierMode{"SyncAllMode", {"HARD", "SOFT"}};

enum : uint8_t { kPipe, kEventId, kMode };

void verify_event(Call& call) {
  require_own_pipe(call, kPipe);
  call.require_range(kEventId, 0, kCrossCoreIds - 1, Code::SyncProtocol);
  if (call[kMode].as<CrossCoreMode>() == CrossCoreMode::InterSubblock)
    call.require_core(CoreKind::Vector, "in INTER_SUBBLOCK mode runs");
}

void run_event(Exec& exec) {
  const auto mode = exec[kMode].as<CrossCoreMode>();
  const int ids =
      mode == CrossCoreMode::UnicastBlock && exec.core.kind() == CoreKind::Cube ? 2 * kCrossCoreIds : kCrossCoreIds;
  const auto id = static_cast<int>(exec.integer_within(kEventId, 0, ids - 1, Code::SyncProtocol));
  const bool is_set = exec.op().def->sync == SyncKind::SetEvent;
  exec.sync().cross_core_event(event_on(exec, exec[kPipe].as<Pipe>()), is_set, mode, id);
}

enum : uint8_t { kWorkspaces, kCoreType, kBarrier };

CoreSet kinds_of(Participants participants) {
  if (participants == Participants::Mixed) return kAnyCore;
  return participants == Participants::CubeOnly ? CoreKind::Cube : CoreKind::Vector;
}

// Leaves `used_cores`, if given, as the only workspace: the barrier is a primitive here and touches no memory.
void verify_sync_all(Call& call) {
  const CoreSet kinds = kinds_of(call[kCoreType].as<Participants>());
  SpaceSet needed;
  if (call[kBarrier].as<BarrierMode>() == BarrierMode::Soft) {
    needed = Space::DDR;
    if (kinds.has(CoreKind::Vector)) needed = needed | Space::Vec;
    if (kinds.has(CoreKind::Cube)) needed = needed | Space::Mat;
  }
  SpaceSet missing = needed;
  std::vector<Operand> used_cores;
  for (const Operand& item : call[kWorkspaces].items()) {
    const Space space = item.is(Kind::Tile) ? item.tile().space : Space::DDR;
    if (item.is_integer() && used_cores.empty() && !needed.empty()) {
      used_cores.push_back(item);
    } else if ((item.is(Kind::Tile) || item.is(Kind::Tensor)) && missing.has(space)) {
      missing = missing - space;
    } else {
      call.fail(Code::InvalidArgument,
                cat("has no use for ", item.describe(), " as a workspace in this mode and for these cores"));
    }
  }
  if (!missing.empty()) call.fail(Code::InvalidArgument, cat("in soft mode lacks a workspace in ", missing.text()));
  call.op.args[kWorkspaces] = used_cores;
}

// The core's number among those of a barrier. Cube cores come first.
int rank_of(const Exec& exec, CoreSet kinds) {
  const bool follows_cubes = exec.core.kind() == CoreKind::Vector && kinds.has(CoreKind::Cube);
  return (follows_cubes ? exec.core.grid->cores(CoreKind::Cube) : 0) + exec.core.rank();
}

void run_sync_all(Exec& exec) {
  const CoreSet kinds = kinds_of(exec[kCoreType].as<Participants>());
  // The device compiles the barrier of one kind of core to nothing on the other.
  if (!kinds.has(exec.core.kind())) return;
  const Grid& launch = *exec.core.grid;
  int64_t members = 0;
  for (const CoreKind kind : {CoreKind::Cube, CoreKind::Vector}) {
    if (!kinds.has(kind)) continue;
    if (launch.cores(kind) == 0) {
      exec.halt(Code::Deadlock, cat("`sync_all` waits for the ", kind, " cores too, but this kernel has none"),
                cat("pass core_type=pl.SyncCoreType.", kind == CoreKind::Cube ? "AIV_ONLY" : "AIC_ONLY"));
    }
    members += launch.cores(kind);
  }
  const int64_t used = exec[kWorkspaces].items().empty() ? 0 : exec.integer(kWorkspaces);
  if (used < 0 || used > members)
    exec.halt(Code::Deadlock, cat("`sync_all` waits for ", used, " cores, but the launch has ", members));
  if (used > 0 && rank_of(exec, kinds) >= used) {
    exec.fault(Code::SyncProtocol,
               cat("`sync_all` is for the first ", used, " cores, but core ", rank_of(exec, kinds), " calls it too"),
               "call it only on those cores, or leave `used_cores` out");
  }
  exec.sync().sync_all(exec.event, kinds, static_cast<int>(used > 0 ? used : members),
                       exec[kBarrier].as<BarrierMode>() == BarrierMode::Soft);
}

const Rule kBothKindsOfCore{
    .name = "event-between-both-kinds",
    .evidence = "A",
    .statement = "An event between the cube core and the vector cores in a kernel that has only one kind of section.",
    .help = "leave it out, or add the other kind's section",
    .example = R"( if n == 0:
-    pl.system.set_cross_core(pipe=pl.PipeType.MTE3, event_id=0)
+    pass)",
    .in_function = [](const Op& op, const Survey& survey) -> Verdict {
      const auto& functions = survey.module.functions;
      if (op.args[kMode].as<CrossCoreMode>() < CrossCoreMode::IntraBlock || (functions[0] && functions[1])) return {};
      return Breach{
          cat("the device's compiler refuses this event in a kernel with only ", survey.function.core, " code")};
    }};

const Rule kScalarEvents{
    .name = "scalar-pipe-sets-within-block",
    .dialects = kToday,
    .evidence = "M",
    .statement = "`set_cross_core` on pipe S between blocks, or between the two vector cores.",
    .help = "set it on another pipe, after a flag from S to that pipe",
    .example = R"( across = pl.CrossCoreSyncMode.INTER_BLOCK
-pl.system.set_cross_core(pipe=pl.PipeType.S, event_id=0, sync_mode=across)
+pl.system.set_cross_core(pipe=pl.PipeType.MTE3, event_id=0, sync_mode=across)
 pl.system.wait_cross_core(pipe=pl.PipeType.S, event_id=0, sync_mode=across))",
    .at_call = [](const Call& call) -> Verdict {
      if (call[kPipe].as<Pipe>() != Pipe::S || call[kMode].as<CrossCoreMode>() >= CrossCoreMode::IntraBlock) return {};
      return Breach{"on pipe S the device sets an event only in the modes INTRA_BLOCK and UNICAST_BLOCK"};
    }};

const Family family([](Registry& registry) {
  const std::vector<Param> params{pipe_param("pipe"), integer("event_id").keyword(),
                                  choice("sync_mode", kCrossCoreMode).keyword().defaults_to(CrossCoreMode::IntraBlock)};
  registry.add({.name = "system.set_cross_core",
                .doc = "Raises a counter of other cores once the pipe's earlier work has finished.",
                .params = params,
                .cost = Cost::Sync,
                .sync = SyncKind::SetEvent,
                .verify = verify_event,
                .run = run_event,
                .rules = {&kBothKindsOfCore, &kScalarEvents}});
  registry.add({.name = "system.wait_cross_core",
                .doc = "Holds the pipe until other cores have raised the counter, then lowers it.",
                .params = params,
                .cost = Cost::Sync,
                .sync = SyncKind::WaitEvent,
                .verify = verify_event,
                .run = run_event,
                .rules = {&kBothKindsOfCore}});
  registry.add({.name = "system.sync_all",
                .doc = "Holds all pipes until every core that takes part has finished its earlier work.",
                .params = {Param{"workspaces", Kind::List}.optional().only_in(kAugust),
                           choice("core_type", kParticipants).keyword().defaults_to(Participants::Mixed),
                           choice("mode", kBarrierMode).keyword().defaults_to(BarrierMode::Hard).only_in(kAugust)},
                .cost = Cost::Sync,
                .verify = verify_sync_all,
                .run = run_sync_all});
});

}  // namespace
}  // namespace tilepipe
