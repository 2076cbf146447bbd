#include "launch/launch.h"

#include <stdexcept>

#include "check/launch_races.h"
#include "check/pitch.h"
#include "check/portability.h"
#include "check/protocol.h"
#include "check/register_races.h"
#include "check/task_order.h"
#include "check/thread_races.h"
#include "check/tile_overlaps.h"
#include "check/undefined_data.h"
#include "ir/silence.h"
#include "machine/block.h"
#include "machine/launch_state.h"
#include "timing/recorder.h"

namespace tilepipe {
namespace {

struct BlockObservers {
  explicit BlockObservers(Block& block) : block(block) {}

  template <class Kind, class... Arguments>
  void join(Kind& observer, Arguments&&... arguments) {
    observer.start(arguments...);
    block.audience.add(observer);
  }

  Block& block;
  HappensBefore order{block};
  Protocol protocol{block, order};
  BlockRaces races{block, order};
  RegisterRaces register_races{block};
  ThreadRaces thread_races;
  TaskOrder tasks;
  TileOverlaps overlaps{block};
  Pitches pitches;
  UndefinedTracker undefined{block};
  PortabilityRules rules;
  timing::Recorder recorder{block};
  inspect::CoverageObserver coverage;
};

}  // namespace

LaunchResult launch(const Program& program, const std::vector<Argument>& arguments, const LaunchOptions& options,
                    const Recording& recording) {
  if (std::ssize(arguments) != program.module->parameter_count || options.block_dim < 1 ||
      options.block_dim > kMaxBlocks || options.threads < 1) {
    throw std::invalid_argument("the launch does not match the program");
  }
  LaunchState state({program, arguments, options});
  LaunchOrder order(options.block_dim);
  LaunchRaces races(state);
  std::shared_ptr<timing::Trace> trace;
  if (recording.trace)
    trace = std::make_shared<timing::Trace>(
        timing::Trace{&program, options.chip, std::vector<timing::BlockTrace>(options.block_dim)});

  state.attach_observers = [&](Block& block) {
    if (!block.kept_observers) block.kept_observers = std::make_shared<BlockObservers>(block);
    auto& all = *static_cast<BlockObservers*>(block.kept_observers.get());
    if (options.check) {
      // The clocks come first, as others read them.
      all.join(all.order, order);
      all.join(all.protocol);
      all.join(all.overlaps);
      all.join(all.races, races);
      all.join(all.register_races);
      all.join(all.pitches);
      all.join(all.undefined);
      if (!program.module->stages.empty()) all.join(all.tasks);
      block.audience.add(all.thread_races);
      block.audience.add(all.rules);
    }
    if (trace) all.join(all.recorder, trace->blocks[block.index], options.check ? &all.order : nullptr);
    if (recording.coverage != nullptr) all.join(all.coverage, *recording.coverage);
  };
  const std::optional<Finding> stop = state.run();

  if (options.check && !state.cancelled) state.findings.merge(races.finish());
  LaunchResult result{state.findings.take(), state.halted || stop.has_value(), trace};
  if (stop) result.findings.insert(result.findings.begin(), *stop);
  if (trace) trace->halted = result.halted;
  if (!options.check) return result;
  result.findings.insert(result.findings.end(), program.module->findings.begin(), program.module->findings.end());
  if (!state.fits_chip()) {
    result.findings.push_back({Code::BlockDim, Severity::Note,
                               cat(options.block_dim, " blocks do not fit on ", options.chip->device_name, " at once"),
                               "some releases of PyPTO Pro refuse such a launch, and others clamp it"});
  }
  drop_silenced(program, result.halted, result.findings);
  return result;
}

}  // namespace tilepipe
