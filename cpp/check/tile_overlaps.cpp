#include "check/tile_overlaps.h"

#include <algorithm>
#include <utility>

#include "machine/launch_state.h"

namespace tilepipe {
namespace {

// A body's writes past this many are not followed.
constexpr size_t kMaxSpans = 16;

bool meet(std::span<const Span> a, std::span<const Span> b) {
  return std::ranges::any_of(a, [&](const Span& one) {
    return std::ranges::any_of(b, [&](const Span& other) { return first_overlap(one, other).has_value(); });
  });
}

}  // namespace

bool TileOverlaps::start() {
  const Module& module = block_.module();
  tiles_.clear();
  views_.clear();
  const std::shared_ptr<const Module>& current = block_.launch->program.module;
  if (std::exchange(measured_, current).lock() == current) return has_overlaps_;
  extents_.assign(module.declarations.size(), {});
  std::vector<std::tuple<Space, int64_t, int64_t>> places;
  for (size_t i = module.parameter_count; i < extents_.size(); ++i) {
    const Declaration& tile = module.declarations[i];
    if (tile.type.kind != Kind::Tile) continue;
    if (!tile.is_hidden) extents_[i] = {tile.address, tile.address + tile.type.tile.bytes()};
    places.emplace_back(tile.type.tile.space, extents_[i].begin, extents_[i].end);
  }
  std::ranges::sort(places);
  auto meet = [](const auto& a, const auto& b) {
    return std::get<0>(a) == std::get<0>(b) && std::get<1>(b) < std::get<2>(a);
  };
  has_overlaps_ = std::ranges::adjacent_find(places, meet) != places.end();
  return has_overlaps_;
}

const std::vector<int>& TileOverlaps::neighbours_of(int declaration) {
  Extent& own = extents_[declaration];
  if (own.neighbours) return *own.neighbours;
  std::vector<int>& found = own.neighbours.emplace();
  const Space space = block_.module().declarations[declaration].type.tile.space;
  for (int i = 0; i < std::ssize(extents_); ++i) {
    const Extent& other = extents_[i];
    if (i == declaration || other.end <= own.begin || own.end <= other.begin) continue;
    if (block_.module().declarations[i].type.tile.space != space) continue;
    found.push_back(i);
  }
  return found;
}

TileOverlaps::Tile& TileOverlaps::state(int memory, int declaration) {
  tiles_.resize(2 * extents_.size());
  return tiles_[declaration + (memory == on_chip_memory(Space::Vec, 1) ? extents_.size() : 0)];
}

// An operation reads before it writes.
void TileOverlaps::note(int memory, int declaration, Mode mode, std::span<const Span> spans, const Event& event) {
  if (memory >= kOnChipMemories || declaration < 0 || neighbours_of(declaration).empty()) return;
  mode == Mode::Read ? read(memory, declaration, spans, event) : write(memory, declaration, spans, event);
}

void TileOverlaps::accessed(Exec& /*exec*/, const MemoryAccess& access) {
  note(access.matrix.memory, access.matrix.declaration, access.mode, access.spans, access.event);
}

void TileOverlaps::plain_begins(const PlainOperation& operation) {
  for (const PlainOperation::Part& part : operation.reads())
    note(part.memory, part.declaration, Mode::Read, {&part.span, 1}, operation.event);
  const PlainOperation::Part& target = operation.target;
  note(target.memory, target.declaration, Mode::Write, {&target.span, 1}, operation.event);
}

void TileOverlaps::used_leases(std::span<const LeasedAccess> accesses) {
  for (const LeasedAccess& access : accesses) {
    const Lease& lease = *access.lease;
    if (lease.memory >= kOnChipMemories || neighbours_of(lease.declaration).empty()) continue;
    const Span span = access.span();
    note(lease.memory, lease.declaration, lease.mode, {&span, 1}, access.event());
  }
}

void TileOverlaps::scattered(Exec& exec, const MemoryAccess& access) {
  if (access.matrix.memory < kOnChipMemories && !neighbours_of(access.matrix.declaration).empty())
    Observer::scattered(exec, access);
}

void TileOverlaps::read(int memory, int declaration, std::span<const Span> spans, const Event& event) {
  for (const int neighbour : neighbours_of(declaration)) {
    Tile& other = state(memory, neighbour);
    if (other.damage && other.damage->by == declaration) {
      other.damage->is_read_itself = true;
      judge(neighbour, other);
    } else if (other.damage && meet(other.damage->spans, spans)) {
      // It reads the intruder's data.
      continue;
    } else if (std::ranges::find(other.readers, declaration) == other.readers.end() && meet(other.written, spans)) {
      other.readers.push_back(declaration);
      // With no data of its own, this tile is a view of the other.
      if (state(memory, declaration).written.empty()) views_.insert(std::minmax(declaration, neighbour));
    }
  }
  Tile& own = state(memory, declaration);
  const bool is_repeat = std::ranges::count(own.read_at, event.site) > 0;
  if (!own.damage || !meet(own.damage->spans, spans)) {
    if (!is_repeat && !own.written.empty()) own.read_at.push_back(event.site);
    return;
  }
  // Once its data has served, a tile may become a view of another type. Not so for a line that has read that data.
  const std::vector<Declaration>& all = block_.module().declarations;
  const bool has_served = !own.read_at.empty() || !own.readers.empty();
  if (has_served && !is_repeat && extents_[declaration].is_same(extents_[own.damage->by]) &&
      all[declaration].type.tile != all[own.damage->by].type.tile)
    return;
  // A read of only the other tile's bytes is a view of them.
  const Extent& intruder = extents_[own.damage->by];
  auto is_view = [&](const Span& span) { return intruder.holds({span.offset, span.end()}); };
  if (std::ranges::all_of(spans, is_view) && !intruder.holds({own.written[0].offset, own.written[0].end()}) &&
      extents_[declaration].holds(intruder))
    return;
  own.damage->read = event;
  judge(declaration, own);
}

void TileOverlaps::write(int memory, int declaration, std::span<const Span> spans, const Event& event) {
  Tile& own = state(memory, declaration);
  if (own.write.order != event.order || own.write.core != event.core) own.written.clear();
  own.write = event;
  own.readers.clear();
  own.damage.reset();
  own.read_at.clear();
  if (own.written.size() + spans.size() <= kMaxSpans) own.written.insert(own.written.end(), spans.begin(), spans.end());
  for (const int neighbour : neighbours_of(declaration)) {
    Tile& other = state(memory, neighbour);
    if (!meet(other.written, spans)) continue;
    // A view that updates the intruder's data changes nothing about the damage.
    if (other.damage && std::ranges::count(state(memory, other.damage->by).readers, declaration) > 0) continue;
    const bool has_read_it = std::ranges::find(other.readers, declaration) != other.readers.end();
    if (extents_[declaration].holds(extents_[neighbour]) &&
        (has_read_it || views_.contains(std::minmax(declaration, neighbour)))) {
      other.written.clear();
      other.damage.reset();
    } else if (!has_read_it) {
      // What both have written is lost.
      std::vector<Span> lost;
      for (const Span& old : other.written) {
        for (const Span& span : spans) {
          if (const std::optional<Span> common = first_overlap(old, span)) lost.push_back(*common);
        }
      }
      other.damage = {declaration, event, std::move(lost)};
    }
  }
}

void TileOverlaps::judge(int declaration, Tile& tile) {
  if (!tile.damage) return;
  const Damage& damage = *tile.damage;
  const Extent& own = extents_[declaration];
  const Extent& other = extents_[damage.by];
  if (!damage.read || ((own.holds(other) || other.holds(own)) && !damage.is_read_itself)) return;
  const Event& read = *damage.read;
  const Declaration& victim = block_.module().declarations[declaration];
  const Declaration& intruder = block_.module().declarations[damage.by];
  const FindingLog::Key key{Code::TileOverlap, Severity::Warning, nullptr, nullptr,
                            std::min(declaration, damage.by) << 16 | std::max(declaration, damage.by)};
  if (Finding& finding = block_.findings.find(key, read.block); finding.count++ == 0) {
    auto declared = [](const Declaration& each, const Extent& extent) {
      return Place{each.location, "declared", cat(hex(extent.begin), "..", hex(extent.end))};
    };
    FindingLog::adopt(
        finding,
        {.message = cat("the read of ", name_text(victim), " sees bytes last written through ", name_text(intruder),
                        other.holds(own) ? ", which lies at the same place" : ", which covers only part of it"),
         .help = cat("give the two tiles separate addresses: ", name_text(victim), " takes ", own.end - own.begin,
                     " bytes and ", name_text(intruder), " takes ", other.end - other.begin),
         .places = {read.place("read"), damage.write.place("write"), declared(victim, own), declared(intruder, other)},
         .notes = {cat("they share bytes ", std::max(own.begin, other.begin) - own.begin, "..",
                       std::min(own.end, other.end) - own.begin, " of ", name_text(victim), ", which ",
                       line_text(tile.write.location()), " had written")}});
  }
  tile.damage.reset();
}

}  // namespace tilepipe
