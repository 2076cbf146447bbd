#include "check/launch_races.h"

#include <algorithm>
#include <deque>
#include <functional>
#include <map>
#include <span>

#include "check/irregular.h"
#include "ir/sync_sites.h"
#include "support/interruption.h"

namespace tilepipe {
namespace {

// These bound the work where many blocks touch the same bytes.
constexpr int kMaxRacesOfAccess = 8;
constexpr ptrdiff_t kMaxRivalsOfLine = 256;

constexpr std::string_view kSharedLine =
    "each core writes back its whole copy of the line, so one of the two writes can be lost, even with `dcci`";

int lane_that_ends(const Access& access) {
  return access.event.pipe == Pipe::S && access.mode == Mode::Read ? issue_lane(access.event.core)
                                                                   : access.event.lane();
}

Tick known_of(const LaunchClock& clock, int block, int lane) { return clock[block][lane]; }
Tick known_of(const LaunchClock& clock, const Access& access) {
  return known_of(clock, access.event.block, lane_that_ends(access));
}

auto program_order(const Access& access) {
  return std::tuple(access.event.block, access.event.lane(), access.event.tick, access.mode, access.span.offset);
}

// Numbers what blocks knew of each other, so that an access that ends by the epoch in which another starts is ordered
// before it. Only accesses whose epochs overlap need a closer look.
class Epochs {
 public:
  void add(const LaunchClock& clock) {
    if (clock && numbers_.try_emplace(clock.identity()).second) clocks_.push_back(clock);
  }
  void number() {
    std::ranges::sort(clocks_, [](const LaunchClock& a, const LaunchClock& b) { return compare(a, b) < 0; });
    for (const LaunchClock& clock : clocks_) {
      if (floors_.empty() || compare(floors_.back(), clock) != 0) floors_.push_back(clock);
      numbers_[clock.identity()] = static_cast<Tick>(floors_.size());
    }
    for (size_t epoch = floors_.size(); epoch-- > 1;) floors_[epoch - 1] = meet(floors_[epoch - 1], floors_[epoch]);
  }
  Tick start(const LaunchClock& clock) const { return clock ? numbers_.at(clock.identity()) : 0; }
  Tick end(int block, int lane, Tick tick) const {
    return first_with([&](const LaunchClock& floor) { return floor[block][lane] >= tick; });
  }
  Tick end(const Series& series) const {
    const Access& first = series.first();
    const Tick of_pipe = end(first.event.block, lane_that_ends(first), series.last_tick());
    return first.thread < 0 ? of_pipe : release_of(series, of_pipe);
  }

 private:
  template <class Test>
  Tick first_with(Test test) const {
    return static_cast<Tick>(std::ranges::partition_point(floors_, std::not_fn(test)) - floors_.begin()) + 1;
  }
  // The epoch to which fences have released all these accesses of SIMT threads, or `limit` if that is earlier.
  Tick release_of(const Series& series, Tick limit) const {
    if (series.rounds() == 1)
      return std::min(limit,
                      first_with([&](const LaunchClock& floor) { return series.first().is_released_to(floor); }));
    Tick last = 0;
    for (int64_t round = 0; round < series.rounds() && last < limit; ++round)
      last = std::max(last, release_of(series.round(round), limit));
    return last;
  }

  std::vector<LaunchClock> clocks_;
  std::map<const void*, Tick> numbers_;
  // Entry i is what every epoch from i + 1 on knows.
  std::vector<LaunchClock> floors_;
};

// The accesses of all blocks to one buffer, whose contents are at `data`.
class Comparison {
 public:
  Comparison(const std::vector<Series>& accesses, const Epochs& epochs, const std::byte* data, RaceReporter& reporter)
      : epochs_(epochs), data_(data), reporter_(reporter) {
    for (const Series& series : accesses) add(series, series);
    for (int mode = 0; mode < kModeCount; ++mode) {
      std::ranges::sort(parts_[mode], comes_first);
      for (const Part& part : parts_[mode]) indices_[mode].add(part.series->cover(), part.end);
    }
  }

  void find_races() {
    for (int mode = 0; mode < kModeCount; ++mode) {
      for (size_t position = 0; position < parts_[mode].size(); ++position) {
        const Part& part = parts_[mode][position];
        // Each pair is met once: writes look back at writes, and the others at all that they conflict with.
        const size_t writes = mode == static_cast<int>(Mode::Write) ? position : started_before(Mode::Write, part.end);
        compare_with(part, Mode::Write, writes);
        if (mode == static_cast<int>(Mode::Read))
          compare_with(part, Mode::Atomic, started_before(Mode::Atomic, part.end));
      }
    }
  }

  void check_line(const LineUse& use) {
    const TickedEvent& event = use.access.event;
    const bool is_write = use.access.mode != Mode::Read;
    if (is_write && use.landed <= event.tick) return;
    const Span line = Span::range(use.line() * kCacheLineBytes, kCacheLineBytes);
    const Tick start = epochs_.start(is_write ? use.access.others : use.filled.others);
    const Tick end = is_write ? epochs_.end(event.block, event.lane(), use.landed) : epochs_.start(use.access.others);
    bool is_clean = true;
    auto check = [&](const Access& other, const Span& /*line*/) {
      const std::optional<Span> bytes = use.overlap(other.span);
      if (!bytes) return true;
      if (const Tick known = known_of(other.others, use.access); is_write) {
        is_clean = known < event.tick || known >= use.landed;
        if (!is_clean)
          reporter_.report({use.access, other, *bytes, Severity::Warning, kNotCleaned, Race::Cause::NotCleaned});
      } else if (other.event.tick <= known_of(use.access.others, other) || other.is_released_to(use.access.others)) {
        if (other.is_released_to(use.filled.others)) return true;
        is_clean = false;
        reporter_.report({other, use.access, *bytes, Severity::Warning, kStaleLine, Race::Cause::StaleLine});
      }
      return is_clean;
    };
    for (const Mode mode : {Mode::Read, Mode::Write, Mode::Atomic}) {
      if (!is_clean || !conflict(mode, use.access.mode)) continue;
      search(mode, started_before(mode, end), line, start, event.block, [&](const Part& part) {
        return part.series->visit_after(is_write ? 0 : known_of(use.filled.others, part.series->first()), line, check);
      });
    }
  }

 private:
  // A series, or as much of one as has an exact cover.
  struct Part {
    const Series* series;
    const Series* whole;
    Tick start, end;
  };

  static bool comes_first(const Part& a, const Part& b) {
    allow_interruption();
    auto key = [](const Part& part) {
      return std::tuple(part.start, part.series->cover().offset, program_order(part.series->first()));
    };
    return key(a) < key(b);
  }

  void add(const Series& series, const Series& whole) {
    allow_interruption();
    const Access& first = series.first();
    if (series.is_exact()) {
      parts_[static_cast<int>(first.mode)].push_back({&series == &whole ? &whole : &rounds_.emplace_back(series),
                                                      &whole, epochs_.start(first.others), epochs_.end(series)});
      return;
    }
    for (int64_t round = 0; round < series.rounds(); ++round) add(series.round(round), whole);
  }

  size_t started_before(Mode mode, Tick epoch) const {
    const std::vector<Part>& parts = parts_[static_cast<int>(mode)];
    return std::ranges::partition_point(parts, [&](const Part& part) { return part.start < epoch; }) - parts.begin();
  }

  // Visits those of the first `end` parts that other blocks may have in `span` after the start of `epoch`.
  template <class Visit>
  void search(Mode mode, size_t end, const Span& span, Tick epoch, int block, Visit visit) {
    allow_interruption();
    for (; (end = indices_[static_cast<int>(mode)].skip(end, span, epoch)) > 0; --end) {
      const Part& part = parts_[static_cast<int>(mode)][end - 1];
      if (part.end > epoch && part.series->first().event.block != block && !visit(part)) return;
    }
  }

  void compare_with(const Part& part, Mode mode, size_t end) {
    int races = 0;
    search(mode, end, part.series->cover(), part.start, part.series->first().event.block, [&](const Part& other) {
      if (!compare(other, part)) return true;
      // What lies further back was compared with `other`.
      return ++races < kMaxRacesOfAccess && !other.series->has_same_places(*part.series);
    });
  }

  // Reports the first two accesses that are not ordered, if there are any.
  bool compare(const Part& a, const Part& b) {
    const Series& left = *a.series;
    const Series& right = *b.series;
    auto with_right = [&](const Access& one, const Span& /*bytes*/) {
      allow_interruption();
      return right.visit_after(
          known_of(one.others, right.first()), one.span, [&](const Access& other, const Span& bytes) {
            if (one.is_released_to(other.others) || other.is_released_to(one.others)) return true;
            if (one.is_seen_by(other) || other.is_seen_by(one)) return true;
            report(one, other, bytes,
                   one.mode == Mode::Write && other.mode == Mode::Write && equal_values(*a.whole, *b.whole));
            return false;
          });
    };
    return !left.visit_after(known_of(right.first().others, left.first()), right.cover(), with_right);
  }

  void report(const Access& a, const Access& b, const Span& bytes, bool equal) {
    for (const auto& [write, other] : {std::pair(&a, &b), std::pair(&b, &a)}) {
      const TickedEvent& event = write->event;
      if (event.pipe != Pipe::S || known_of(other->others, event.block, issue_lane(event.core)) < event.tick) continue;
      reporter_.report({*write, *other, bytes, Severity::Warning, kScalarWrite});
      return;
    }
    const auto [earlier, later] = is_meant_first(a, b) ? std::pair(&a, &b) : std::pair(&b, &a);
    reporter_.report({*earlier, *later, bytes, equal ? Severity::Note : Severity::Error, equal ? kEqualValues : ""});
  }

  // Cores of one kind run one text, which shows the order. Otherwise a write is taken to be for the read.
  bool is_meant_first(const Access& a, const Access& b) {
    const CoreKind kind = kind_of_core(a.event.core);
    if (kind == kind_of_core(b.event.core) && position(a.event) != position(b.event))
      return position(a.event) < position(b.event);
    return a.mode != b.mode ? a.mode == Mode::Write || b.mode == Mode::Read : program_order(a) < program_order(b);
  }

  int position(const Event& event) {
    const auto [entry, fresh] = positions_.try_emplace(event.site);
    if (fresh) entry->second = position_of(reporter_.program(), kind_of_core(event.core), *event.site);
    return entry->second;
  }

  bool equal_values(const Series& a, const Series& b) {
    return a.has_same_places(b) ? a.first().fingerprint == b.first().fingerprint : survives(a) && survives(b);
  }

  // Two writes that both match the final contents agree wherever they overlap.
  bool survives(const Series& write) {
    const auto [entry, fresh] = survivors_.try_emplace(&write);
    if (fresh) entry->second = write.fingerprint_of(data_) == write.first().fingerprint;
    return entry->second;
  }

  const Epochs& epochs_;
  const std::byte* data_;
  RaceReporter& reporter_;
  std::deque<Series> rounds_;
  // By mode, in the order of their epochs and then of their addresses.
  std::array<std::vector<Part>, kModeCount> parts_;
  std::array<SpanIndex, kModeCount> indices_;
  std::map<const Series*, bool> survivors_;
  std::map<const Site*, int> positions_;
};

bool lands_before_fill(const LineUse& a, const LineUse& b) {
  const TickedEvent& event = a.access.event;
  const bool in_block = event.block == b.access.event.block;
  return a.landed <= (in_block ? b.filled.own[event.lane()] : known_of(b.filled.others, event.block, event.lane()));
}

// `uses` are sorted by line. Writes of the same bytes are left to the usual rules.
void find_shared_lines(std::span<const LineUse> uses, RaceReporter& reporter) {
  for (auto use = uses.begin(); use != uses.end(); ++use) {
    allow_interruption();
    if (use->access.mode == Mode::Read) continue;
    for (ptrdiff_t back = 1; back <= std::min(use - uses.begin(), kMaxRivalsOfLine); ++back) {
      const auto other = use - back;
      if (other->memory != use->memory || other->line() != use->line()) break;
      const TickedEvent& first = other->access.event;
      const TickedEvent& second = use->access.event;
      if (other->access.mode == Mode::Read || (first.block == second.block && first.core == second.core)) continue;
      if ((use->bytes & ~other->bytes) == 0 || (other->bytes & ~use->bytes) == 0) continue;
      if (lands_before_fill(*other, *use) || lands_before_fill(*use, *other)) continue;
      reporter.report(
          {other->access, use->access, use->access.span, Severity::Error, kSharedLine, Race::Cause::SharedLine});
      break;
    }
  }
}

}  // namespace

void LaunchRaces::collect(BlockRaces& block) {
  for (int buffer = 0; buffer < std::ssize(accesses_); ++buffer)
    block.export_accesses(argument_memory(buffer), accesses_[buffer]);
}

void LaunchRaces::reach_barrier(BlockRaces& block) {
  const std::scoped_lock lock(mutex_);
  if (std::ranges::any_of(block.caches, &ScalarCache::is_used)) {
    uses_caches_ = true;
  } else {
    collect(block);
  }
  if (++at_barrier_ < blocks_) return;
  at_barrier_ = 0;
  if (!uses_caches_) compare();
}

void LaunchRaces::retire(BlockRaces& block) {
  const std::scoped_lock lock(mutex_);
  if (blocks_ > 1) collect(block);
  has_read_back_values_ = has_read_back_values_ || block.has_read_back_values;
  for (ScalarCache& cache : block.caches) {
    if (cache.is_used()) cache.export_uses(lines_, evictions_);
  }
}

FindingLog LaunchRaces::finish() {
  compare();
  return std::move(findings_);
}

void LaunchRaces::compare() {
  struct Cancelled {};
  const Interruptible scope([this] {
    if (launch_.is_cancelled()) throw Cancelled();
  });
  try {
    compare_all();
  } catch (const Cancelled&) {
    for (std::vector<Series>& accesses : accesses_) accesses.clear();
  }
}

void LaunchRaces::compare_all() {
  Epochs epochs;
  unfold_shared_lines(evictions_, lines_);
  for (std::vector<Series>& accesses : accesses_) {
    unfold_contested(accesses);
    for (const Series& series : accesses) epochs.add(series.first().others);
  }
  for (const LineUse& use : lines_) {
    epochs.add(use.access.others);
    epochs.add(use.filled.others);
  }
  epochs.number();
  std::ranges::sort(lines_, {}, [&](const LineUse& use) {
    allow_interruption();
    return std::tuple(use.memory, use.line(), epochs.start(use.access.others), program_order(use.access));
  });
  find_shared_lines(lines_, reporter_);
  for (int buffer = 0; buffer < std::ssize(accesses_); ++buffer) {
    if (blocks_ > 1 && !accesses_[buffer].empty()) {
      Comparison comparison(accesses_[buffer], epochs, arguments_[buffer].data, reporter_);
      comparison.find_races();
      for (const LineUse& use : lines_) {
        if (use.memory == argument_memory(buffer)) comparison.check_line(use);
      }
    }
    accesses_[buffer].clear();
  }
}

}  // namespace tilepipe
