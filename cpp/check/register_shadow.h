// For each byte of UB, the latest store of a vector function and the loads since. An access that follows those follows
// all earlier ones too, unless two of them have raced.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "check/register_clocks.h"
#include "events/accesses.h"

namespace tilepipe {

class RegisterShadow {
 public:
  struct Execution {
    RegisterClocks::Stamp stamp;
    RegisterRun run;
  };
  using Visit = std::function<void(const Execution& earlier, const Span& bytes)>;

  // Records an access, after calling `visit` with each earlier one that it must follow.
  void add(const Execution& access, bool writes, const Visit& visit);

 private:
  struct Piece {
    std::optional<Execution> store;
    // The latest of each lane.
    std::map<int, Execution> loads;
  };
  using Pieces = std::map<int64_t, Piece>;

  Pieces::iterator split_at(int64_t address);

  // By first byte. Each reaches to the next.
  Pieces pieces_{{0, {}}};
};

}  // namespace tilepipe
