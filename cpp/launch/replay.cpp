#include "launch/replay.h"

#include <algorithm>
#include <set>

#include "inspect/history/recorder.h"
#include "inspect/non_finite.h"
#include "ir/silence.h"
#include "support/float_mode.h"
#include "support/interruption.h"

namespace tilepipe {
namespace {

using namespace inspect;
using MakeObserver = std::function<std::unique_ptr<Observer>(Block&)>;

// Findings and what the kernel prints are dropped: the launch itself has given them.
void run_silently(const Program& program, const ArgumentCopies& copies, LaunchOptions options,
                  const MakeObserver& make_observer) {
  options.check = false;
  options.printout = std::make_shared<Printout>();
  auto make = [&](Block& block, const timing::Trace* /*trace*/) { return make_observer(block); };
  const LaunchResult result = launch(program, copies.arguments, options, {.make_observer = make});
  if (result.is_out_of_memory) throw std::bad_alloc();
}

LaunchOptions polling(LaunchOptions options, const Poll& poll) {
  options.watch = [poll](int /*ended_blocks*/) {
    poll();
    return false;
  };
  return options;
}

// A run in which some blocks fill a journal, and the slice that has read it.
template <class Reader>
class Inquiry {
 public:
  template <class... Rest>
  Inquiry(const KeptLaunch& kept, const Structure& structure, const Poll& poll, const Rest&... rest)
      : kept_(kept),
        structure_(structure),
        poll_(poll),
        options_(polling(kept.options, poll)),
        copies_(kept.before.arguments, kept.program->may_write),
        journal_(*kept.program, copies_.arguments, kept.arrays),
        reader(journal_, structure, options_, rest...) {
    options_.check = false;
    options_.printout = std::make_shared<Printout>();
  }

  void follow(const std::set<int>& blocks) {
    if (blocks.size() > 1) options_.threads = 1;
    run_silently(*kept_.program, copies_, options_, [&](Block& block) {
      return blocks.contains(block.index) ? std::make_unique<Recorder>(block, journal_, structure_) : nullptr;
    });
    const DefaultFloatMode mode;
    const Interruptible interruptible(poll_);
    reader.rewind();
  }

 private:
  const KeptLaunch& kept_;
  const Structure& structure_;
  const Poll& poll_;
  LaunchOptions options_;
  ArgumentCopies copies_;
  Journal journal_;

 public:
  Reader reader;
};

std::set<int> all_blocks(const KeptLaunch& kept) {
  std::set<int> blocks;
  for (int block = 0; block < kept.options.block_dim; ++block) blocks.insert(blocks.end(), block);
  return blocks;
}

}  // namespace

KeptLaunch::KeptLaunch(std::shared_ptr<const Program> program, std::vector<Argument> arguments, LaunchOptions options,
                       std::vector<HostArray> arrays)
    : program(std::move(program)),
      before(std::move(arguments), std::vector(arrays.size(), true)),
      arrays(std::move(arrays)),
      options(std::move(options)) {}

void KeptLaunch::note_result(const LaunchResult& result) {
  options.threads = result.threads;
  options.runs_threads_singly = result.ran_threads_singly;
}

Replay::Replay(const KeptLaunch& kept, Poll poll)
    : kept(kept),
      after(kept.before.arguments, kept.program->may_write),
      poll_(std::move(poll)),
      structure_(*kept.program) {
  run_silently(*kept.program, after, polling(kept.options, poll_),
               [&](Block&) { return std::make_unique<WriteObserver>(log); });
}

// The nearest element along any axis that has a writer, or else the first that has.
std::optional<int64_t> Replay::find_neighbour(int argument, const std::vector<int64_t>& index) const {
  const HostArray& array = kept.arrays[argument];
  const std::vector<int32_t> writers = log.last_writers(after.arguments, argument, array.element_bytes);
  std::vector<int64_t> other = index;
  const int64_t longest = array.shape.empty() ? 0 : std::ranges::max(array.shape);
  for (int64_t distance = 1; distance < longest; ++distance) {
    for (size_t axis = index.size(); axis-- > 0;) {
      for (const int64_t step : {-distance, distance}) {
        other[axis] = index[axis] + step;
        if (other[axis] < 0 || other[axis] >= array.shape[axis]) continue;
        if (const int64_t byte = array.byte_of(other); writers[byte / array.element_bytes] >= 0) return byte;
      }
      other[axis] = index[axis];
    }
  }
  const auto first = std::ranges::find_if(writers, [](int32_t writer) { return writer >= 0; });
  return first != writers.end() ? std::optional((first - writers.begin()) * array.element_bytes) : std::nullopt;
}

// Stores that name the argument itself. Those through a view or a pointer are not known until they run.
std::vector<const Site*> Replay::find_idle_stores(int argument) const {
  std::set<const Site*> busy;
  std::set<std::pair<std::string, int>> lines;
  for (const Event& writer : log.writers) {
    if (busy.insert(writer.site).second) lines.emplace(writer.location()->file, writer.location()->line);
  }
  std::vector<const Site*> idle;
  for (const Site& site : kept.program->sites) {
    const Op& op = *site.op;
    if (op.args.empty() || !op.def->params[0].may_write() || !op.args[0].is(Kind::Tensor)) continue;
    auto is_the_argument = [&](const std::shared_ptr<Function>& function) {
      return function && function->parameters[argument] == op.args[0].value();
    };
    if (std::ranges::any_of(kept.program->module->functions, is_the_argument) &&
        lines.emplace(op.location->file, op.location->line).second)
      idle.push_back(&site);
  }
  return idle;
}

std::vector<Explanation::Remark> Replay::explain_absence(const Question& question) const {
  std::vector<Explanation::Remark> remarks{{nullptr, "nothing wrote it, so it holds what it did before the launch"}};
  for (const Site* site : find_idle_stores(question.argument))
    remarks.push_back({site->op->location, cat("this `", name_in_source(*site->op), "` never wrote anything")});
  if (question.neighbour) return remarks;
  std::set<std::pair<const Site*, int>> others;
  for (const WriteLog::Write& write : log.writes) {
    const Event& writer = log.writers[write.writer];
    if (!others.emplace(writer.site, write.argument).second) continue;
    remarks.push_back({writer.location(), cat("this `", name_in_source(*writer.site->op), "` writes to `",
                                              kept.program->module->declarations[write.argument].name, "` instead")});
  }
  return remarks;
}

// Starts with the blocks that wrote the element. If the answer needs what another has written, it starts again with
// that one too.
Explanation Replay::explain(int argument, const std::vector<int64_t>& index) const {
  // A longer chain of blocks is quicker to follow all at once.
  constexpr int kMostRounds = 3;
  const HostArray& array = kept.arrays[argument];
  const GlobalMemory memory(after.arguments, kept.program->may_write);
  Question question{argument, array.byte_of(index)};
  auto writers_of = [&](int64_t byte) {
    std::set<int> blocks;
    const auto element = memory.range_of(argument, Span::range(byte, array.element_bytes));
    for (const WriteLog::Write& write : log.writes) {
      const auto [buffer, span] = memory.range_of(write.argument, write.bytes);
      if (buffer == element.buffer && overlap(span, element.span)) blocks.insert(log.writers[write.writer].block);
    }
    return blocks;
  };
  std::set<int> blocks = writers_of(question.byte);
  const bool is_written = !blocks.empty();
  if (!is_written) {
    question.neighbour = find_neighbour(argument, index);
    if (question.neighbour) blocks = writers_of(*question.neighbour);
    for (const Site* store : find_idle_stores(argument)) {
      for (const Site* guard = structure_.of(*store).guard; guard != nullptr; guard = structure_.of(*guard).guard)
        question.idle_guards.insert(guard);
    }
    if (blocks.empty() && !question.idle_guards.empty()) blocks = {0};
  }
  for (int round = 1;; ++round) {
    Inquiry<Account> inquiry(kept, structure_, poll_, question);
    if (!blocks.empty()) inquiry.follow(blocks);
    const size_t followed = blocks.size();
    for (const WriteLog::Write& write : log.writes) {
      const int block = log.writers[write.writer].block;
      if (!blocks.contains(block) && inquiry.reader.has_needed(write.argument, write.bytes)) blocks.insert(block);
    }
    if (blocks.size() > followed) {
      if (round >= kMostRounds) blocks = all_blocks(kept);
      continue;
    }
    Explanation explanation = inquiry.reader.finish();
    if (is_written) return explanation;
    const std::vector<Explanation::Remark> reasons = explain_absence(question);
    explanation.remarks.insert(explanation.remarks.begin(), reasons.begin(), reasons.end());
    return explanation;
  }
}

std::vector<Explanation::Input> Replay::find_sources(int argument, const std::vector<int64_t>& index) const {
  Inquiry<Account> inquiry(kept, structure_, poll_, Question{argument, kept.arrays[argument].byte_of(index)});
  inquiry.reader.wants_decisions = true;
  inquiry.follow(all_blocks(kept));
  return inquiry.reader.finish().inputs;
}

// One block usually shows the origin. Where the values are only those of a mask, all must be followed in the end.
std::vector<Finding> find_non_finite(const KeptLaunch& kept, const Poll& poll) {
  WriteLog log;
  log.looks_for_non_finite = true;
  run_silently(*kept.program, ArgumentCopies(kept.before.arguments, kept.program->may_write),
               polling(kept.options, poll), [&](Block&) { return std::make_unique<WriteObserver>(log); });
  std::vector<int>& suspects = log.non_finite_blocks;
  if (suspects.empty()) return {};
  std::ranges::sort(suspects);
  const Structure structure(*kept.program);
  std::vector<Finding> findings;
  size_t batch = 1, most = suspects.size();
  for (auto next = suspects.begin(); next != suspects.end() && findings.empty();) {
    batch = std::min<size_t>({batch, most, static_cast<size_t>(suspects.end() - next)});
    try {
      Inquiry<NonFiniteSearch> inquiry(kept, structure, poll);
      inquiry.follow({next, next + static_cast<ptrdiff_t>(batch)});
      findings = inquiry.reader.finish();
    } catch (const TooLarge&) {
      if (batch == 1) throw;
      most = batch / 2;
      continue;
    }
    next += static_cast<ptrdiff_t>(batch);
    batch *= 4;
  }
  drop_silenced(*kept.program, {}, false, findings);
  return findings;
}

void run_watched(const Program& program, const ArgumentCopies& copies, LaunchOptions options,
                 std::function<void(const Sight&)> callback) {
  const Watch watch(program, std::move(callback));
  options.threads = 1;
  run_silently(program, copies, std::move(options),
               [&](Block& block) { return std::make_unique<WatchObserver>(block, watch); });
}

}  // namespace tilepipe
