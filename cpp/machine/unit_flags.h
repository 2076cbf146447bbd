// The unit flags of L0C, by which a matmul and the read of its result wait for each other with no other sync.
#pragma once

#include <memory>
#include <vector>

#include "check/event.h"
#include "layout/matrix.h"

namespace tilepipe {

// Both AccPhase and STPhase.
enum class Phase : uint8_t { Unspecified, Partial, Final };

class UnitFlags {
 public:
  struct Flag {
    bool is_set = false;
    // The last phased operation on these bytes.
    Event last;
    // What had finished when the flag last changed.
    std::shared_ptr<const Clock> clock;
  };

  void reset() {
    flags_.clear();
    blocker_ = {};
  }
  // Whether every flag under `accumulator` is as wanted.
  bool are_all(const Matrix& accumulator, bool wanted);
  // The last phased operation on the flag for which are_all() last failed, or null.
  const Event* last_blocker() const { return blocker_.site != nullptr ? &blocker_ : nullptr; }
  // The operation `event` has waited for the flags: adds to `known` what that orders it after.
  void pass(const Matrix& accumulator, const Event& event, Clock& known);
  void change(const Matrix& accumulator, bool is_set, const Clock& finished);
  // Any flag that is set, or null.
  const Flag* find_set() const;

 private:
  template <class Visit>
  void for_each(const Matrix& accumulator, Visit visit);

  // Empty until a kernel uses phases.
  std::vector<Flag> flags_;
  Event blocker_;
};

}  // namespace tilepipe
