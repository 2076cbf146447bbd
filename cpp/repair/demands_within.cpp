#include <algorithm>
#include <tuple>

#include "ir/silence.h"
#include "repair/demands.h"
#include "support/interruption.h"

namespace tilepipe::repair {
namespace {

// The latest access of one kind to each span.
class History {
 public:
  struct Entry {
    int32_t item = kNone, declaration = kNone;
  };

  void add(const Span& span, Entry entry) {
    entries_[{span.offset, span.length, span.stride, span.count}] = entry;
    widest_ = std::max(widest_, span.end() - span.offset);
  }

  Entry latest_on(const Span& span) const {
    Entry latest;
    for (auto each = entries_.lower_bound({span.offset - widest_, 0, 0, 0});
         each != entries_.end() && each->first[0] < span.end(); ++each) {
      const auto [offset, length, stride, count] = each->first;
      if (each->second.item > latest.item && overlap(span, {offset, length, stride, count})) latest = each->second;
    }
    return latest;
  }

 private:
  std::map<std::array<int64_t, 4>, Entry> entries_;
  int64_t widest_ = 0;
};

// The hardware keeps these in order. Two small matmuls are the exception, and only a note.
bool needs_no_sync(Pipe earlier, Mode mode, Pipe later) {
  if (earlier == later) return later == Pipe::S || later == Pipe::V || later == Pipe::M;
  return earlier == Pipe::S && mode == Mode::Read;
}

}  // namespace

void add_demands_within(BlockLog& log, int core) {
  const std::vector<Item>& items = log.cores[core].items;
  // By memory.
  std::map<int32_t, std::map<std::pair<Pipe, Mode>, History>> histories;
  for (int32_t number = 0; number < std::ssize(items); ++number) {
    allow_interruption();
    const Item& item = items[number];
    if (item.touches.empty() || is_silenced(*log.program, Code::Race, item.site->op->location)) continue;
    // A set covers all earlier work of its pipe, so the latest of each pipe is enough.
    std::map<Pipe, Demand> latest;
    for (const Touch& touch : item.touches) {
      for (const auto& [kind, history] : histories[touch.memory]) {
        const auto [pipe, mode] = kind;
        if (!conflict(mode, touch.mode) || needs_no_sync(pipe, mode, item.pipe)) continue;
        const History::Entry entry = history.latest_on(touch.span);
        if (entry.item == kNone || (latest.contains(pipe) && latest[pipe].earlier.item >= entry.item)) continue;
        latest[pipe] = {{core, entry.item, pipe}, {core, number, item.pipe}, entry.declaration, touch.declaration};
      }
    }
    for (const auto& [pipe, demand] : latest) log.demands.push_back(demand);
    for (const Touch& touch : item.touches)
      histories[touch.memory][{item.pipe, touch.mode}].add(touch.span, {number, touch.declaration});
  }
}

}  // namespace tilepipe::repair
