// Branches that only choose the values of scalars, as a conditional expression does. Garbage that decides one is no
// fault yet: it passes to those scalars, which may be padding that is never stored.
#pragma once

#include <optional>
#include <unordered_map>

#include "check/garbage/origins.h"

namespace tilepipe {

// `slots` has a mark for each slot of the running frame.
class Choices {
 public:
  void clear();
  // Passes the mark of a branch's condition to the variables of both arms. Returns false if an arm does anything else.
  bool pass_condition(const Instruction& branch, std::vector<Mark>& slots);
  // The highest mark among the conditions of such branches around an assignment.
  Mark mark_around(const Site& assignment, const std::vector<Mark>& slots) const;

 private:
  std::optional<std::vector<int32_t>> study(const Instruction& branch);

  // Of the branches that garbage has decided so far: the slots of their variables, and by assignment those of their
  // conditions.
  std::unordered_map<const Site*, std::optional<std::vector<int32_t>>> variables_;
  std::unordered_map<const Site*, std::vector<int32_t>> conditions_;
};

}  // namespace tilepipe
