// Where in the user's text a line of sync can stand.
#pragma once

#include <vector>

#include "events/event.h"

namespace tilepipe {

// An operation, and the run-time loops and branches around it. Sync cannot stand inside a vector or SIMT function, so
// an access there counts as its call.
class Placement {
 public:
  Placement(const Program& program, CoreKind kind, const Site& site);
  Placement(const Program& program, const Event& event) : Placement(program, kind_of_core(event.core), *event.site) {}

  // The operation, or the call that holds it.
  const Site& site() const { return *site_; }

  // Level 0 is the outermost loop or branch, and level depth() the operation itself.
  size_t depth() const { return levels_.size() - 1; }
  // The number of levels that also hold `other`.
  size_t common_depth(const Placement& other) const;
  bool is_loop(size_t level) const { return levels_[level]->is_loop(); }
  // Whether any level from `begin` to before `end` is a `while`, or an `if`.
  bool has_while(size_t begin, size_t end) const { return has(Construct::Loop, begin, end); }
  bool has_branch(size_t begin, size_t end) const { return has(Construct::If, begin, end); }
  // Whether the outermost loop among the first `count` levels draws tickets and is left early.
  bool is_in_work_queue(size_t count) const;
  // How many of the first `count` levels are loops.
  size_t loops_within(size_t count) const;
  // The level of the loop with that many around it, or depth() if there is none.
  size_t level_of_loop(size_t number) const;
  // The first branch that the cores of its kind may take differently, or depth().
  size_t first_divergent() const;
  // In the text of one kind of core.
  bool stands_before(const Placement& other) const { return position_ < other.position_; }

  // The statement of a level. A helper with several callers is left for its call, as an edit in it would serve them
  // all. That ends at `within`, a call that is wanted anyway.
  LocationRef statement(size_t level, const LocationRef& within = nullptr) const;
  const LocationRef& own_line(size_t level) const { return levels_[level]->location; }
  Edit before(size_t level, std::vector<std::string> lines) const {
    return {.before = statement(level), .lines = std::move(lines)};
  }
  Edit after(size_t level, std::vector<std::string> lines) const;

 private:
  bool find(const Region& region, const Op& wanted);
  bool has(Construct construct, size_t begin, size_t end) const;
  bool has_other_callers(const Location& location) const;

  const Program& program_;
  const Function& function_;
  int position_;
  const Site* site_;
  std::vector<const Op*> levels_;
};

// Whether two locations are the same place, reached through the same calls.
bool is_same_place(const Location* a, const Location* b);
// The innermost call that holds both, or null for the kernel itself.
LocationRef common_call(const LocationRef& a, const LocationRef& b);

}  // namespace tilepipe
