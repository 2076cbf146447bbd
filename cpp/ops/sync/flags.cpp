// Flags between the pipes of one core, and barriers.
#include "machine/exec.h"
#include "ops/sync/pipes.h"

namespace tilepipe {
namespace {

using namespace param;

enum : uint8_t { kSetPipe, kWaitPipe, kEventId };

void verify_flag(Call& call) {
  require_own_pipe(call, kSetPipe);
  require_own_pipe(call, kWaitPipe);
  const auto source = call[kSetPipe].as<Pipe>();
  const auto target = call[kWaitPipe].as<Pipe>();
  if (const PipeSet targets = flag_targets(call.builder.core(), source); !targets.has(target)) {
    call.fail(
        Code::SyncProtocol, cat("has no flag from ", source, " to ", target, " on the ", call.builder.core(), " core"),
        cat(source, " can signal ", targets.text(), source == target ? "; a barrier orders one pipe's own work" : ""));
  }
  call.require_range(kEventId, 0, kFlagIds - 1, Code::SyncProtocol);
}

int flag_id(Exec& exec) { return static_cast<int>(exec.integer_within(kEventId, 0, kFlagIds - 1, Code::SyncProtocol)); }

void run_set(Exec& exec) {
  exec.sync().set_flag(event_on(exec, exec[kSetPipe].as<Pipe>()), exec[kWaitPipe].as<Pipe>(), flag_id(exec));
}

void run_wait(Exec& exec) {
  exec.sync().wait_flag(event_on(exec, exec[kWaitPipe].as<Pipe>()), exec[kSetPipe].as<Pipe>(), flag_id(exec));
}

void run_barrier(Exec& exec) { exec.sync().barrier(event_on(exec, static_cast<Pipe>(exec.op().def->variant))); }

const Family family([](Registry& registry) {
  const std::vector<Param> params{pipe_param("set_pipe"), pipe_param("wait_pipe"), integer("event_id").keyword()};
  registry.add({.name = "system.sync_src",
                .doc = "Sets a flag once the earlier work of `set_pipe` has finished.",
                .params = params,
                .cost = Cost::Sync,
                .sync = SyncKind::SetFlag,
                .verify = verify_flag,
                .run = run_set});
  registry.add({.name = "system.sync_dst",
                .doc = "Holds `wait_pipe` until the flag is set, then clears it.",
                .params = params,
                .cost = Cost::Sync,
                .sync = SyncKind::WaitFlag,
                .verify = verify_flag,
                .run = run_wait});

  auto barrier = [&](std::string_view name, Pipe pipe, CoreSet cores) {
    registry.add({.name = name,
                  .doc = "Holds the pipe until its own earlier work has finished.",
                  .cores = cores,
                  .cost = Cost::Sync,
                  .sync = SyncKind::Barrier,
                  .variant = static_cast<int>(pipe),
                  .run = run_barrier});
  };
  barrier("system.bar_m", Pipe::M, CoreKind::Cube);
  barrier("system.bar_mte1", Pipe::MTE1, CoreKind::Cube);
  barrier("system.bar_mte2", Pipe::MTE2, kAnyCore);
  barrier("system.bar_mte3", Pipe::MTE3, kAnyCore);
  barrier("system.bar_fix", Pipe::FIX, CoreKind::Cube);
  registry.add({.name = "system.bar_all",
                .doc = "Holds the core until the earlier work of all its pipes has finished.",
                .cost = Cost::Sync,
                .run = [](Exec& exec) { exec.sync().barrier_all(exec.event); }});
});

}  // namespace
}  // namespace tilepipe
