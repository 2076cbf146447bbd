#include "check/race_report.h"

#include <algorithm>
#include <cctype>

#include "check/task_order.h"

namespace tilepipe {
namespace {

const char* role_of(Mode mode) { return std::array{"read", "write", "atomic"}.at(static_cast<int>(mode)); }
const char* noun_of(Mode mode) {
  return std::array{"a read", "a write", "an atomic update"}.at(static_cast<int>(mode));
}
const char* verb_of(Mode mode) {
  return std::array{"read", "written", "updated atomically"}.at(static_cast<int>(mode));
}

std::string barrier_name(Pipe pipe) {
  std::string name = cat("bar_", pipe);
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return name;
}

std::string remedy(const Event& earlier, const Event& later) {
  const std::string after = line_text(earlier.location());
  const std::string before = line_text(later.location());
  if (earlier.block != later.block) {
    return "give each block its own part of the tensor, use atomic stores, or put pl.system.sync_all() between the two";
  }
  if (earlier.core != later.core) {
    return cat("add set_cross_core on ", earlier.pipe, " after ", after, ", and wait_cross_core on ", later.pipe,
               " before ", before);
  }
  if (earlier.pipe == later.pipe) {
    return cat("a pipe may finish its operations out of order; add pl.system.", barrier_name(later.pipe), "() before ",
               before);
  }
  if (!flag_targets(kind_of_core(later.core), earlier.pipe).has(later.pipe)) {
    return cat("no flag leads from ", earlier.pipe, " to ", later.pipe, "; add pl.system.bar_all() before ", before);
  }
  return cat("signal from ", earlier.pipe, " to ", later.pipe, " with sync_src after ", after,
             ", and wait with sync_dst before ", before);
}

}  // namespace

void RaceReporter::report(const Race& race) const {
  log_.report("race", race.severity, race.earlier.event, race.later.event, [&] { return describe(race); });
}

Finding RaceReporter::describe(const Race& race) const {
  const Access& earlier = race.earlier;
  const Access& later = race.later;
  const Declaration& buffer = module_.declarations[later.declaration];
  const int64_t first =
      race.bytes.offset - (is_argument(later.declaration) ? argument_offsets_[later.declaration] : buffer.address);
  Finding finding{
      .message = cat(name_text(buffer), " bytes ", first, "..", first + race.bytes.length, " are ", verb_of(later.mode),
                     " with no ordering after ", noun_of(earlier.mode)),
      .help = remedy(earlier.event, later.event),
      .places = {later.event.place(role_of(later.mode)), earlier.event.place(role_of(earlier.mode))},
  };
  const Declaration& other = module_.declarations[earlier.declaration];
  if (other.name != buffer.name) {
    finding.notes.push_back(cat(name_text(other), " (", line_text(other.location), ") and ", name_text(buffer), " (",
                                line_text(buffer.location), ") share these bytes"));
  }
  if (!race.reason.empty()) finding.notes.emplace_back(race.reason);
  explain_stages(module_, earlier.event, later.event, later.declaration, finding);
  return finding;
}

}  // namespace tilepipe
