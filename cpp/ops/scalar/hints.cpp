// Operations that change only how long the device takes, and the counter that tells the time there.
#include "ir/builder.h"
#include "machine/exec.h"

namespace tilepipe {
namespace {

using namespace param;

const EnumDef kScope{"MemDsb", {"ALL", "DDR", "UB"}};

// Large enough that a loop which waits for the counter ends soon.
constexpr int64_t kCyclesPerReading = 100;

Operand nothing(Call& /*call*/) { return {}; }

void verify_get_cycle(Call& call) {
  call.builder.remark(Severity::Note, Code::Unsupported, "`get_cycle` only rises here, and does not measure time");
  call.returns(Type::scalar(DType::Int64));
}

void verify_stamp(Call& call) {
  call.require_range(1, 0, 4095, Code::InvalidArgument);
  const auto pipe = call[0].as<Pipe>();
  if (pipe != Pipe::ALL && !pipes_of(call.builder.core()).has(pipe))
    call.fail(Code::WrongCore, cat("names the pipe ", pipe, ", which the ", call.builder.core(), " core lacks"));
}

const Family family([](Registry& registry) {
  registry.add(kScope);
  registry.add({.name = "get_cycle",
                .doc = "The core's cycle counter. Here it rises with each reading and each `nop`.",
                .verify = verify_get_cycle,
                .run = [](Exec& exec) { exec.set_result(exec.core.cycle_counter += kCyclesPerReading); }});
  registry.add({.name = "system.nop",
                .doc = "Delays the core by about `n` cycles, and orders nothing.",
                .params = {integer("n").constant()},
                .traits = Trait::Quiet,
                .verify = [](Call& call) { call.require_range(0, 0, INT32_MAX, Code::InvalidArgument); },
                .run = [](Exec& exec) { exec.core.cycle_counter += exec.integer(0); }});
  registry.add({.name = "mark_stamp",
                .doc = "Marks a point for the device's profiler.",
                .params = {choice("pipe", pipe_enum()), integer("id").constant()},
                .verify = verify_stamp,
                .expand = nothing});
  // Here they are always in order.
  registry.add({.name = "system.dsb",
                .doc = "Orders the core's own scalar accesses. It waits for no other pipe or core.",
                .params = {choice("scope", kScope).keyword().defaults_to(0)},
                .expand = nothing});
  registry.add({.name = "system.icache_preload",
                .doc = "Prefetches instructions, in units of 2 KiB.",
                .params = {integer("prefetch_len")},
                .verify =
                    [](Call& call) {
                      call.require_range(0, 0, call.builder.core() == CoreKind::Cube ? 15 : 7, Code::InvalidArgument);
                    },
                .expand = nothing});
  const Param force = flag("force").keyword().defaults_to(true);
  registry.add({.name = "system.set_next_task_start",
                .doc = "Lets the next kernel of a SuperKernel start. It does nothing in a kernel of its own.",
                .params = {force},
                .expand = nothing});
  registry.add({.name = "system.wait_pre_task_end",
                .doc = "Waits for the previous kernel of a SuperKernel. It does nothing in a kernel of its own.",
                .params = {force},
                .expand = nothing});
});

}  // namespace
}  // namespace tilepipe
