// The shapes of tensors.
#include "ir/builder.h"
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

const Family family([](Registry& registry) {
  registry.add({.name = "tensor.shape",
                .doc = "Its extents.",
                .params = {tensor("tensor")},
                .is_property = true,
                .expand = shape_of_tensor});
  registry.add({.name = "ir.extent",
                .params = {tensor("tensor"), integer("axis")},
                .traits = Trait::Quiet,
                .scopes = kOutsideVectorFunctions,
                .verify = [](Call& call) { call.returns(Type::scalar(DType::Int64)); },
                .run = run_extent});
});

}  // namespace
}  // namespace tilepipe
