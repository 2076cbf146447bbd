// Fills a run of global memory.
#include <algorithm>
#include <cstring>

#include "ir/builder.h"
#include "machine/exec.h"
#include "ops/storage/tensor_views.h"

namespace tilepipe {
namespace {

using namespace param;

enum : uint8_t { kTensor, kOffset, kSize, kValue };

void verify_init_output(Call& call) {
  call.require_range(kOffset, 0, Pointer::kMaxOffset, Code::OutOfBounds);
  call.require_range(kSize, 0, Pointer::kMaxOffset, Code::OutOfBounds);
  call.op.args[kValue] = call.builder.cast(call[kValue].is_none() ? Operand(0) : call[kValue], call[kTensor].dtype());
}

void run_init_output(Exec& exec) {
  const TensorValue& tensor = exec.tensor(kTensor);
  const int64_t reach = reach_of(tensor, exec[kTensor].type());
  const int64_t first = exec.integer(kOffset);
  const int64_t size = exec.integer(kSize);
  if (size == 0) return;
  if (first < 0 || size < 0 || first > reach - size) {
    exec.fault(Code::OutOfBounds, cat("`init_output` fills ", size, " elements from ", first, ", but ",
                                      exec.name(kTensor), " has ", reach));
  }
  const DType dtype = exec[kTensor].dtype();
  const Matrix run =
      exec.write(exec.in_global_memory({.origin = first, .rows = 1, .cols = size, .dtype = dtype}, tensor.start));
  run.set(0, 0, exec.bits(kValue));
  for (int64_t done = 1; done < size; done *= 2)
    std::memcpy(run.at(0, done), run.at(0, 0), bytes_of(dtype, std::min(done, size - done)));
}

const Family family([](Registry& registry) {
  registry.add({.name = "init_output",
                .doc = "Fills `size` elements of a tensor, from `offset` on, with a value.",
                .params = {tensor("tensor").of(kArithmetic).writes(), integer("offset").keyword().defaults_to(0),
                           integer("size").keyword(), scalar("value").keyword().optional()},
                .cores = CoreKind::Vector,
                .pipe = Pipe::MTE3,
                .cost = Cost::Transfer,
                .verify = verify_init_output,
                .run = run_init_output});
});

}  // namespace
}  // namespace tilepipe
