// Where in the launch a core stands.
#include "ir/builder.h"
#include "machine/block.h"
#include "machine/exec.h"
#include "machine/launch_state.h"

namespace tilepipe {
namespace {

// Two for the vector cores of a kernel that also uses the cube core, and otherwise one.
int subblocks(const Exec& exec) {
  const LaunchState& launch = *exec.block().launch;
  return launch.cores(exec.core.kind()) / launch.options.block_dim;
}

const Family family(kOutsideVectorFunctions, [](Registry& registry) {
  auto add = [&](std::string_view name, std::string_view doc, void (*run)(Exec&)) {
    registry.add({.name = name,
                  .doc = doc,
                  .traits = Trait::Quiet,
                  .verify = [](Call& call) { call.returns(Type::scalar(DType::Int64)); },
                  .run = run});
  };
  add("get_block_idx", "The index of this core among the launch's cores of its kind.",
      [](Exec& exec) { exec.set_result(exec.block().index * subblocks(exec) + exec.core.subblock()); });
  add("get_block_num", "The number of blocks in the launch.",
      [](Exec& exec) { exec.set_result(exec.block().launch->options.block_dim); });
  add("get_subblock_idx", "The index of this core among the block's cores of its kind.",
      [](Exec& exec) { exec.set_result(exec.core.subblock()); });
  add("get_subblock_num", "The number of cores of this kind in a block.",
      [](Exec& exec) { exec.set_result(subblocks(exec)); });
});

}  // namespace
}  // namespace tilepipe
