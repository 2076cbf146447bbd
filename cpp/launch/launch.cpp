#include "launch/launch.h"

#include <algorithm>
#include <stdexcept>
#include <variant>

#include "check/bare_launch.h"
#include "check/garbage/register_flow.h"
#include "check/garbage/stale_tails.h"
#include "check/garbage/thread_flow.h"
#include "check/garbage/tile_flow.h"
#include "check/grid_caches.h"
#include "check/launch_races.h"
#include "check/pitch.h"
#include "check/portability.h"
#include "check/protocol.h"
#include "check/register_races.h"
#include "check/task_order.h"
#include "check/thread_races.h"
#include "check/tile_overlaps.h"
#include "ir/silence.h"
#include "launch/undo_log.h"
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
  ThreadOrder threads{order};
  BlockRaces races{block, order, threads};
  RegisterRaces register_races{block};
  ThreadRaces thread_races{threads};
  GridCaches grid_caches;
  OwnWrites own_writes{block};
  TaskOrder tasks;
  TileOverlaps overlaps{block};
  Pitches pitches;
  BlockMarks marks{block};
  ScalarFlow scalar_flow{marks};
  TileFlow tile_flow{marks, scalar_flow};
  StaleTails stale_tails{marks};
  RegisterFlow register_flow{marks};
  ThreadFlow thread_flow{marks};
  PortabilityRules rules;
  timing::Recorder recorder{block};
  inspect::CoverageObserver coverage;
  std::unique_ptr<Observer> extra;
};

// What all blocks' observers share.
struct LaunchObservers {
  LaunchOrder order;
  LaunchRaces races;
  GlobalMarks marks;
  GridCaches::Writes cached_writes;
  BareLaunch bare_launch;
};

void join_checks(BlockObservers& all, LaunchObservers& shared) {
  // The clocks come first, as others read them.
  all.join(all.order, shared.order);
  all.join(all.threads, shared.order);
  all.join(all.protocol);
  if (all.overlaps.start()) all.block.audience.add(all.overlaps);
  all.join(all.races, shared.races);
  all.join(all.register_races);
  all.join(all.pitches, all.block.module());
  all.marks.start(shared.marks);
  all.join(all.scalar_flow);
  all.join(all.tile_flow);
  all.join(all.stale_tails);
  all.join(all.register_flow);
  all.join(all.thread_flow);
  if (!all.block.module().stages.empty()) all.join(all.tasks);
  if (all.block.module().kind == KernelKind::Simt) all.join(all.grid_caches, shared.cached_writes);
  if (all.block.launch->options.takes_all_cores) all.join(all.own_writes, shared.bare_launch);
  all.block.audience.add(all.thread_races);
  all.block.audience.add(all.rules);
}

// Nothing follows garbage in an unchecked launch, so all that it may write counts as sound.
void trust_outputs(const Grid& grid, const std::vector<ArgumentMarks>& marks) {
  for (size_t i = 0; i < marks.size(); ++i) {
    if (marks[i].storage != nullptr && grid.program.may_write[i])
      marks[i].storage->define(Span::range(marks[i].offset, grid.arguments[i].bytes));
  }
}

// How to run a launch again, if the host's timing or the way in which SIMT threads ran side by side may have decided
// what it gives. Who silences a race gets its values as they came.
std::optional<LaunchOptions> plan_repeat(FindingLog races, const LaunchState& state, const LaunchObservers& shared) {
  // Where blocks meet, the host also decides how the pipes within a block interleave.
  const bool has_had_meetings = shared.order.has_had_meetings();
  if (has_had_meetings || state.program.has_simt_functions) races.merge(FindingLog(state.findings));
  std::vector<Finding> findings = races.take();
  drop_silenced(state.program, state.options.ignored, false, findings);
  // Writes of equal values are only a note. But their order decides whose marks stay, and one that was not held may
  // have made another look equal.
  const bool notes_count =
      shared.marks.has_stored_garbage() || (state.has_unheld_writes && shared.races.has_read_back_values());
  LaunchOptions options = state.options;
  for (const Finding& each : findings) {
    if (each.code != Code::Race) continue;
    const bool is_note = each.severity == Severity::Note;
    if (each.is_between_threads && !is_note) options.runs_threads_singly = true;
    if ((each.is_between_blocks || has_had_meetings) && (!is_note || notes_count)) options.threads = 1;
  }
  if (options.runs_threads_singly == state.options.runs_threads_singly &&
      std::min(options.threads, state.threads) == state.threads)
    return std::nullopt;
  return options;
}

// Gives the options for another run if the launch has raced, and its writes have been undone.
std::variant<LaunchResult, LaunchOptions> run(const Grid& grid, const std::vector<ArgumentMarks>& marks,
                                              const Recording& recording) {
  const Program& program = grid.program;
  const LaunchOptions& options = grid.options;
  LaunchState state(grid);
  LaunchObservers shared{LaunchOrder(options.block_dim), LaunchRaces(state), GlobalMarks(state, marks)};
  UndoLog undo_log(state);
  const bool may_repeat =
      options.check && (state.threads > 1 || (program.has_simt_functions && !options.runs_threads_singly));
  std::shared_ptr<timing::Trace> trace;
  if (recording.trace) trace = std::make_shared<timing::Trace>(program, *options.chip, options.block_dim);

  state.attach_observers = [&](Block& block) {
    if (!block.kept_observers) block.kept_observers = std::make_shared<BlockObservers>(block);
    auto& all = *static_cast<BlockObservers*>(block.kept_observers.get());
    if (options.check) join_checks(all, shared);
    if (may_repeat && undo_log.is_needed()) block.audience.add(undo_log);
    if (trace) all.join(all.recorder, *trace);
    if (recording.coverage != nullptr) all.join(all.coverage, *recording.coverage);
    all.extra = recording.make_observer ? recording.make_observer(block, trace.get()) : nullptr;
    if (all.extra) block.audience.add(*all.extra);
  };
  state.run();

  if (options.check && !state.cancelled) {
    FindingLog races = shared.races.finish();
    const auto repeat = may_repeat && !state.cancelled ? plan_repeat(races, state, shared) : std::nullopt;
    if (repeat && undo_log.undo()) {
      shared.marks.undo();
      return *repeat;
    }
    state.findings.merge(std::move(races));
  }
  if (options.check) shared.marks.finish(state.findings);
  const std::optional<Finding> stop = state.stop();
  LaunchResult result{state.findings.take(), state.halted || stop.has_value(), trace, options.threads,
                      options.runs_threads_singly};
  if (options.takes_all_cores) shared.bare_launch.explain(grid, result.findings);
  if (stop) result.findings.insert(result.findings.begin(), *stop);
  if (trace) trace->halted = result.halted;
  return result;
}

LaunchResult run_repeatably(const Grid& grid, const std::vector<ArgumentMarks>& marks, const Recording& recording) {
  std::variant<LaunchResult, LaunchOptions> outcome = run(grid, marks, recording);
  const auto* options = std::get_if<LaunchOptions>(&outcome);
  if (options == nullptr) return std::get<LaunchResult>(std::move(outcome));
  options->printout->take();
  return run_repeatably({grid.program, grid.arguments, *options}, marks, recording);
}

}  // namespace

LaunchResult launch(const Program& program, const std::vector<Argument>& arguments, const LaunchOptions& options,
                    const Recording& recording, const std::vector<ArgumentMarks>& marks) {
  if (std::ssize(arguments) != program.module->parameter_count || options.block_dim < 1 ||
      options.block_dim > kMaxBlocks || options.threads < 1) {
    throw std::invalid_argument("the launch does not match the program");
  }
  const Grid grid{program, arguments, options};
  if (!options.check) trust_outputs(grid, marks);
  LaunchResult result;
  try {
    result = run_repeatably(grid, marks, recording);
  } catch (const std::bad_alloc&) {
    for (const ArgumentMarks& each : marks) {
      if (each.storage != nullptr) each.storage->forget();
    }
    return {.findings = {{Code::Limit, Severity::Error,
                          "the host ran out of memory during this launch, so its outputs are incomplete",
                          "launch fewer blocks or a smaller problem, or turn checks and the timeline off"}},
            .halted = true,
            .is_out_of_memory = true};
  }
  if (!options.check) return result;
  result.findings.insert(result.findings.end(), program.module->findings.begin(), program.module->findings.end());
  if (!grid.fits_chip() && program.module->kind != KernelKind::Simt) {
    result.findings.push_back({Code::BlockDim, Severity::Note,
                               cat(options.block_dim, " blocks do not fit on ", options.chip->device_name, " at once"),
                               "some releases of PyPTO Pro refuse such a launch, and others clamp it"});
  }
  drop_silenced(program, options.ignored, result.halted, result.findings);
  drop_consequences(result.findings);
  return result;
}

}  // namespace tilepipe
