// Transfers of short rows, against the same bytes in long ones.
#include <algorithm>
#include <map>

#include "timing/advice/advice.h"

namespace tilepipe::timing {
namespace {

// A cache line of L2.
constexpr int64_t kLongRow = 512;

struct ShortRows {
  const TracedStep* first;
  int64_t length;
  // By buffer, the first and the end of the bytes that its transfers lie among.
  std::map<int32_t, std::pair<int64_t, int64_t>> hulls;
};

bool is_short(const Transfer& transfer) { return transfer.span.count > 1 && transfer.span.length < kLongRow; }

// The site goes through the same part of each buffer, in order.
void lengthen(Trace& trace, const ShortRows& rows) {
  std::map<int32_t, int64_t> moved;
  for (BlockTrace& block : trace.blocks) {
    for (const TracedStep& step : block.steps) {
      if (step.site != rows.first->site) continue;
      for (size_t i = 0, count = block.transfers_of(step).size(); i < count; ++i) {
        Transfer& transfer = block.transfers[step.subject + i];
        if (!is_short(transfer)) continue;
        const auto [begin, end] = rows.hulls.at(transfer.buffer);
        const int64_t bytes = transfer.span.bytes();
        int64_t& offset = moved[transfer.buffer];
        if (begin + offset + bytes > end) offset = 0;
        transfer.span = Span::range(begin + std::exchange(offset, offset + bytes), bytes);
      }
    }
  }
}

}  // namespace

void advise_on_rows(Adviser& adviser) {
  std::vector<ShortRows> sites;
  std::map<const Site*, size_t> numbers;
  adviser.timeline.for_each_step([&](int block, int32_t, const TracedStep& step, const StepTime&) {
    if (step.site->body != nullptr) return;
    for (const Transfer& transfer : adviser.trace.blocks[block].transfers_of(step)) {
      if (!is_short(transfer)) continue;
      const Span& span = transfer.span;
      const auto [number, is_new] = numbers.try_emplace(step.site, sites.size());
      if (is_new) sites.push_back({&step, span.length});
      auto& [begin, end] = sites[number->second].hulls.try_emplace(transfer.buffer, span.offset, 0).first->second;
      begin = std::min(begin, span.offset);
      end = std::max(end, span.end());
    }
  });
  const Adviser::Choice choice =
      adviser.choose(numbers_below(sites.size()), [&](Trace& changed, size_t each) { lengthen(changed, sites[each]); });
  if (choice.chosen.empty()) return;
  std::vector<Place> places;
  int64_t shortest = kLongRow;
  for (const size_t each : choice.chosen) {
    places.push_back(place_of(*sites[each].first, "moves"));
    places.back().detail += cat(", rows of ", sites[each].length, " bytes");
    shortest = std::min(shortest, sites[each].length);
  }
  adviser.note(
      Code::ShortRows, cat("long rows in place of those of ", shortest, " bytes"), choice.cycles,
      cat("global memory moves in sectors of ", kSectorBytes,
          " bytes; take wider tiles with fewer rows, or lay the tensor out so that a tile's rows are adjacent"),
      std::move(places));
}

}  // namespace tilepipe::timing
