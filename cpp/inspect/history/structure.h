// What a program's text says about its values: which of them steer, and which branch or loop each site lies in.
#pragma once

#include <unordered_map>

#include "ir/program.h"

namespace tilepipe::inspect {

constexpr bool is_wide(Kind kind) { return kind == Kind::Register || kind == Kind::Mask; }
// The name by which the source calls it. A helper calls all its tiles the same, so its caller's name is better.
inline std::string_view name_in_source(const ValueInfo& value) {
  return value.outer_name.empty() ? value.name : value.outer_name;
}
std::string_view name_in_source(const Op& op);

struct SiteFacts {
  struct Leaf {
    // Null for what a body captures, and for an option such as a mode.
    const Operand* operand = nullptr;
    // Whether it says where or how much, and gives no data.
    bool steers = false;
    // Whether another value could change what runs, or what is written, beyond the site's own results.
    bool decides = false;
  };

  // Without the loop variables.
  std::vector<Leaf> leaves;
  // The innermost `if` or `for` around it in its routine.
  const Site* guard = nullptr;
  // Numbers the branches of a routine.
  int32_t branch = -1;
  // For a branch or a loop that only computes scalars: the slots of the variables that it may assign.
  std::vector<int32_t> assigned;
  // For a branch or a loop, by region: whether that does more than compute scalars.
  std::array<bool, 2> has_effects{};
};

class Structure {
 public:
  explicit Structure(const Program& program);

  const SiteFacts& of(const Site& site) const { return facts_.at(&site); }
  // Whether what a body reads from memory may reach a leaf that decides.
  bool has_decisions(const Routine& routine) const;
  // The same for the whole kernel. If not, an element depends only on what flows into it.
  bool has_decisions() const;

 private:
  void study(const Region& region, const Site* guard, int32_t& branches, Scope scope);
  void study_control(const Site& site, SiteFacts& facts, Scope scope) const;
  void study_captures(const Site& call, SiteFacts& facts) const;
  // `is_data` has an entry for each slot.
  bool reaches_decision(const Routine& routine, std::vector<bool> is_data, bool counts_reads) const;

  const Program& program_;
  std::unordered_map<const Op*, const Site*> sites_;
  std::unordered_map<const Site*, SiteFacts> facts_;
  mutable std::unordered_map<const Routine*, bool> deciding_routines_;
};

}  // namespace tilepipe::inspect
