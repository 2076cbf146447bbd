// Idle and unevenly loaded cores. Each block is cut after its stores, and the pieces are dealt out to all cores anew.
#include <algorithm>
#include <cmath>
#include <map>

#include "timing/advice/advice.h"

namespace tilepipe::timing {
namespace {

// Steps of one block that end in a store, with a rough figure for their time.
struct Piece {
  const BlockTrace* block;
  int32_t begin, end;
  double weight;
};

// The site that writes most to global memory, or null.
const TracedStep* main_store(const Timeline& timeline) {
  std::map<const Site*, int64_t> written;
  const TracedStep* most = nullptr;
  timeline.for_each_step([&](int block, int32_t, const TracedStep& step, const StepTime&) {
    for (const Transfer& transfer : timeline.trace->blocks[block].transfers_of(step)) {
      if (!transfer.writes) continue;
      const int64_t bytes = written[step.site] += transfer.span.bytes();
      if (most == nullptr || bytes > written[most->site]) most = &step;
    }
  });
  return most;
}

// The steps before a block's first loop, which every block would repeat.
int32_t prologue_of(const BlockTrace& block) {
  const auto first =
      std::ranges::find_if(block.steps, [](const TracedStep& step) { return !step.site->loops.empty(); });
  return first == block.steps.end() ? 0 : static_cast<int32_t>(first - block.steps.begin());
}

// A piece ends at the main store, or at another of that operation and tensor, as in an unrolled loop or a tail.
std::vector<Piece> cut(const Trace& trace, const TracedStep& store, int32_t buffer) {
  std::vector<Piece> pieces;
  for (const BlockTrace& block : trace.blocks) {
    const size_t first = pieces.size();
    Piece open{&block, prologue_of(block), 0, 0};
    for (int32_t number = open.begin; number < std::ssize(block.steps); ++number) {
      const TracedStep& step = block.steps[number];
      open.weight += step.issue_cycles + step.cycles;
      bool ends = false;
      for (const Transfer& transfer : block.transfers_of(step)) {
        open.weight += static_cast<double>(transfer.span.bytes()) / rates::kPortRate;
        ends = ends || (transfer.writes && transfer.buffer == buffer && step.site->op->def == store.site->op->def);
      }
      // The signals that follow a store belong to it.
      while (ends && number + 1 < std::ssize(block.steps) && block.steps[number + 1].is_signal()) ++number;
      open.end = number + 1;
      if (ends) pieces.push_back(std::exchange(open, {&block, open.end, open.end, 0}));
    }
    if (pieces.size() == first) {
      if (open.end > open.begin) pieces.push_back(open);
    } else {
      pieces.back().end = static_cast<int32_t>(block.steps.size());
    }
  }
  return pieces;
}

// Copies steps into another block. An edge to a step that stays behind is cut.
class Copier {
 public:
  explicit Copier(BlockTrace& target) : target_(target) {}

  void copy(const BlockTrace& source, int32_t begin, int32_t end) {
    for (int32_t number = begin; number < end; ++number) {
      const TracedStep& old = source.steps[number];
      numbers_[{&source, number}] = static_cast<int32_t>(target_.steps.size());
      TracedStep& step = target_.steps.emplace_back(old);
      step.use_count = 0;
      step.first_edge = static_cast<int32_t>(target_.edges.size());
      for (const Edge& edge : source.edges_of(old)) {
        const auto found = numbers_.find({&source, edge.source});
        target_.edges.push_back({found != numbers_.end() ? found->second : kNone, edge.kind});
      }
      if (const auto transfers = source.transfers_of(old); !transfers.empty()) {
        step.subject = static_cast<int32_t>(target_.transfers.size());
        target_.transfers.insert(target_.transfers.end(), transfers.begin(), transfers.end());
      }
      if (old.detail == kNone || !old.runs(Scope::SimtFunction)) continue;
      step.detail = static_cast<int32_t>(target_.threads.size());
      target_.threads.push_back(source.threads[old.detail]);
    }
  }

 private:
  BlockTrace& target_;
  std::map<std::pair<const BlockTrace*, int32_t>, int32_t> numbers_;
};

std::vector<BlockTrace> deal(const std::vector<Piece>& pieces, int blocks) {
  double left = 0;
  for (const Piece& piece : pieces) left += piece.weight;
  std::vector<BlockTrace> dealt(blocks);
  auto next = pieces.begin();
  for (int block = 0; block < blocks && next != pieces.end(); ++block) {
    allow_interruption();
    Copier copier(dealt[block]);
    copier.copy(*next->block, 0, prologue_of(*next->block));
    const double share = left / (blocks - block);
    for (double taken = 0; next != pieces.end() && (taken == 0 || taken + next->weight / 2 <= share); ++next) {
      copier.copy(*next->block, next->begin, next->end);
      taken += next->weight;
      left -= next->weight;
    }
  }
  return dealt;
}

}  // namespace

void advise_on_cores(Adviser& adviser) {
  const Trace& trace = adviser.trace;
  const bool is_mixed = trace.program->uses(CoreKind::Cube) && trace.program->uses(CoreKind::Vector);
  auto depends_on_others = [](const BlockTrace& block) { return !block.meetings.empty() || block.has_polled; };
  const TracedStep* store = main_store(adviser.timeline);
  if (is_mixed || store == nullptr || std::ranges::any_of(trace.blocks, depends_on_others)) return;
  const BlockTrace& owner = *std::ranges::find_if(trace.blocks, [&](const BlockTrace& block) {
    return std::ranges::any_of(block.steps, [&](const TracedStep& step) { return &step == store; });
  });
  const std::vector<Piece> pieces =
      cut(trace, *store, std::ranges::find(owner.transfers_of(*store), true, &Transfer::writes)->buffer);
  const int blocks = static_cast<int>(std::min<size_t>(pieces.size(), trace.seats()));
  if (blocks < 2) return;

  std::vector<double> loads(adviser.timeline.schedule.seat_count);
  double total = 0;
  for (const Piece& piece : pieces) {
    loads[adviser.timeline.schedule.seats[piece.block - trace.blocks.data()]] += piece.weight;
    total += piece.weight;
  }
  constexpr double kUneven = 1.1;
  const double busiest = std::ranges::max(loads) / (total / blocks);
  if (busiest < kUneven) return;
  const double cycles = adviser.cycles_with([&](Trace& changed) { changed.blocks = deal(pieces, blocks); });
  if (!adviser.is_worthwhile(cycles)) return;
  const std::string condition = cat("if the ", pieces.size(), " tiles that it stores do not depend on each other, ");
  if (std::ssize(loads) < blocks) {
    adviser.note(Code::IdleCores, cat(blocks, " blocks in place of ", loads.size()), cycles,
                 cat(condition, "launch more blocks, and share the tiles out by `pl.get_block_num()`"),
                 {place_of(*store, "stores")});
  } else {
    adviser.note(
        Code::UnevenCores,
        cat("the busiest core has ", std::lround(100 * (busiest - 1)), "% more than its share; with even shares"),
        cycles, cat(condition, "give each of ", blocks, " blocks as much work, as by taking tiles in turn"),
        {place_of(*store, "stores")});
  }
}

}  // namespace tilepipe::timing
