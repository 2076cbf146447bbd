#include "check/race_report.h"

#include <algorithm>
#include <bit>

#include "check/race_advice.h"
#include "check/task_order.h"
#include "ir/silence.h"

namespace tilepipe {
namespace {

constexpr size_t kMaxPlaces = 6;

const char* noun_of(Mode mode) {
  return std::array{"a read", "a write", "an atomic update"}.at(static_cast<int>(mode));
}
const char* verb_of(Mode mode) {
  return std::array{"read", "written", "updated atomically"}.at(static_cast<int>(mode));
}

bool on_one_core(const Event& a, const Event& b) { return a.block == b.block && a.core == b.core; }

bool overruns(const Access& access, const Race& race, const Module& module) {
  const Declaration& buffer = module.declarations[access.declaration];
  if (access.declaration < module.parameter_count) return access.overruns;
  return buffer.type.kind == Kind::Tile && (race.bytes.offset < buffer.address || race.bytes.offset >= buffer.end);
}

FindingLog::Key key_of(const Race& race, bool is_overrun) {
  const Event& first = race.earlier.event;
  const Event& second = race.later.event;
  const int cause = (2 * static_cast<int>(race.cause) + (is_overrun ? 1 : 0)) * kPipeCount;
  if (on_one_core(first, second))
    return {Code::Race, race.severity, nullptr, second.site, cause + static_cast<int>(first.pipe)};
  // Which of two cores comes first may change from one round to the next.
  auto place = [](const Site* site) {
    return std::tuple(site->op->location->line, site->op->location->column, std::bit_cast<uintptr_t>(site));
  };
  const auto [low, high] = std::ranges::minmax(first.site, second.site, {}, place);
  return {Code::Race, race.severity, low, high, cause};
}

}  // namespace

bool RaceReporter::report(const Race& race, bool counts) {
  const Event& first = race.earlier.event;
  const Event& second = race.later.event;
  if (is_silenced(program_, Code::Race, first.location()) || is_silenced(program_, Code::Race, second.location()))
    return false;
  const bool is_overrun =
      overruns(race.earlier, race, *program_.module) || overruns(race.later, race, *program_.module);
  Finding& finding = log_.find(key_of(race, is_overrun), second.block);
  auto is_first = [&](const Place& place) { return place.location == first.location(); };
  if (finding.count == 0) {
    FindingLog::adopt(finding, describe(race));
    finding.is_between_like_cores =
        !on_one_core(first, second) && kind_of_core(first.core) == kind_of_core(second.core);
    finding.is_between_blocks = first.block != second.block;
    if (is_overrun) {
      finding.follows_from_overrun = true;
      finding.notes.emplace_back(
          "one of the two accesses runs past the end of its tile or of a dimension of its tensor");
    }
  } else if (finding.places.size() < kMaxPlaces && std::ranges::none_of(finding.places, is_first)) {
    finding.places.push_back(first.place(cat(race.earlier.mode)));
    finding.places.back().detail += cat(": ", name_text(program_.module->declarations[race.earlier.declaration]));
  }
  if (counts || finding.count == 0) ++finding.count;
  return true;
}

std::string RaceReporter::extent_text(const Race& race) const {
  const int number = race.later.declaration;
  const Declaration& buffer = program_.module->declarations[number];
  const bool is_argument = number < program_.module->parameter_count;
  std::vector<Span> ranges;
  if (race.cause == Race::Cause::NoOrder) append_overlaps(race.earlier.span, race.later.span, ranges);
  if (ranges.empty()) ranges = {race.bytes};
  const int64_t start = is_argument ? launch_.memory.range_of(number, {}).span.offset : buffer.address;
  const int64_t begin = ranges.front().offset - start;
  const int64_t end = ranges.back().end() - start;
  std::string bytes = cat("bytes ", begin, "..", end);

  int64_t columns = 0;
  if (!is_argument) {
    if (const TileType& tile = buffer.type.tile; tile.layout == Layout::ND && tile.shape.rows > 1)
      columns = tile.shape.cols;
  } else if (buffer.type.layout == Layout::ND && launch_.arguments[number].shape.size() >= 2) {
    columns = launch_.arguments[number].shape.back();
  }
  const int64_t pitch = bytes_of(buffer.type.dtype, columns);
  if (pitch == 0 || begin < 0) return bytes;
  const std::string rows = cat("rows ", begin / pitch, "..", (end - 1) / pitch + 1);
  const Span& run = ranges.front();
  const bool is_rectangle = run.length < pitch && begin % pitch + run.length == (end - 1) % pitch + 1;
  if (!is_rectangle) return cat(rows, " (", bytes, ")");
  const int64_t bits = bits_of(buffer.type.dtype);
  return cat(rows, ", columns ", begin % pitch * 8 / bits, "..", ((begin % pitch + run.length) * 8 + bits - 1) / bits,
             " (within ", bytes, ")");
}

Finding RaceReporter::describe(const Race& race) {
  const Access& earlier = race.earlier;
  const Access& later = race.later;
  const Declaration& buffer = program_.module->declarations[later.declaration];
  const std::string subject = cat(name_text(buffer), " ", extent_text(race), " are ", verb_of(later.mode));
  Finding finding{.places = {later.event.place(cat(later.mode)), earlier.event.place(cat(earlier.mode))}};
  switch (race.cause) {
    case Race::Cause::NoOrder: finding.message = cat(subject, " with no ordering after ", noun_of(earlier.mode)); break;
    case Race::Cause::NotCleaned: finding.message = cat(subject, " with no `dcci` after a scalar write"); break;
    case Race::Cause::StaleLine: finding.message = cat(subject, " with no `dcci` after ", noun_of(earlier.mode)); break;
    case Race::Cause::SharedLine:
      finding.message = cat(subject, " by a scalar while another core writes other bytes of their cache line");
      break;
  }
  const Declaration& other = program_.module->declarations[earlier.declaration];
  if (other.name != buffer.name || other.location->line != buffer.location->line) {
    finding.notes.push_back(cat(name_text(other), " (", line_text(other.location), ") and ", name_text(buffer), " (",
                                line_text(buffer.location), ") share these bytes"));
    for (const Declaration* each : {&buffer, &other}) {
      if (each->type.kind == Kind::Tile)
        finding.places.push_back({each->location, "declared", cat("at ", hex(each->address))});
    }
  }
  if (!race.reason.empty()) finding.notes.emplace_back(race.reason);
  if (race.severity != Severity::Note) explain_race(program_, race, finding);
  add_remedy(program_, race, events_advised_, finding);
  explain_stages(*program_.module, earlier.event, later.event, later.declaration, finding);
  if (later.event.stage >= 0) explain_shifted_slots(buffer, other, finding);
  return finding;
}

}  // namespace tilepipe
