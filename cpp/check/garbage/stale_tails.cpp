#include "check/garbage/stale_tails.h"

#include <algorithm>
#include <utility>

#include "ir/geometry.h"
#include "layout/runs.h"
#include "machine/launch_state.h"

namespace tilepipe {
namespace {

int64_t start_of(const std::vector<Span>& spans) { return std::ranges::min(spans, {}, &Span::offset).offset; }

// The bytes of `all` that are not in `taken`.
std::vector<Span> difference(const std::vector<Span>& all, const std::vector<Span>& taken) {
  const int64_t begin = start_of(all), end = std::ranges::max(all, {}, &Span::end).end();
  std::vector<uint8_t> is_left(end - begin);
  auto set = [&](const std::vector<Span>& spans, uint8_t value) {
    for (const Span& span : spans) {
      for (int64_t run = 0, first = span.offset; run < span.count; ++run, first += span.stride)
        std::fill(is_left.begin() + (std::clamp(first, begin, end) - begin),
                  is_left.begin() + (std::clamp(first + span.length, begin, end) - begin), value);
    }
  };
  set(all, 1);
  set(taken, 0);
  std::vector<Span> left;
  for (auto first = is_left.begin(); (first = std::find(first, is_left.end(), 1)) != is_left.end();) {
    const auto last = std::find(first, is_left.end(), 0);
    append_run(left, begin + (first - is_left.begin()), last - first);
    first = last;
  }
  return left;
}

bool is_same_line(const Site& a, const Site& b) {
  return a.op->location->line == b.op->location->line && a.op->location->file == b.op->location->file;
}

template <class T>
void add_once(std::vector<T>& list, T item) {
  if (std::ranges::find(list, item) == list.end()) list.push_back(item);
}

}  // namespace

void StaleTails::start() {
  // Tiles keep the storage of their lists.
  tiles_.resize(2 * marks_.block.module().declarations.size());
  for (Tile& tile : tiles_) {
    tile.contents.spans.clear();
    tile.writing.spans.clear();
    tile.sources.clear();
    tile.read_at = tile.written_at = tile.replaced_at = -1;
  }
  twins_ = marks_.block.launch->program.first_twins;
  written_.clear();
  read_.clear();
  has_read_ = false;
}

StaleTails::Tile& StaleTails::tile_of(int memory, int declaration) {
  return tiles_[twins_[declaration] + (memory == on_chip_memory(Space::Vec, 1) ? twins_.size() : 0)];
}

void StaleTails::accessed(Exec& /*exec*/, const MemoryAccess& access) {
  const int memory = access.matrix.memory, declaration = access.matrix.declaration;
  has_read_ = has_read_ || access.mode != Mode::Write;
  if (memory >= kOnChipMemories || declaration < 0) return;
  Tile& tile = tile_of(memory, declaration);
  if (access.mode != Mode::Write) {
    tile.was_read = true;
    if (std::exchange(tile.read_at, now_) != now_) read_.push_back(&tile);
    return;
  }
  if (tile.writing.spans.empty()) {
    written_.emplace_back(memory, declaration);
    tile.writing.store = access.event.site;
  }
  tile.writing.spans.insert(tile.writing.spans.end(), access.spans.begin(), access.spans.end());
}

void StaleTails::scattered(Exec& exec, const MemoryAccess& access) {
  if (access.mode != Mode::Write || access.matrix.memory >= kOnChipMemories) return accessed(exec, access);
  const std::vector<Span> spans = (*access.scatter)->spans();
  MemoryAccess exact = access;
  exact.spans = spans;
  accessed(exec, exact);
}

void StaleTails::operation_ended(Exec& exec, bool completed) {
  if (!exec.has_accessed) return;
  for (const auto& [memory, declaration] : written_) finish_write(exec, completed, memory, declaration);
  written_.clear();
  read_.clear();
  has_read_ = false;
  ++now_;
}

void StaleTails::replace(Tile& tile) const {
  tile.was_read = false;
  tile.sources.clear();
  tile.replaced_at = now_;
}

// It leaves no rest if it covers the same bytes as the write before.
bool StaleTails::is_plain(const PlainOperation& operation) {
  const PlainOperation::Part& target = operation.target;
  if (target.is_global()) return true;
  const Tile& tile = tile_of(target.memory, target.declaration);
  const std::vector<Span>& earlier = tile.contents.spans;
  return !tile.was_read || earlier.empty() || (earlier.size() == 1 && earlier[0] == target.span) ||
         (!operation.sources[0].is_global() && &tile_of(target.memory, operation.sources[0].declaration) == &tile);
}

void StaleTails::plain_begins(const PlainOperation& operation) {
  const PlainOperation::Part& target = operation.target;
  for (const PlainOperation::Part& part : operation.reads()) {
    if (part.is_global()) continue;
    Tile& source = tile_of(part.memory, part.declaration);
    source.was_read = true;
    source.read_at = now_;
  }
  if (!target.is_global()) {
    Tile& tile = tile_of(target.memory, target.declaration);
    if (tile.read_at != now_) {
      const bool is_whole = !operation.writes_slice &&
                            target.span.offset == marks_.block.module().declarations[target.declaration].address;
      tile.contents.spans.resize(1);
      tile.contents.spans[0] = target.span;
      tile.contents.call = tile.contents.store = operation.event.site;
      tile.contents.reach = is_whole ? Reach::Whole : Reach::Part;
      replace(tile);
    }
    for (const PlainOperation::Part& part : operation.reads()) {
      if (!part.is_global()) add_once<const Tile*>(tile.sources, &tile_of(part.memory, part.declaration));
    }
    tile.written_at = now_;
  }
  ++now_;
}

void StaleTails::used_leases(std::span<const LeasedAccess> accesses) {
  for (const LeasedAccess& access : accesses) {
    const Lease& lease = *access.lease;
    if (lease.memory >= kOnChipMemories) continue;
    Tile& tile = tile_of(lease.memory, lease.declaration);
    if (lease.mode == Mode::Read) {
      tile.was_read = true;
      continue;
    }
    tile.contents.spans.clear();
    replace(tile);
    tile.written_at = now_++;
  }
}

void StaleTails::finish_write(Exec& exec, bool completed, int memory, int declaration) {
  Tile& tile = tile_of(memory, declaration);
  tile.writing.call = &exec.site;
  tile.writing.reach = completed ? reach_of(exec, declaration, tile) : Reach::None;
  const bool is_fill = !has_read_ && exec.site.body == nullptr && tile.writing.reach != Reach::None;
  bool is_update = tile.read_at == now_;
  if (is_fill && !tile.contents.spans.empty() && tile.contents.spans != tile.writing.spans &&
      !has_been_overwritten(memory, declaration)) {
    // What a fill leaves is as good as it was, until a short write follows.
    tile.contents.spans = difference(tile.contents.spans, tile.writing.spans);
    is_update = true;
  } else if (!is_update && tile.was_read && leaves_rest(tile.contents, tile.writing) &&
             !has_been_overwritten(memory, declaration)) {
    is_update = is_computed_from(tile);
    if (!is_update) spoil_rest(exec, memory, declaration);
  }
  if (!is_update) {
    std::swap(tile.contents, tile.writing);
    if (tile.contents.reach == Reach::None || !has_read_) tile.contents.spans.clear();
    replace(tile);
  }
  for (const Tile* source : read_) add_once(tile.sources, source);
  tile.written_at = now_;
  tile.writing.spans.clear();
}

void StaleTails::spoil_rest(Exec& exec, int memory, int declaration) {
  const Tile& tile = tile_of(memory, declaration);
  auto earlier_line = [&] { return line_text(tile.contents.call->op->location); };
  for (const Span& span : difference(tile.contents.spans, tile.writing.spans)) {
    marks_.shadow(memory).spoil(
        span, marks_.origins.mark(Origin::Kind::Stale, exec.module(), exec.event, declaration, earlier_line));
  }
}

StaleTails::Reach StaleTails::reach_of(Exec& exec, int declaration, const Tile& tile) {
  const Op& op = exec.op();
  if (op.has(Trait::WritesPart) || op.pipe == Pipe::S) return Reach::None;
  if (op.def->body == Scope::SimtFunction) return Reach::Part;
  if (start_of(tile.writing.spans) != exec.module().declarations[declaration].address) return Reach::Part;
  for (int param = 0; param < std::ssize(op.args); ++param) {
    if (op.def->params[param].role == Role::Write && op.args[param].is(Kind::Tile) &&
        exec.values.tiles[static_cast<int32_t>(exec.bits(param))].is_slice())
      return Reach::Part;
  }
  return Reach::Whole;
}

// Whether `later` takes the place of `earlier`, and may not cover it.
bool StaleTails::leaves_rest(const Write& earlier, const Write& later) {
  if (earlier.spans.empty() || later.reach == Reach::None || earlier.spans == later.spans) return false;
  const bool are_whole = earlier.reach == Reach::Whole && later.reach == Reach::Whole;
  if (are_whole && later.call->body == nullptr) return true;
  // Two different lines, or vector functions, may each keep their own part of a tile.
  const bool is_repeat = earlier.call == later.call || is_same_line(*earlier.store, *later.store);
  if (!is_repeat || start_of(earlier.spans) != start_of(later.spans)) return false;
  // Lanes or threads that write under a condition update scattered elements, whereas a tail is a rectangle.
  auto is_scattered = [](const Write& write) { return difference(write.spans, {}).size() > 1; };
  if (later.call->body != nullptr && (is_scattered(earlier) || is_scattered(later))) return false;
  return are_whole || difference(later.spans, earlier.spans).empty();
}

// Whether a write through another tile may have changed the bytes since.
bool StaleTails::has_been_overwritten(int memory, int declaration) {
  const std::vector<Declaration>& all = marks_.block.module().declarations;
  const Declaration& own = all[declaration];
  for (int other = 0; other < std::ssize(all); ++other) {
    if (share_bytes(own, all[other]) && tile_of(memory, other).written_at > tile_of(memory, declaration).written_at)
      return true;
  }
  return false;
}

// Whether the current operation reads what has been made of the tile's latest data, as with a running total.
bool StaleTails::is_computed_from(const Tile& tile) const {
  std::vector<const Tile*> reached = read_;
  for (size_t next = 0; next < reached.size(); ++next) {
    if (reached[next] == &tile) return true;
    if (reached[next]->written_at <= tile.replaced_at) continue;
    for (const Tile* source : reached[next]->sources) add_once(reached, source);
  }
  return false;
}

}  // namespace tilepipe
