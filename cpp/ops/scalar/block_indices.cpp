// Where in the launch a core stands.
#include "engines/simt/thread.h"
#include "ir/builder.h"
#include "machine/exec.h"

namespace tilepipe {
namespace {

const Family family(kOutsideVectorFunctions, [](Registry& registry) {
  auto add = [&](std::string_view name, std::string_view doc, Traits traits, void (*run)(Exec&)) {
    registry.add({.name = name,
                  .doc = doc,
                  .traits = traits | Trait::Quiet | Trait::KeepsLeases | Trait::AsksForPlace,
                  .verify = [](Call& call) { call.returns(Type::scalar(DType::Int64)); },
                  .decode_crowd = always<simt::run_once_if_uniform>,
                  .run = run});
  };
  add("get_block_idx", "The index of this core among the launch's cores of its kind.", Trait::DiffersByCore,
      [](Exec& exec) { exec.set_result(exec.core.rank()); });
  add("get_block_num", "The number of blocks in the launch.", {},
      [](Exec& exec) { exec.set_result(exec.core.grid->options.block_dim); });
  add("get_subblock_idx", "The index of this core among the block's cores of its kind.", Trait::DiffersByCore,
      [](Exec& exec) { exec.set_result(exec.core.subblock()); });
  add("get_subblock_num", "The number of cores of this kind in a block.", {},
      [](Exec& exec) { exec.set_result(exec.core.grid->cores_per_block(exec.core.kind())); });
});

}  // namespace
}  // namespace tilepipe
