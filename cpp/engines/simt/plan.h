// What the engine works out about a SIMT function before any thread runs it.
#pragma once

#include <vector>

#include "events/accesses.h"

namespace tilepipe::simt {

// An instruction that touches memory names its tile or tensor first.
inline bool is_access(const Op& op) {
  return !op.args.empty() && op.def->params[0].role != Role::None && !op.args[0].is_list();
}

struct Plan {
  explicit Plan(const Routine& routine);

  // A thread may still need a slot's value if it stands after `begin`, and not after `end`.
  struct Lifetime {
    int32_t begin = -1, end = -1;
    bool covers(int32_t position) const { return begin < position && position <= end; }
  };
  struct Step {
    CrowdHandler handler = nullptr;
    // The slots whose lifetimes end here.
    std::vector<int32_t> last_uses;
    // For an access: its number among them, and the parameter that it goes through, or -1 if that may be any.
    int32_t access = -1, parameter = -1;
  };
  // How the function uses a tile or a tensor.
  struct Use {
    EnumSet<Mode> modes;
    // The widths of the elements, or-ed together.
    int64_t widths = 0;
  };

  // By instruction, by slot and by parameter.
  std::vector<Step> steps;
  std::vector<Lifetime> lifetimes;
  std::vector<Use> uses;
  int32_t accesses = 0;
  bool has_while = false, has_fence = false;
  // Whether threads make slices, so that each needs descriptors of its own.
  bool has_slices = false;
  // Whether each thread runs by itself for a while. That keeps printed lines together. And side by side, all threads
  // that spin on a lock would try again for each one that gets it.
  bool runs_singly = false;

 private:
  void find_lifetimes(const Routine& routine);
  void add_access(const Routine& routine, const Site& site, Step& step);
};

}  // namespace tilepipe::simt
