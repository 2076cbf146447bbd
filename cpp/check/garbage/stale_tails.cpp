#include "check/garbage/stale_tails.h"

#include <algorithm>

#include "ir/geometry.h"
#include "layout/runs.h"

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

}  // namespace

void StaleTails::start() {
  // Tiles keep the storage of their lists.
  tiles_.resize(2 * marks_.block.module().declarations.size());
  for (Tile& tile : tiles_) {
    tile.contents.clear();
    tile.writing.clear();
    tile.read_at = tile.written_at = -1;
  }
  written_.clear();
  has_read_ = false;
}

StaleTails::Tile& StaleTails::tile_of(int memory, int declaration) {
  return tiles_[declaration + (memory == on_chip_memory(Space::Vec, 1) ? tiles_.size() / 2 : 0)];
}

void StaleTails::accessed(Exec& /*exec*/, const MemoryAccess& access) {
  const int memory = access.matrix.memory, declaration = access.matrix.declaration;
  has_read_ = has_read_ || access.mode != Mode::Write;
  if (memory >= kOnChipMemories || declaration < 0) return;
  Tile& tile = tile_of(memory, declaration);
  if (access.mode != Mode::Write) {
    tile.was_read = true;
    tile.read_at = now_;
    return;
  }
  if (tile.writing.empty()) written_.emplace_back(memory, declaration);
  tile.writing.insert(tile.writing.end(), access.spans.begin(), access.spans.end());
}

void StaleTails::accesses_ended(Exec& exec, bool completed) {
  for (const auto& [memory, declaration] : written_) {
    Tile& tile = tile_of(memory, declaration);
    if (tile.read_at != now_) {
      const bool replaces = completed && replaces_contents(exec, declaration, tile);
      const bool may_shrink = !tile.contents.empty() && tile.was_read && tile.contents != tile.writing;
      // Two different vector functions may each keep their own part of a tile.
      const bool is_comparable = exec.site.body == nullptr || tile.writer == &exec.site;
      if (replaces && may_shrink && is_comparable && !has_been_overwritten(memory, declaration))
        mark_rest(exec.event, memory, declaration, tile);
      tile.contents.clear();
      if (replaces && has_read_) tile.contents.swap(tile.writing);
      tile.writer = &exec.site;
      tile.was_read = false;
    }
    tile.written_at = now_;
    tile.writing.clear();
  }
  written_.clear();
  has_read_ = false;
  ++now_;
}

bool StaleTails::replaces_contents(Exec& exec, int declaration, const Tile& tile) const {
  const Op& op = exec.op();
  if (op.has(Trait::WritesPart) || op.pipe == Pipe::S || op.def->body == Scope::SimtFunction) return false;
  if (start_of(tile.writing) != exec.module().declarations[declaration].address) return false;
  for (int param = 0; param < std::ssize(op.args); ++param) {
    if (op.def->params[param].role == Role::Write && op.args[param].is(Kind::Tile) &&
        exec.values.tiles[static_cast<int32_t>(exec.bits(param))].is_slice())
      return false;
  }
  return true;
}

// Whether a write through another tile may have changed the bytes since.
bool StaleTails::has_been_overwritten(int memory, int declaration) {
  const std::vector<Declaration>& all = marks_.block.module().declarations;
  auto end_of = [](const Declaration& tile) { return tile.address + tile_extent(tile.type.tile); };
  const Declaration& own = all[declaration];
  for (int other = 0; other < std::ssize(all); ++other) {
    if (tile_of(memory, other).written_at > tile_of(memory, declaration).written_at &&
        all[other].type.kind == Kind::Tile && all[other].type.tile.space == own.type.tile.space &&
        all[other].address < end_of(own) && own.address < end_of(all[other]))
      return true;
  }
  return false;
}

void StaleTails::mark_rest(const Event& event, int memory, int declaration, const Tile& tile) {
  for (const Span& span : difference(tile.contents, tile.writing)) {
    const Mark mark = marks_.origins.mark(Origin::Kind::Stale, marks_.block.module(), event, declaration,
                                          [&] { return line_text(tile.writer->op->location); });
    marks_.shadow(memory).spoil(span, mark);
  }
}

}  // namespace tilepipe
