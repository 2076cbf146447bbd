// The shapes of tensors.
#include "engines/simt/thread.h"
#include "ir/builder.h"
#include "ir/portability.h"
#include "machine/exec.h"

namespace tilepipe {
namespace {

using namespace param;

Operand shape_of_tensor(Call& call) {
  std::vector<Operand> extents;
  for (const int64_t extent : call[0].type().shape) {
    extents.push_back(extent != kDynamic ? extent : call.builder.call("ir.extent", {call[0], std::ssize(extents)}));
  }
  return extents;
}

void run_extent(Exec& exec) {
  const TensorValue& value = exec.tensor(0);
  const int64_t axis = exec.integer(1);
  exec.set_result(value.shape[axis] / (value.counts_pairs && axis == value.rank - 1 ? 2 : 1));
}

Operand count_elements(Call& call) {
  Operand count = call.builder.constant(DType::Int64, 1);
  const Operand extents = shape_of_tensor(call);
  for (const Operand& extent : extents.items()) count = call.builder.call("scalar.mul", {count, extent});
  return count;
}

const Rule kOnlyOnAiCpu{.name = "numel-outside-ai-cpu",
                        .dialects = kToday,
                        .is_about_later_form = true,
                        .evidence = "P",
                        .statement = "`pl.numel` in any kernel but an AI CPU kernel.",
                        .help = "multiply the extents of `.shape`",
                        .example = R"(-count = pl.numel(x)
+count = x.shape[0] * x.shape[1])",
                        .at_call = [](const Call& call) -> Verdict {
                          if (call.builder.module().kind == KernelKind::AiCpu) return {};
                          return Breach{"the device has `numel` only in AI CPU kernels"};
                        }};

const Family family([](Registry& registry) {
  registry.add({.name = "tensor.shape",
                .doc = "Its extents.",
                .params = {tensor("tensor")},
                .is_property = true,
                .expand = shape_of_tensor});
  registry.add({.name = "numel",
                .doc = "The number of elements in a tensor.",
                .params = {tensor("tensor")},
                .expand = count_elements,
                .rules = {&kOnlyOnAiCpu}});
  registry.add({.name = "ir.extent",
                .params = {tensor("tensor"), integer("axis")},
                .traits = {Trait::Quiet, Trait::KeepsLeases},
                .scopes = kOutsideVectorFunctions,
                .verify = [](Call& call) { call.returns(Type::scalar(DType::Int64)); },
                .decode_crowd = always<simt::run_once_if_uniform>,
                .run = run_extent});
});

}  // namespace
}  // namespace tilepipe
