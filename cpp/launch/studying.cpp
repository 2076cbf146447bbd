#include "launch/studying.h"

#include "launch/copies.h"
#include "launch/launch.h"
#include "machine/block.h"
#include "repair/logger.h"

namespace tilepipe {

void add_to_study(repair::Study& study, const Program& program, std::vector<Argument> arguments, LaunchOptions options,
                  std::vector<timing::ArgumentPlace> places) {
  const ArgumentCopies copies(std::move(arguments), program.may_write);
  options.check = false;
  options.threads = 1;
  options.printout = std::make_shared<Printout>();
  repair::StudiedLaunch studied{.logs = std::vector<const repair::BlockLog*>(options.block_dim),
                                .arguments = std::move(places)};
  auto make_logger = [&](Block& block, const timing::Trace* trace) {
    return std::make_unique<repair::Logger>(block, trace->blocks[block.index], [&](repair::BlockLog log) {
      studied.logs[block.index] = study.add(std::move(log));
    });
  };
  studied.trace = launch(program, copies.arguments, options, {.trace = true, .make_observer = make_logger}).trace;
  study.add(std::move(studied));
}

}  // namespace tilepipe
