// The launch of a SIMT function.
#include <algorithm>

#include "engines/simt/thread.h"
#include "ir/pass_rules.h"
#include "ops/simt/records.h"

namespace tilepipe::simt {
namespace {

using namespace param;

void verify_threads(const Call& call) {
  const std::vector<int64_t> extents = call.constants(kLaunchThreads);
  if (extents.empty() || extents.size() > 3)
    call.builder.fail(Code::InvalidArgument, cat("threads have 1 to 3 dimensions, not ", extents.size()));
  const int64_t bound = call[kLaunchMaxThreads].known_integer().value_or(0);
  if (bound < 1 || bound > kMaxThreads)
    call.builder.fail(Code::InvalidArgument, cat("`max_threads` must be from 1 to ", kMaxThreads, ", not ", bound));
  int64_t count = 1;
  for (const int64_t extent : extents) count *= std::clamp<int64_t>(extent, 0, bound + 1);
  if (count < 1 || count > bound) {
    call.builder.fail(Code::InvalidArgument,
                      cat("this function takes from 1 to max_threads=", bound, " threads, not ", list_text(extents)));
  }
}

void verify_launch(Call& call) {
  call.require_core(CoreKind::Vector, "runs");
  if (call.builder.module().kind != KernelKind::Simt) verify_threads(call);
  for (const Operand& argument : call[kLaunchArguments].items()) {
    if (argument.is(Kind::Group))
      call.builder.fail(Code::TypeMismatch, "a SIMT function cannot take a tile group", "pass .current() or .next()");
    if (argument.is(Kind::Tile) && argument.tile().space != Space::Vec)
      call.builder.fail(Code::MemorySpace, cat("a SIMT function reaches only tiles in UB, not ", argument.describe()));
  }
  // Only tiles need locks. The body's own operations say which tensors it writes.
  std::erase_if(call.op.args[kLaunchArguments].items(), [](const Operand& each) { return !each.is(Kind::Tile); });
}

void run_launch(Exec& exec) {
  if (exec.turn == nullptr) {
    // Without turns it runs to its end, so one for each thread of the host is enough.
    thread_local ThreadBlock team;
    team.start(exec);
    return team.run();
  }
  if (!exec.turn->state) {
    const auto team = std::make_shared<ThreadBlock>();
    exec.turn->state = team;
    team->start(exec);
  }
  static_cast<ThreadBlock*>(exec.turn->state.get())->run();
}

const Family family([](Registry& registry) {
  registry.add({.name = "ir.simt_launch",
                .params = {integers("threads").constant(), integer("max_threads").constant(),
                           Param{"args", Kind::List}.updates(), integer("group_size").optional()},
                .pipe = Pipe::V,
                .cost = Cost::Vector,
                .body = Scope::SimtFunction,
                .verify = verify_launch,
                .run = run_launch,
                .rules = {&kFenceBeforeGridSync}});
});

}  // namespace
}  // namespace tilepipe::simt
