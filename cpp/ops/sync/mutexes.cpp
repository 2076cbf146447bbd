// Mutexes between the pipes of one core, by hand and by auto mutex.
#include <bit>

#include "machine/exec.h"
#include "machine/handlers.h"
#include "machine/shortcuts.h"
#include "ops/sync/pipes.h"

namespace tilepipe {
namespace {

using namespace param;

enum : uint8_t { kPipe, kId, kMode, kMaxId, kCandidates };
enum : uint8_t { kLock, kUnlock };

void verify_mutex(Call& call) {
  require_own_pipe(call, kPipe);
  call.require_range(kId, 0, kMutexIds - 1, Code::SyncProtocol);
  call.require_range(kMode, 0, 1, Code::InvalidArgument);
  call.require_range(kMaxId, 1, kMutexIds, Code::SyncProtocol);
  for (const int64_t id : call.constants(kCandidates)) {
    if (id < 0 || id >= kMutexIds)
      call.fail(Code::SyncProtocol, cat("needs `mutex_ids` from 0 to ", kMutexIds - 1, ", not ", id));
  }
}

// A run-time id must be among the candidates, if the kernel names any.
void check_candidates(Exec& exec, int64_t id) {
  if (exec[kId].known_integer()) return;
  bool listed = !exec.has(kCandidates) && (!exec.has(kMaxId) || id < exec.integer(kMaxId));
  for (const Operand& candidate : exec[kCandidates].items()) listed = listed || candidate.known_integer() == id;
  if (!listed)
    exec.fault(Code::SyncProtocol,
               cat("mutex id ", id, " is not among those that `mutex_ids` or `max_mutex_id` allow"));
}

void act(Exec& exec, int id, bool waits) {
  const Event event = event_on(exec, exec[kPipe].as<Pipe>());
  if (exec.op().def->variant == kLock) {
    exec.sync().lock(event, id, waits);
  } else {
    exec.sync().unlock(event, id);
  }
}

void run_manual(Exec& exec) {
  const int64_t id = exec.integer_within(kId, 0, kMutexIds - 1, Code::SyncProtocol);
  check_candidates(exec, id);
  act(exec, static_cast<int>(id), exec.integer(kMode) == 0);
}

void run_automatic(Exec& exec) {
  uint32_t ids = 0;
  for (int i = 0; i < std::ssize(exec[1].items()); ++i) ids |= exec.tile(1, i).mutexes;
  for (; ids != 0; ids &= ids - 1) act(exec, std::countr_zero(ids), true);
}

template <bool locks>
const Instruction* pass_automatic(Frame& frame, const Instruction* instruction) {
  const Site& site = *instruction->site;
  uint32_t ids = 0;
  for (int32_t leaf = 0, count = site.first_leaf.back(); leaf < count; ++leaf) {
    const TileValue& tile = frame.tiles[static_cast<int32_t>(frame.slots[site.slots[leaf]])];
    if (tile.declaration < 0) return handlers::run_operation(frame, instruction);
    ids |= tile.mutexes;
  }
  const auto pipe = site.op->args[kPipe].as<Pipe>();
  if (pipe == Pipe::S && frame.watchers == 0 && frame.core->leases->note_mutexes(site, ids, locks))
    return instruction + 1;
  return pass_mutexes(frame, instruction, pipe, ids, locks);
}

const Family family([](Registry& registry) {
  const std::vector<Param> params{pipe_param("pipe"), integer("mutex_id").keyword(),
                                  integer("mode").constant().keyword().defaults_to(0).only_in({}),
                                  integer("max_mutex_id").constant().keyword().optional().only_in(kAugust),
                                  integers("mutex_ids").keyword().optional().only_in(kAugust)};
  registry.add({.name = "system.mutex_lock",
                .doc = "Holds the pipe until every earlier lock of the mutex has been unlocked.",
                .params = params,
                .cost = Cost::Sync,
                .sync = SyncKind::Lock,
                .variant = kLock,
                .verify = verify_mutex,
                .run = run_manual});
  registry.add({.name = "system.mutex_unlock",
                .doc = "Releases the mutex once the pipe's earlier work has finished.",
                .params = params,
                .cost = Cost::Sync,
                .variant = kUnlock,
                .verify = verify_mutex,
                .run = run_manual});

  const std::vector<Param> automatic{choice("pipe", pipe_enum()), {"tiles", Kind::List}};
  registry.add({.name = "ir.lock",
                .params = automatic,
                .cost = Cost::Sync,
                .variant = kLock,
                .decode = always<pass_automatic<true>>,
                .run = run_automatic});
  registry.add({.name = "ir.unlock",
                .params = automatic,
                .cost = Cost::Sync,
                .variant = kUnlock,
                .decode = always<pass_automatic<false>>,
                .run = run_automatic});
});

}  // namespace
}  // namespace tilepipe
